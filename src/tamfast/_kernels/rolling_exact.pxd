"""Least squares from cross-products in double-double, whose 32 digits survive being squared.

A matrix is an upper triangle of high parts (m, m), then one of low parts. A vector is m high
parts, then m low parts. The columns are [X, y, 1], less a shift.
"""
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from .blocks cimport sum_error


cdef enum:
    WAITING, KEPT, DROPPED


cdef inline double leading_half(double x) noexcept nogil:
    """Dekker's split. Without a fused multiply-add, it lets the compiler vectorize a product."""
    cdef double spread = 134217729.0 * x
    return spread - (spread - x)


cdef inline void add_multiple(ptrdiff_t n, double a, double a_low, const double* x,
                              const double* x_low, double* y, double* y_low) noexcept nogil:
    """y += a x."""
    cdef ptrdiff_t j
    cdef double a1 = leading_half(a), a2 = a - a1, x1, x2, product, high, low
    for j in range(n):
        x1, product = leading_half(x[j]), a * x[j]
        x2 = x[j] - x1
        low = (a1 * x1 - product + a1 * x2 + a2 * x1) + a2 * x2 + (a * x_low[j] + a_low * x[j])
        low += y_low[j] + sum_error(y[j], product)
        high = y[j] + product
        y[j], y_low[j] = high + low, sum_error(high, low)


cdef inline void add_matrix(double* a, double multiple, double multiple_low, const double* b,
                            ptrdiff_t m) noexcept nogil:
    cdef ptrdiff_t i, at
    for i in range(m):
        at = i * m + i
        add_multiple(m - i, multiple, multiple_low, b + at, b + m * m + at, a + at, a + m * m + at)


cdef inline void add_exact_outer(double* a, double multiple, double multiple_low, double* v,
                                 ptrdiff_t m) noexcept nogil:
    """a += multiple v v'. Leaves multiple v as a second vector, just after `v`."""
    cdef ptrdiff_t i
    cdef double* w = v + 2 * m
    memset(w, 0, 2 * m * sizeof(double))
    add_multiple(m, multiple, multiple_low, v, v + m, w, w + m)
    for i in range(m):
        if w[i] != 0:
            add_multiple(m - i, w[i], w[m + i], v + i, v + m + i, a + i * m + i,
                         a + (m + i) * m + i)


cdef inline ptrdiff_t upper(ptrdiff_t i, ptrdiff_t j, ptrdiff_t m) noexcept nogil:
    return i * m + j if i < j else j * m + i


cdef inline void read_column(const double* a, ptrdiff_t p, double* v, ptrdiff_t m) noexcept nogil:
    cdef ptrdiff_t j
    for j in range(m):
        v[j], v[m + j] = a[upper(j, p, m)], a[m * m + upper(j, p, m)]


cdef inline void sweep(double* a, ptrdiff_t p, double* v, ptrdiff_t m) noexcept nogil:
    """Regresses every column on column p too (Goodnight's sweep operator). `v` is two vectors.

    The swept columns hold their inverse, negated, and the others' coefficients on them.
    """
    cdef ptrdiff_t j
    cdef double inverse = 1 / a[p * m + p], excess = -1, excess_low = 0
    read_column(a, p, v, m)
    add_multiple(1, inverse, 0, v + p, v + m + p, &excess, &excess_low)
    add_exact_outer(a, -inverse, inverse * excess, v, m)
    for j in range(m):
        a[upper(j, p, m)], a[m * m + upper(j, p, m)] = -v[2 * m + j], -v[3 * m + j]
    a[p * m + p], a[m * m + p * m + p] = -inverse, inverse * excess


cdef inline ptrdiff_t next_pivot(double* a, ptrdiff_t d, ptrdiff_t m, const double* noise,
                                 double* roles) noexcept nogil:
    """Drops the columns that are down to their `noise`, and picks the largest of the rest, or -1.

    So no dropped column has a large coefficient on a kept one, whatever their units.
    """
    cdef ptrdiff_t i, j, best = -1
    cdef double allowed
    for j in range(d):
        if roles[j] != WAITING:
            continue
        allowed = noise[j]
        for i in range(d):
            if roles[i] == KEPT:
                allowed += a[upper(i, j, m)] * noise[i] * a[upper(i, j, m)]
        if a[j * m + j] <= allowed:
            for i in range(m - 1):
                if roles[i] != KEPT:
                    a[upper(i, j, m)] = a[m * m + upper(i, j, m)] = 0
            a[j * m + j], roles[j] = 1, DROPPED
        elif best < 0 or a[j * m + j] > a[best * m + best]:
            best = j
    return best


cdef inline void take_least_norm(double* a, ptrdiff_t d, ptrdiff_t m, const double* roles,
                                 double* v) noexcept nogil:
    """The dropped columns, Z times the kept, take the t that minimises |coef - Z t|^2 + |t|^2."""
    cdef ptrdiff_t i, j
    for i in range(d):
        if roles[i] == KEPT:
            read_column(a, i, v, m)
            for j in range(m):
                if roles[j] == KEPT:
                    v[j] = v[m + j] = 0
            add_exact_outer(a, 1, 0, v, m)
    for j in range(d):
        if roles[j] == DROPPED:
            sweep(a, j, v, m)


cdef inline ptrdiff_t solve_exactly(double* a, const double* shift, ptrdiff_t d, ptrdiff_t m,
                                    bint fit_intercept, double* work, double* theta) noexcept nogil:
    """The rank without the intercept, or -1 if it is in doubt or the sums are out of range.

    Overwrites `a`. `work` holds 7 m values.
    """
    cdef ptrdiff_t i, j, rank = 0
    cdef double* squares = work + 4 * m
    cdef double* noise = work + 5 * m
    cdef double* roles = work + 6 * m
    cdef double weight = a[m * m - 1], doubt = 0, condition = 0
    for j in range(m):
        squares[j], roles[j] = a[j * m + j], KEPT if j == m - 1 else WAITING
        # The squares of the ladder's `noise_levels`.
        noise[j] = max(1e-26 * squares[j], 1e-30 * weight * shift[j] * shift[j])
        if not 1e-240 < squares[j] < 1e240:
            for i in range(m):
                if a[upper(i, j, m)] != 0:
                    return -1
    if fit_intercept:
        sweep(a, m - 1, work, m)
    for j in range(m - 1):
        if a[j * m + j] < 1e-9 * squares[j]:  # The shift is an outlier with little weight.
            return -1
    while (j := next_pivot(a, d, m, noise, roles)) >= 0:
        sweep(a, j, work, m)
        roles[j], rank = KEPT, rank + 1
    for j in range(d):
        if roles[j] == KEPT:
            doubt -= noise[j] * a[j * m + j]
            condition -= squares[j] * a[j * m + j]
    # Where there was a choice of columns to keep, the ladder may find a better one.
    if not (doubt < 1 and (rank == d or condition < 1e21)):
        return -1
    if rank < d:
        take_least_norm(a, d, m, roles, work)
    for i in range(d, m - 1):
        theta[d] = shift[i] + a[i * m + m - 1] if fit_intercept else 0
        for j in range(d):
            theta[j] = a[j * m + i]
            theta[d] -= theta[j] * shift[j]
        if not fabs(theta[d]) < INFINITY:
            return -1
        theta += d + 1
    return rank
