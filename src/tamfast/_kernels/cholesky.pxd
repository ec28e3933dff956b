from cpython.object cimport PyObject


cpdef enum Status:
    SOLVED = 0  # By Cholesky alone.
    REFINED = 1  # By Cholesky, then refined against the rows.
    NEEDS_ROWS = 2  # The factor is sound, but the answer needs refining.
    UNTRUSTED = 3  # Ill-conditioned, singular, out of range or not finite.


cdef struct Penalty:
    # The system gets n P, where n is the sum of the weights.
    const double* values
    int ndim  # 0 for a number, 1 for a diagonal, 2 for a matrix.


cdef struct System:
    ptrdiff_t n_columns, n_targets, width
    bint fit_intercept
    Penalty penalty
    double total_weight
    double condition  # Of the shifted, scaled, penalized system: an estimate or an upper bound.
    PyObject* run  # See `tiles.decompose`.
    double* factor
    double* scale
    double* mean  # Of the shifted columns and targets; zero without an intercept.
    double* step
    double* work


cdef inline int penalty_ndim(ptrdiff_t n_values, ptrdiff_t n_columns) noexcept nogil:
    return 0 if n_values <= 1 else 1 if n_values == n_columns else 2


cdef int open_system(System* system, ptrdiff_t n_columns, ptrdiff_t n_targets,
                     bint fit_intercept) except -1 nogil
cdef void close_system(System* system) noexcept nogil
cdef int solve_system(System* system, const double* cross, const double* shift, double enough,
                      double* theta, double* rss) except -1 nogil
