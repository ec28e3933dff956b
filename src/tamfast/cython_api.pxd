# tamfast's kernels for other Cython code. docs/backend.md describes each function.
#
# X[i, j] is the double at X + i * row_stride + j * column_stride, with strides in bytes. Every
# other array is contiguous, and `weights` may be NULL. With d columns, `shift` holds d + 2 values
# and `cross` (d + 2)^2, for the columns [X, y, 1]. `theta` holds d coefficients and the intercept.

cdef enum:
    OK = 0
    INEXACT = 1  # There is an answer, but it may lack digits.
    UNTRUSTED = 2  # Cholesky cannot be trusted: there is no answer.
    NOT_CONVERGED = 3
    NOT_FINITE = 4
    BAD_ARGUMENT = 5
    NO_MEMORY = 6


cdef int choose_shift(const double* X, Py_ssize_t n_rows, Py_ssize_t n_columns,
                      Py_ssize_t row_stride, Py_ssize_t column_stride, const double* y,
                      const double* weights, double* shift) noexcept nogil

cdef int add_gram(const double* X, Py_ssize_t n_rows, Py_ssize_t n_columns,
                  Py_ssize_t row_stride, Py_ssize_t column_stride, const double* y,
                  const double* weights, const double* shift, double* cross) noexcept nogil

cdef int solve_gram(Py_ssize_t n_columns, const double* cross, const double* shift,
                    bint fit_intercept, const double* penalty, int penalty_ndim, double* theta,
                    double* rss, double* condition) noexcept nogil

cdef int coordinate_descent(Py_ssize_t n_columns, const double* xtx, Py_ssize_t row_stride,
                            const double* xty, double yty, double l1, double l2,
                            const double* factors, bint positive, double tol, Py_ssize_t max_iter,
                            double* coef, double* gap) noexcept nogil

cdef int sgd_epoch(const double* X, Py_ssize_t n_rows, Py_ssize_t n_columns,
                   Py_ssize_t row_stride, Py_ssize_t column_stride, const double* y,
                   const double* weights, const Py_ssize_t* order, Py_ssize_t count,
                   const double* centre, const double* gain, bint fit_intercept,
                   double huber_epsilon, double l1, double l2, double step, Py_ssize_t batch_size,
                   double* theta, double* loss) noexcept nogil
