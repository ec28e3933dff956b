from cpython.object cimport PyObject

from .bordered cimport Bordered
from .reduction cimport Reduced


cdef struct Group:
    Reduced reduced
    double total_weight  # Multiplies every penalty.
    double count


cdef struct Criterion:
    # The penalty on coordinate i is stated[i] + sum over j of exp(rho[j]) diagonals[j, i].
    ptrdiff_t n_penalized, n_weights, n_free
    const double* stated
    const double* diagonals
    bint is_gcv
    double known_scale  # Zero if the noise variance is estimated.
    PyObject* run  # Shares a large factorization among threads, as in `tiles`.
    # Of the group last fitted, in its scaled coordinates:
    double* penalty
    double* theta
    double* inverse  # The factor, until `invert`.
    Bordered bordered  # The factor instead, if it has any coordinates apart.
    double* spare
    double deviance, rss, log_determinant
    double* work


cdef size_t criterion_size(const Criterion* criterion) noexcept nogil
cdef void place_criterion(Criterion* criterion, double* memory) noexcept nogil
cdef int fit_group(Criterion* criterion, const Group* group, const double* rho) except -1 nogil
cdef double invert(Criterion* criterion) except? -1 nogil
cdef bint is_informative(const Group* group) noexcept nogil
cdef double score(Criterion* criterion, const Group* group) except? -1 nogil
cdef int add_derivatives(Criterion* criterion, const Group* group, const double* rho,
                         double* gradient, double* hessian, double* pull) except -1 nogil
