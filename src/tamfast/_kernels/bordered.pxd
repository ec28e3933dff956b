# A reduced system whose first `n_apart` coordinates, a factor's levels, never share a row.
#
# The reduced products are M = P - V'V, for V the kept unpenalized rows of the factor, and P is
# diagonal on those coordinates. M + S is a Schur complement of [[I, V], [V', P + S]], from which
# they are eliminated first. With r for all the others, a solve then costs q r^2 and not q^3.
from libc.math cimport log, sqrt
from libc.string cimport memcpy, memset

from . cimport _blas
from .reduction cimport Reduced


cdef struct Bordered:
    ptrdiff_t n_apart, n_border
    double* scale  # One over the root of each diagonal entry.
    double* border  # (r + 1, q): the products with the others and the target, times `scale`.
    double* corner  # (r + 1, r + 1): the factor of what they leave.
    double* solution


cdef inline size_t bordered_size(ptrdiff_t q, ptrdiff_t n_apart, ptrdiff_t n_free) noexcept nogil:
    cdef size_t rows = n_free + q - n_apart + 1
    return q + rows * (q + rows + 1) if n_apart else 0


cdef inline bint solve_bordered(Bordered* system, const Reduced* reduced, const double* penalty,
                                double* memory, double* theta,
                                double* log_determinant) noexcept nogil:
    """Returns whether M + S is positive definite."""
    cdef ptrdiff_t i, a, k = reduced.n_kept, n = reduced.size, q = n - k - 1, d = system.n_apart
    cdef ptrdiff_t n_rest = q - d + 1, ld = k + n_rest, r = ld - 1
    cdef const double* kept = reduced.matrix + k
    cdef const double* products = reduced.matrix + k * (n + 1)
    cdef double* scale = memory
    cdef double* border = scale + q
    cdef double* corner = border + ld * q
    cdef double* solution = corner + ld * ld
    system[0] = Bordered(d, r, scale, border, corner, solution)
    memset(corner, 0, ld * ld * sizeof(double))
    for i in range(d):
        scale[i] = products[i * (n + 1)] + penalty[i]
        for a in range(n_rest):
            border[(k + a) * q + i] = products[i * n + d + a]
    for a in range(k):
        memcpy(border + a * q, kept + a * n, d * sizeof(double))
        memcpy(corner + a * ld + k, kept + a * n + d, n_rest * sizeof(double))
        corner[a * (ld + 1)] = 1
        for i in range(d):
            scale[i] += kept[a * n + i] ** 2
    for a in range(n_rest):
        memcpy(corner + (k + a) * (ld + 1), products + (d + a) * (n + 1),
               (n_rest - a) * sizeof(double))
        corner[(k + a) * (ld + 1)] += penalty[d + a] if d + a < q else 0
    if k:
        _blas.gemm(True, False, n_rest, d, k, 1, kept + d, n, kept, n, 1, border + k * q, q)
        _blas.syrk(True, n_rest, k, 1, kept + d, n, 1, corner + k * (ld + 1), ld)
    log_determinant[0] = 0
    for i in range(d):
        log_determinant[0] += log(scale[i] / penalty[i])
        scale[i] = 1 / sqrt(scale[i])
    for a in range(ld):
        for i in range(d):
            border[a * q + i] *= scale[i]
    _blas.syrk(False, ld, d, -1, border, q, 1, corner, ld)
    if _blas.potrf(r, corner, ld):
        return False
    for a in range(r):
        solution[a] = corner[a * ld + r]
        log_determinant[0] += log(corner[a * (ld + 1)] ** 2 / (1 if a < k else penalty[d + a - k]))
    _blas.potrs(r, corner, ld, 1, solution, ld)
    memcpy(theta, border + r * q, d * sizeof(double))
    _blas.gemm(False, False, 1, d, r, -1, solution, ld, border, q, 1, theta, q)
    for i in range(d):
        theta[i] *= scale[i]
    memcpy(theta + d, solution + k, (q - d) * sizeof(double))
    return True


cdef inline void root_bordered(Bordered* system, ptrdiff_t q) noexcept nogil:
    """Turns the border into U, (r, q), where (M + S)^-1 is U'U plus `scale` squared."""
    cdef ptrdiff_t i, a, d = system.n_apart, r = system.n_border
    cdef double* row
    for a in range(r):
        row = system.border + a * q
        for i in range(d):
            row[i] *= -system.scale[i]
        for i in range(d, q):
            row[i] = q - i == r - a
    _blas.trsm(True, r, q, system.corner, r + 1, system.border, q)


cdef inline void invert_bordered(Bordered* system, ptrdiff_t q, double* inverse) noexcept nogil:
    """The upper triangle of (M + S)^-1. Spoils the border."""
    cdef ptrdiff_t i
    root_bordered(system, q)
    _blas.syrk(True, q, system.n_border, 1, system.border, q, 0, inverse, q)
    for i in range(system.n_apart):
        inverse[i * (q + 1)] += system.scale[i] ** 2


cdef inline void sandwich_diagonal(const Bordered* system, ptrdiff_t q, const double* middle,
                                   const double* low_rank, const double* theta, double cross,
                                   double* out, double* work) noexcept nogil:
    """After `root_bordered`: the diagonal of B diag(middle) (B + cross theta theta').

    B is (M + S)^-1, `low_rank` is the diagonal of U'U, and `work` holds r (q + r + 1).
    """
    cdef ptrdiff_t i, a, r = system.n_border
    cdef const double* root = system.border
    cdef double* inner = work + r * q
    cdef double* along = inner + r * r
    cdef double own
    for i in range(q):
        own = system.scale[i] ** 2 if i < system.n_apart else 0
        out[i] = middle[i] * own * (own + 2 * low_rank[i] + cross * theta[i] * theta[i])
    if r == 0:
        return
    for a in range(r):
        for i in range(q):
            work[a * q + i] = root[a * q + i] * middle[i]
    _blas.gemm(False, True, r, r, q, 1, work, q, root, q, 0, inner, r)
    _blas.gemm(False, False, r, 1, q, cross, work, q, theta, 1, 0, along, 1)
    _blas.gemm(False, False, r, q, r, 1, inner, r, root, q, 0, work, q)
    for a in range(r):
        for i in range(q):
            out[i] += root[a * q + i] * (work[a * q + i] + along[a] * theta[i])
