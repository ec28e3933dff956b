"""REML and GCV of one group, with their derivatives in the log smoothing weights (Wood, 2011).

With M, b the reduced products, S = diag(s) the penalty and B = (M + S)^-1: theta = B b, the
penalized deviance is D = y'y - b'theta, RSS = D - theta'S theta, and edf = tr(B M). For n rows and
k unpenalized directions, the criteria to minimise are

    REML   (n - k) log D + log|M + S| - log|S|,     or D / scale + ... for a known scale
    GCV    n log RSS - 2n log(n - k - edf),         or RSS / scale + 2 edf
"""
from libc.math cimport INFINITY, NAN, cbrt, exp, hypot, log, sqrt
from libc.string cimport memcpy, memset

from . cimport _blas
from .blocks cimport mirror
from .bordered cimport (bordered_size, invert_bordered, root_bordered, sandwich_diagonal,
                        solve_bordered)
from .reduction cimport Reduced
from .tiles cimport decompose

# The rounding of the scaled products. No penalty and no deviance is taken to be smaller.
cdef double FLOOR = 1e-13
# But the rows of a factor keep their digits beside any penalty that can be inverted.
cdef double FAINTEST = 1e-100

# An inverse is shared among threads from this order on, in strips of at most so many rows.
cdef enum:
    LARGE_ORDER = 1000
    STRIP = 256


cdef inline size_t spare_size(const Criterion* criterion) noexcept nogil:
    cdef ptrdiff_t q = criterion.n_penalized, n_apart = criterion.bordered.n_apart
    return bordered_size(q, n_apart, criterion.n_free) or q * q * (q >= LARGE_ORDER)


cdef size_t criterion_size(const Criterion* criterion) noexcept nogil:
    cdef size_t q = criterion.n_penalized
    return spare_size(criterion) + q * (
        q * (3 if criterion.is_gcv else 1) + 2 * criterion.n_weights + 8)


cdef void place_criterion(Criterion* criterion, double* memory) noexcept nogil:
    cdef ptrdiff_t q = criterion.n_penalized
    criterion.penalty, criterion.theta, criterion.inverse = memory, memory + q, memory + 2 * q
    criterion.spare = criterion.inverse + q * q
    criterion.work = criterion.spare + spare_size(criterion)


cdef inline double unit_of(const Group* group, ptrdiff_t i) noexcept nogil:
    """From a penalty to the same in scaled coordinates."""
    cdef double scale = group.reduced.scale[group.reduced.n_kept + i]
    return group.total_weight * scale * scale


cdef bint solve_faint(Criterion* criterion, const Reduced* reduced) noexcept nogil:
    """Rotates the roots of the faint coordinates' penalties into their rows, which squares nothing.

    The target's column is kept in theta, and its square in the deviance.
    """
    cdef ptrdiff_t i, j, c, q = criterion.n_penalized, f = reduced.n_faint
    cdef double* theta = criterion.theta
    cdef double* extra = criterion.work
    cdef double* corner = criterion.inverse + f * (q + 1)
    cdef double* row
    cdef double size, cosine, sine, target
    for i in range(f):
        memset(extra, 0, q * sizeof(double))
        extra[i], target = sqrt(criterion.penalty[i]), 0
        for j in range(i, f):
            row = criterion.inverse + j * q
            size = hypot(row[j], extra[j])
            if size > 0:
                cosine, sine = row[j] / size, extra[j] / size
                for c in range(j, q):
                    row[c], extra[c] = (cosine * row[c] + sine * extra[c],
                                        cosine * extra[c] - sine * row[c])
                theta[j], target = (cosine * theta[j] + sine * target,
                                    cosine * target - sine * theta[j])
        criterion.deviance += target * target
        for j in range(f, q):
            theta[j] += extra[j] * target
            for c in range(j, q):
                criterion.inverse[j * q + c] += extra[j] * extra[c]
    memcpy(extra, theta, q * sizeof(double))
    if f < q:
        if _blas.potrf(q - f, corner, q):
            return False
        _blas.potrs(q - f, corner, q, 1, theta + f, q)
    for j in range(f, q):
        criterion.deviance -= theta[j] * extra[j]
    for j in range(f - 1, -1, -1):
        row = criterion.inverse + j * q
        for c in range(j + 1, q):
            theta[j] -= row[c] * theta[c]
        theta[j] /= row[j]
    return True


cdef bint solve(Criterion* criterion, const Reduced* reduced) except -1 nogil:
    """Sets theta and the log determinant, and returns whether M + S is positive definite."""
    cdef ptrdiff_t i, q = criterion.n_penalized, n = reduced.size
    cdef const double* products = reduced.matrix + reduced.n_kept * (n + 1)
    cdef double* factor = criterion.inverse
    if criterion.bordered.n_apart:
        return solve_bordered(&criterion.bordered, reduced, criterion.penalty, criterion.spare,
                              criterion.theta, &criterion.log_determinant)
    for i in range(q):
        memcpy(factor + i * (q + 1), products + i * (n + 1), (q - i) * sizeof(double))
        factor[i * (q + 1)] += criterion.penalty[i] if i >= reduced.n_faint else 0
        criterion.theta[i] = products[i * n + q]
    if reduced.n_faint:
        if not solve_faint(criterion, reduced):
            return False
    elif decompose(q, factor, criterion.run):
        return False
    else:
        _blas.potrs(q, factor, q, 1, criterion.theta, q)
    criterion.log_determinant = 0
    for i in range(q):
        criterion.log_determinant += log(factor[i * (q + 1)] ** 2 / criterion.penalty[i])
    return True


cdef int fit_group(Criterion* criterion, const Group* group, const double* rho) except -1 nogil:
    cdef ptrdiff_t i, j, q = criterion.n_penalized, n = group.reduced.size
    cdef const double* products = group.reduced.matrix + group.reduced.n_kept * (n + 1)
    cdef double* s = criterion.penalty
    cdef double* theta = criterion.theta
    cdef double weight, floor = FLOOR
    memcpy(s, criterion.stated, q * sizeof(double))
    for j in range(criterion.n_weights):
        weight = exp(rho[j])
        for i in range(q):
            s[i] += weight * criterion.diagonals[j * q + i]
    for i in range(q):
        s[i] = min(s[i] * unit_of(group, i), 1e100)
    while True:
        criterion.deviance = products[q * (n + 1)]
        for i in range(q):
            s[i] = max(s[i], floor if i >= group.reduced.n_faint else FAINTEST)
        # Ill-conditioned unpenalized directions leave more than the usual rounding behind.
        floor *= 100
        if q == 0 or solve(criterion, &group.reduced):
            break
        if floor > 1e100:
            for i in range(q):
                theta[i] = NAN
            break
    criterion.rss = 0
    for i in range(q):
        if not group.reduced.n_faint:
            criterion.deviance -= theta[i] * products[i * n + q]
        criterion.rss -= s[i] * theta[i] * theta[i]
    criterion.deviance = max(criterion.deviance, 0)
    criterion.rss = max(criterion.rss + criterion.deviance, 0)
    return 0


cdef class Inversion:
    """Rows of (R'R)^-1 from the diagonal on, which need only the part of R that they span."""
    cdef const double* factor
    cdef double* inverse
    cdef ptrdiff_t n, n_shares

    def rows(self, slot, ptrdiff_t first, ptrdiff_t last):
        """Shares of equal cost."""
        cdef ptrdiff_t i, count, n = self.n
        cdef ptrdiff_t start = n - <ptrdiff_t>(n * cbrt(1 - <double>first / self.n_shares))
        cdef ptrdiff_t stop = n - <ptrdiff_t>(n * cbrt(1 - <double>last / self.n_shares))
        with nogil:
            while start < stop:
                count = min(stop - start, STRIP)
                memset(self.inverse + start * n, 0, count * n * sizeof(double))
                for i in range(start, start + count):
                    self.inverse[i * (n + 1)] = 1
                _blas.potrs(n - start, self.factor + start * (n + 1), n, count,
                            self.inverse + start * (n + 1), n)
                start += count


cdef void invert_in_threads(Criterion* criterion):
    cdef Inversion task = Inversion()
    criterion.inverse, criterion.spare = criterion.spare, criterion.inverse
    task.factor, task.inverse, task.n = criterion.spare, criterion.inverse, criterion.n_penalized
    task.n_shares = 2 * (task.n // (4 * STRIP) + 1)
    (<object>criterion.run)(task.n_shares, 0.015 * task.n * task.n * task.n, task.rows)


cdef double invert(Criterion* criterion) except? -1 nogil:
    """Turns the factor into B, and returns the edf."""
    cdef ptrdiff_t i, q = criterion.n_penalized
    cdef double edf = 0
    if criterion.bordered.n_apart:
        invert_bordered(&criterion.bordered, q, criterion.inverse)
    elif q >= LARGE_ORDER:
        with gil:
            invert_in_threads(criterion)
    elif q:
        _blas.potri(q, criterion.inverse, q)
    mirror(criterion.inverse, q)
    for i in range(q):
        edf += 1 - criterion.inverse[i * (q + 1)] * criterion.penalty[i]
    return edf


cdef bint is_informative(const Group* group) noexcept nogil:
    """Whether the unpenalized directions leave any rows, and any of the target, to smooth."""
    cdef ptrdiff_t i, n = group.reduced.size, k = group.reduced.n_kept
    cdef double left = group.reduced.matrix[n * n - 1]
    for i in range(k, k + group.reduced.n_faint):
        left += group.reduced.matrix[i * n + n - 1] ** 2
    return group.count > k and left > FLOOR


cdef inline double precision_of(const Criterion* criterion, const Group* group) noexcept nogil:
    """One over the known scale, for the scaled target."""
    return 1 / (criterion.known_scale * group.reduced.scale[group.reduced.size - 1] ** 2)


cdef double score(Criterion* criterion, const Group* group) except? -1 nogil:
    """The criterion of the group last fitted. For GCV this inverts."""
    cdef double edf, left = group.count - group.reduced.n_kept
    if not criterion.is_gcv:
        return criterion.log_determinant + (
            criterion.deviance * precision_of(criterion, group) if criterion.known_scale
            else left * log(criterion.deviance + FLOOR))
    edf = invert(criterion)
    if criterion.known_scale:
        return criterion.rss * precision_of(criterion, group) + 2 * edf
    if left - edf < 1e-6:
        return INFINITY
    return group.count * (log(criterion.rss + FLOOR) - 2 * log(left - edf))


cdef inline (double, double) deviance_slopes(const Criterion* criterion,
                                             const Group* group) noexcept nogil:
    """REML's first derivative in the deviance, and minus its second."""
    if criterion.known_scale:
        return precision_of(criterion, group), 0
    cdef double first = (group.count - group.reduced.n_kept) / (criterion.deviance + FLOOR)
    return first, first / (criterion.deviance + FLOOR)


cdef void reml_by_coordinate(Criterion* criterion, const Group* group, double* slope,
                             double* pull) noexcept nogil:
    """Derivatives in log s: `slope`, and in place of B the Hessian less diag(slope)."""
    cdef ptrdiff_t i, k, q = criterion.n_penalized
    cdef const double* s = criterion.penalty
    cdef const double* theta = criterion.theta
    cdef double* row
    cdef double first, second
    first, second = deviance_slopes(criterion, group)
    for i in range(q):
        pull[i] = first * s[i] * theta[i] * theta[i]
        row = criterion.inverse + i * q
        slope[i] = pull[i] + s[i] * row[i] - 1
        for k in range(q):
            row[k] = -s[i] * s[k] * (row[k] * (row[k] + 2 * first * theta[i] * theta[k])
                                     + second * (theta[i] * theta[k]) ** 2)
        row[i] += 1


cdef void reml_of_bordered(Criterion* criterion, const Group* group, const double* shares,
                           double* half, double* slope, double* pull) noexcept nogil:
    """As `reml_by_coordinate` without forming B: `half` gets `shares` times that matrix."""
    cdef ptrdiff_t i, j, q = criterion.n_penalized
    cdef const double* s = criterion.penalty
    cdef const double* theta = criterion.theta
    cdef double* low_rank = pull + q
    cdef double* middle = low_rank + q
    cdef double first, second, total, own
    first, second = deviance_slopes(criterion, group)
    root_bordered(&criterion.bordered, q)
    memset(low_rank, 0, q * sizeof(double))
    for j in range(criterion.bordered.n_border):
        for i in range(q):
            low_rank[i] += criterion.bordered.border[j * q + i] ** 2
    for i in range(q):
        own = criterion.bordered.scale[i] ** 2 if i < criterion.bordered.n_apart else 0
        pull[i] = first * s[i] * theta[i] * theta[i]
        slope[i] = pull[i] + s[i] * (own + low_rank[i]) - 1
    for j in range(criterion.n_weights):
        total = 0
        for i in range(q):
            middle[i] = shares[j * q + i] * s[i]
            total += second * middle[i] * theta[i] * theta[i]
        sandwich_diagonal(&criterion.bordered, q, middle, low_rank, theta, 2 * first, half + j * q,
                          criterion.inverse)
        for i in range(q):
            half[j * q + i] = shares[j * q + i] - s[i] * (half[j * q + i] + total * theta[i] ** 2)


cdef void gcv_by_coordinate(Criterion* criterion, const Group* group, double* slope,
                            double* work) noexcept nogil:
    """As `reml_by_coordinate`, with C = B S B and z = B S theta."""
    cdef ptrdiff_t i, k, q = criterion.n_penalized
    cdef const double* s = criterion.penalty
    cdef const double* theta = criterion.theta
    cdef double* z = work
    cdef double* rss_slope = z + q
    cdef double* edf_slope = rss_slope + q
    cdef double* weighted = edf_slope + q
    cdef double* sandwich = weighted + q * q
    cdef double* row
    cdef double b, c, left = group.count - group.reduced.n_kept
    cdef double by_rss, by_edf = 2, rss_bend = 0, edf_bend = 0
    for i in range(q):
        z[i] = 0
        for k in range(q):
            weighted[i * q + k] = criterion.inverse[i * q + k] * s[k]
            z[i] += weighted[i * q + k] * theta[k]
        left -= 1 - weighted[i * (q + 1)]
    _blas.gemm(False, False, q, q, q, 1, weighted, q, criterion.inverse, q, 0, sandwich, q)
    if criterion.known_scale:
        by_rss = precision_of(criterion, group)
    else:
        by_rss, by_edf = group.count / (criterion.rss + FLOOR), 2 * group.count / left
        rss_bend, edf_bend = -by_rss / (criterion.rss + FLOOR), by_edf / left
    for i in range(q):
        rss_slope[i] = 2 * s[i] * z[i] * theta[i]
        edf_slope[i] = s[i] * (sandwich[i * (q + 1)] - criterion.inverse[i * (q + 1)])
        slope[i] = by_rss * rss_slope[i] + by_edf * edf_slope[i]
    for i in range(q):
        row = criterion.inverse + i * q
        for k in range(q):
            b, c = row[k], sandwich[i * q + k]
            row[k] = (
                2 * s[i] * s[k] * (by_edf * b * (b - c) + by_rss * (
                    theta[i] * theta[k] * (b - c) - b * (z[i] * theta[k] + z[k] * theta[i])))
                + rss_bend * rss_slope[i] * rss_slope[k] + edf_bend * edf_slope[i] * edf_slope[k])


cdef int add_derivatives(Criterion* criterion, const Group* group, const double* rho,
                         double* gradient, double* hessian, double* pull) except -1 nogil:
    """Adds the derivatives in rho of the group last scored.

    For REML, `pull` gets the part of the gradient that is due to the deviance.
    """
    cdef ptrdiff_t i, j, q = criterion.n_penalized, n_weights = criterion.n_weights
    cdef double* shares = criterion.work
    cdef double* half = shares + n_weights * q
    cdef double* slope = half + n_weights * q
    cdef double* rest = slope + q
    cdef double weight, total
    for j in range(n_weights):
        weight = exp(rho[j])
        for i in range(q):
            # The derivative of log s[i] in rho[j], which is zero while s[i] is held at the floor.
            shares[j * q + i] = 0 if criterion.penalty[i] == FLOOR else (
                weight * criterion.diagonals[j * q + i] * unit_of(group, i) / criterion.penalty[i])
    # For a border of r rows, B costs q^2 r, and doing without it 4 q r^2 for each weight.
    if (criterion.bordered.n_apart and not criterion.is_gcv
            and 4 * n_weights * criterion.bordered.n_border < q):
        reml_of_bordered(criterion, group, shares, half, slope, rest)
    else:
        if criterion.is_gcv:
            gcv_by_coordinate(criterion, group, slope, rest)
        else:
            invert(criterion)
            reml_by_coordinate(criterion, group, slope, rest)
        _blas.gemm(False, False, n_weights, q, q, 1, shares, q, criterion.inverse, q, 0, half, q)
    for j in range(n_weights):
        total = 0
        for i in range(q):
            total += shares[j * q + i] * slope[i]
            pull[j] += shares[j * q + i] * rest[i]
        gradient[j] += total
        hessian[j * (n_weights + 1)] += total
    _blas.gemm(False, True, n_weights, n_weights, q, 1, half, q, shares, q, 1, hessian, n_weights)
    return 0
