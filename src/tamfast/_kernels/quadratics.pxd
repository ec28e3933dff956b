from libc.math cimport fma

from .blocks cimport sum_error


# What a pass finds of each problem. The first three are in the order of glm.h.
cpdef enum Tally:
    DEVIANCE = 0  # Not finite if any of the problem's sums is not.
    SQUARED_SCORE = 1
    PREVIOUS_DEVIANCE = 2  # At the last coefficients, for a robust loss.
    WORKING_WEIGHT = 3
    MAGNITUDE = 4  # The typical size of the terms of a linear predictor, which sets its rounding.
    N_TALLIES = 5


cdef inline double add_exactly(double total, const double* shift, const double* coef,
                               ptrdiff_t count) noexcept nogil:
    """`total` plus the products, rounded once: those of raw powers cancel by many digits."""
    cdef ptrdiff_t j
    cdef double term, error = 0
    for j in range(count):
        term = shift[j] * coef[j]
        error += sum_error(total, term) + fma(shift[j], coef[j], -term)
        total += term
    return total + error
