# Throughout, weights sum to one and columns are centred: the loss is half the mean squared
# residual, `corr` is X'r, `squares` the columns' squared norms and `total` that of y.
cdef extern from "lasso.h" nogil:
    enum:
        BATCH "TF_BATCH"

    ctypedef struct Loops "tf_lasso":
        double (*dot)(ptrdiff_t, const double*, const double*) noexcept nogil
        void (*axpy)(ptrdiff_t, double, const double*, double*) noexcept nogil
        void (*correlate_dense)(const char*, int, ptrdiff_t, ptrdiff_t, ptrdiff_t, ptrdiff_t,
                                const double*, double*) noexcept nogil
        void (*correlate_sparse)(const ptrdiff_t*, const int*, const double*, ptrdiff_t,
                                 const double*, double*) noexcept nogil

    const Loops* tf_lasso_at(int level)


cdef struct Net:
    # The penalty is the sum of factors[j] (l1 |coef[j]| + l2 coef[j]^2 / 2).
    double l1, l2
    const double* factors  # NULL for ones.
    bint positive


cdef struct Factor:
    # The Cholesky factor of the non-zero coefficients' system, kept up as they come and go.
    ptrdiff_t size, capacity
    ptrdiff_t* columns
    double* rows  # The lower triangle, packed.
    double l2
    double credit  # Multiplications spent on sweeps, and not yet matched on this factor.


cdef struct Descent:
    # Zero it, then call `open_descent`; `close_descent` must follow, also after an error.
    ptrdiff_t n, ld
    const double* gram
    const double* xty
    double total
    double* coef
    double* corr
    double* squares
    double* work
    Factor factor
    bint is_stationary  # In the non-zero coefficients.
    double hidden  # What rounding may hide of the last gap.
    double spent  # Multiplications so far.
    const Loops* loops


cdef inline double factor_of(const Net* net, ptrdiff_t j) noexcept nogil:
    return 1 if net.factors == NULL else net.factors[j]


cdef inline double best_coordinate(const Net* net, ptrdiff_t j, double coef, double corr,
                                   double square) noexcept nogil:
    """The coefficient that minimises the objective with all others held."""
    cdef double factor = factor_of(net, j), pull = corr + square * coef, l1 = net.l1 * factor
    # A tie that only rounding breaks, as at the largest alpha, stays at zero.
    if square == 0 or (pull if net.positive or pull > 0 else -pull) <= l1 * (1 + 5e-15):
        return 0
    return (pull - l1 if pull > 0 else pull + l1) / (square + net.l2 * factor)


cdef inline void hasten_factor(Descent* descent) noexcept nogil:
    """For a gap that rounding may hide: only the factor's pivots can tell how much."""
    descent.factor.credit += descent.factor.credit + descent.n * descent.n


cdef double relative_gap(const Net* net, ptrdiff_t n, const double* coef, const double* corr,
                         const double* squares, double rss, double total,
                         double weakest, double* hidden) noexcept nogil
cdef int open_descent(Descent* descent, ptrdiff_t n, const double* gram, ptrdiff_t ld,
                      const double* xty, double total, const double* start) except -1 nogil
cdef void close_descent(Descent* descent) noexcept nogil
cdef double iterate(Descent* descent, const Net* net, bint is_first) except? -1 nogil
