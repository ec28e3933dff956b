"""tamfast's C functions on NumPy arrays. Each call lets go of the GIL."""
from libc.math cimport INFINITY

from tamfast cimport cython_api as api

import numpy as np


class Untrusted(ArithmeticError):
    """The normal equations are too ill-conditioned for Cholesky."""


cdef int check(int status) except -1:
    if status == api.INEXACT or status == api.UNTRUSTED:
        raise Untrusted("Cholesky would lose digits")
    if status == api.NOT_CONVERGED:
        raise RuntimeError("coordinate descent ran out of iterations")
    if status == api.NOT_FINITE:
        raise ValueError("the data is not finite")
    if status == api.BAD_ARGUMENT:
        raise ValueError("an argument is out of range")
    if status == api.NO_MEMORY:
        raise MemoryError
    return 0


cdef const double* start_of(const double[::1] values, Py_ssize_t size) except? NULL:
    """NULL for None. The C functions cannot know an array's size, so it is checked here."""
    if values is None:
        return NULL
    if values.shape[0] != size:
        raise ValueError(f"expected {size} values, not {values.shape[0]}")
    return &values[0]


def choose_shift(const double[:, :] X, const double[::1] y not None, const double[::1] weights):
    cdef Py_ssize_t n = X.shape[0], d = X.shape[1]
    cdef double[::1] shift = np.empty(d + 2)
    check(api.choose_shift(&X[0, 0], n, d, X.strides[0], X.strides[1], start_of(y, n),
                           start_of(weights, n), &shift[0]))
    return np.asarray(shift)


def gram(const double[:, :] X, const double[::1] y not None, const double[::1] weights,
         const double[::1] shift):
    cdef Py_ssize_t n = X.shape[0], d = X.shape[1]
    cdef const double* targets = start_of(y, n)
    cdef const double* w = start_of(weights, n)
    cdef const double* offsets = start_of(shift, d + 2)
    cdef double[:, ::1] cross = np.zeros((d + 2, d + 2))
    cdef int status
    with nogil:
        status = api.add_gram(&X[0, 0], n, d, X.strides[0], X.strides[1], targets, w, offsets,
                              &cross[0, 0])
    check(status)
    return np.asarray(cross)


def solve(const double[:, ::1] cross, const double[::1] shift, double penalty):
    """Returns the coefficients followed by the intercept, and the condition number."""
    cdef Py_ssize_t d = cross.shape[0] - 2
    cdef const double* offsets = start_of(shift, d + 2)
    cdef double[::1] theta = np.empty(d + 1)
    cdef double rss, condition
    cdef int status
    with nogil:
        status = api.solve_gram(d, &cross[0, 0], offsets, True, &penalty, 0, &theta[0], &rss,
                                &condition)
    check(status)
    return np.asarray(theta), condition


def lasso(const double[:, ::1] covariance, double alpha, Py_ssize_t max_iter=1000):
    """From the covariance of [X, y]."""
    cdef Py_ssize_t d = covariance.shape[0] - 1
    cdef double[::1] coef = np.zeros(d)
    cdef double gap
    cdef int status
    with nogil:
        status = api.coordinate_descent(d, &covariance[0, 0], covariance.strides[0],
                                        &covariance[d, 0], covariance[d, d], alpha, 0, NULL, False,
                                        1e-10, max_iter, &coef[0], &gap)
    check(status)
    return np.asarray(coef)


def sgd_epoch(const double[:, :] X, const double[::1] y not None, const Py_ssize_t[::1] order,
              const double[::1] centre, const double[::1] gain, double step, double[::1] theta):
    """Updates `theta` in place, and returns the sum of the rows' losses."""
    cdef Py_ssize_t n = X.shape[0], d = X.shape[1]
    cdef const double* targets = start_of(y, n)
    cdef const double* centres = start_of(centre, d)
    cdef const double* gains = start_of(gain, d)
    cdef double* moved = <double*>start_of(theta, d + 1)
    cdef double loss
    cdef int status
    with nogil:
        status = api.sgd_epoch(&X[0, 0], n, d, X.strides[0], X.strides[1], targets, NULL,
                               &order[0], order.shape[0], centres, gains, True, INFINITY, 0, 0,
                               step, 1, moved, &loss)
    check(status)
    return loss
