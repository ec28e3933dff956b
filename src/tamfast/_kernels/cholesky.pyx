"""The first rungs of the accuracy ladder: Cholesky on X'WX + nP, and its refinement.

A problem's `theta` is (targets, columns + 1), the intercept last. Its `report` is the status, the
condition number, the count of rows with weight, then each target's residual sum of squares.
"""
from libc.math cimport INFINITY, fabs, sin, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from . cimport _blas
from .blocks cimport (add_exact_product, estimate_shift, gram_block_rows, mirror,
                      round_exact_product, sum_problem)
from .columns cimport address, allocate
from .cursor cimport (Cursor, Source, advance, close_cursor, open_cursor, problem_at, problem_start,
                      seek)
from .source cimport Rows
from .tiles cimport decompose, divide_diagonal

# Condition numbers up to which Cholesky keeps 12 digits, and up to which refinement converges.
cdef double PLAIN_LIMIT = 1e4, REFINABLE_LIMIT = 1e11
# Below this share of the sums it is a difference of, a residual sum of squares lacks 9 digits.
cdef double RSS_LIMIT = 1e-7
# Sums of squares outside this range have lost digits to underflow, or their products overflow.
cdef double SMALLEST = 1e-240, LARGEST = 1e290
# Up to the first order, BLAS's set-up costs more than a substitution (benchmark topic `arrays`).
# Past the second, `pocon` is dear, and its 1-norm overstates the condition many times.
cdef ptrdiff_t SMALL_ORDER = 40, LARGE_ORDER = 200


cdef int open_system(System* system, ptrdiff_t n_columns, ptrdiff_t n_targets,
                     bint fit_intercept) except -1 nogil:
    cdef ptrdiff_t d = n_columns, width = n_columns + n_targets + 1
    system.n_columns, system.n_targets, system.width = d, n_targets, width
    system.fit_intercept = fit_intercept
    system.factor, system.run = NULL, NULL
    system.factor = <double*>allocate(sizeof(double) * (d * (d + n_targets + 1) + 6 * width + 4))
    system.scale = system.factor + d * d
    system.step = system.scale + d
    system.mean = system.step + d * n_targets
    system.work = system.mean + width
    return 0


cdef void close_system(System* system) noexcept nogil:
    free(system.factor)


cdef inline double penalty_on(const System* system, ptrdiff_t j) noexcept nogil:
    cdef int ndim = system.penalty.ndim
    return system.total_weight * system.penalty.values[
        0 if ndim == 0 else j if ndim == 1 else j * (system.n_columns + 1)]


cdef inline double pull_on(const System* system, const double* coef, ptrdiff_t j) noexcept nogil:
    """Entry j of nP coef."""
    cdef ptrdiff_t i, d = system.n_columns
    cdef double total = 0
    if system.penalty.ndim < 2:
        return penalty_on(system, j) * coef[j]
    for i in range(d):
        total += system.penalty.values[j * d + i] * coef[i]
    return system.total_weight * total


cdef inline void substitute(ptrdiff_t n, const double* r, double* x, bint bound) noexcept nogil:
    """x = (R'R)^-1 x; with `bound`, an upper bound on it from R's comparison matrix."""
    cdef ptrdiff_t i, j
    cdef double value
    for i in range(n):
        value = x[i] = x[i] * (1 / r[i * n + i])
        for j in range(i + 1, n):
            x[j] -= value * (-fabs(r[i * n + j]) if bound else r[i * n + j])
    for i in range(n - 1, -1, -1):
        value = x[i]
        for j in range(n - 1, i, -1):
            value -= x[j] * (-fabs(r[i * n + j]) if bound else r[i * n + j])
        x[i] = value * (1 / r[i * n + i])


cdef void solve_steps(System* system, ptrdiff_t count) noexcept nogil:
    """Replaces the first `count` rows of `step` by the system's solutions for them."""
    cdef ptrdiff_t j, t, d = system.n_columns
    for t in range(count):
        for j in range(d):
            system.step[t * d + j] *= system.scale[j]
    if d <= SMALL_ORDER and count == 1:
        substitute(d, system.factor, system.step, False)
    elif d > 0:
        _blas.potrs(d, system.factor, d, count, system.step, d)
    for t in range(count):
        for j in range(d):
            system.step[t * d + j] *= system.scale[j]


cdef double inverse_norm_of(const System* system, double norm, double enough) noexcept nogil:
    """An estimate, or an upper bound if that puts the condition number within `enough`."""
    cdef ptrdiff_t j, d = system.n_columns
    cdef double* x = system.work
    cdef double size = 0
    if d > LARGE_ORDER:
        # Inverse iteration finds an isolated small eigenvalue at once, and any other roughly.
        for j in range(d):
            x[j] = sin(1.0 + j * <double>j)
        for _ in range(3):
            _blas.potrs(d, system.factor, d, 1, x, d)
            size = 0
            for j in range(d):
                size += x[j] * x[j]
            size = sqrt(size)
            for j in range(d):
                x[j] /= size
        return 2 * size
    for j in range(d):
        x[j] = 1
    substitute(d, system.factor, x, True)
    for j in range(d):
        size = max(size, x[j]) if x[j] < INFINITY else INFINITY
    if norm * size <= enough:
        return size
    return 1 / (norm * _blas.pocon(d, system.factor, d, norm, x))


cdef int factorize(System* system, const double* cross, const double* shift,
                   double enough) except -1 nogil:
    """Returns whether the factor is sound. A bound on the condition below `enough` stands."""
    cdef ptrdiff_t i, j, d = system.n_columns, m = system.width
    cdef double n = cross[m * m - 1], diagonal, total, inverse_norm, norm = 1, offset = 0
    cdef double* a = system.factor
    cdef double* scale = system.scale
    cdef double* mean = system.mean
    cdef double* sums = system.work
    cdef bint constant_target
    system.total_weight = n
    system.condition = INFINITY
    if not SMALLEST < n < LARGEST:
        return False
    for j in range(m - 1):
        mean[j] = cross[j * m + m - 1] / n if system.fit_intercept else 0
        diagonal = cross[j * m + j] + (penalty_on(system, j) if j < d else 0)
        constant_target = j >= d and diagonal == 0 and cross[j * m + m - 1] == 0
        if not (SMALLEST < diagonal < LARGEST or constant_target):
            return False
        if j < d:
            # Scaling before centring makes a poor shift show in the condition number.
            scale[j] = 1 / sqrt(diagonal)
            offset = max(offset, n * (shift[j] * scale[j]) ** 2)
            sums[j] = 0
    for i in range(d):
        total = n * mean[i]
        for j in range(i, d):
            a[i * d + j] = cross[i * m + j] - total * mean[j]
        if system.penalty.ndim == 2:
            for j in range(i + 1, d):
                a[i * d + j] += n * system.penalty.values[i * d + j]
        a[i * d + i] += penalty_on(system, i)
        total = sums[i]
        for j in range(i, d):
            a[i * d + j] *= scale[i] * scale[j]
            sums[j] += fabs(a[i * d + j])
            total += fabs(a[i * d + j])
        norm = max(norm, total)
    if decompose(d, a, system.run):
        return False
    inverse_norm = inverse_norm_of(system, norm, enough)
    system.condition = norm * inverse_norm
    # The last test catches a direction that is no larger than the rounding of the raw values.
    return system.condition <= REFINABLE_LIMIT and offset * inverse_norm < 1e28


cdef int solve_system(System* system, const double* cross, const double* shift, double enough,
                      double* theta, double* rss) except -1 nogil:
    """The Status from the upper triangle of `cross`. Without an intercept `shift` is zero.

    A condition number within `enough`, or within PLAIN_LIMIT, needs no rows.
    """
    cdef ptrdiff_t j, t, y, d = system.n_columns, m = system.width
    cdef double n = cross[m * m - 1], explained, size, level, centre
    cdef const double* mean = system.mean
    cdef double* coef
    if not factorize(system, cross, shift, enough):
        return UNTRUSTED
    cdef Status status = SOLVED if system.condition <= max(enough, PLAIN_LIMIT) else NEEDS_ROWS
    for t in range(system.n_targets):
        for j in range(d):
            system.step[t * d + j] = cross[j * m + d + t] - n * mean[j] * mean[d + t]
    solve_steps(system, system.n_targets)
    for t in range(system.n_targets):
        y = d + t
        coef = theta + t * (d + 1)
        memcpy(coef, system.step + t * d, d * sizeof(double))
        explained, size, level, centre = 0, cross[y * m + y], shift[y], mean[y]
        for j in range(d):
            explained += coef[j] * (cross[j * m + y] - n * mean[j] * mean[y]
                                    + pull_on(system, coef, j))
            size += coef[j] * cross[j * m + j] * coef[j]
            level -= coef[j] * shift[j]
            centre -= coef[j] * mean[j]
        coef[d] = level + centre
        rss[t] = cross[y * m + y] - n * mean[y] * mean[y] - explained
        if not fabs(coef[d]) + size < INFINITY:
            return UNTRUSTED
        if rss[t] < RSS_LIMIT * size:
            status = NEEDS_ROWS
    return status


cdef int write_root(const System* system, double* root, ptrdiff_t ld) except -1 nogil:
    """The lower triangular C whose C'C is the factored system's inverse, over a `root` of zeros."""
    cdef ptrdiff_t j
    for j in range(system.n_columns):
        root[j * (ld + 1)] = system.scale[j]
    return divide_diagonal(system.n_columns, system.factor, root, ld, system.run)


cdef double correct(System* system, double* gradient, const double* shift, double* coef,
                    double* rss) noexcept nogil:
    """One step from the residuals' products with the shifted columns, then with themselves.

    Returns the step's size relative to the coefficients'. Overwrites `gradient`.
    """
    cdef ptrdiff_t j, d = system.n_columns, m = system.width
    cdef double* pull = system.work
    cdef double* step = system.step
    cdef double total = gradient[m - 1] if system.fit_intercept else 0
    cdef double change = 0, size = 0, level = total / system.total_weight
    for j in range(d):
        gradient[j] -= system.mean[j] * total
        pull[j] = pull_on(system, coef, j)
        step[j] = gradient[j] - pull[j]
    solve_steps(system, 1)
    rss[0] = gradient[m] - total * level
    for j in range(d):
        coef[j] += step[j]
        level -= (shift[j] + system.mean[j]) * step[j]
        rss[0] -= step[j] * (gradient[j] + pull[j])
        change += fabs(step[j]) / system.scale[j]
        size += fabs(coef[j]) / system.scale[j]
    coef[d] += level
    rss[0] = max(rss[0], 0)
    return change / size if change != 0 else 0


cdef int refine(System* system, Cursor* cursor, ptrdiff_t problem, const double* shift,
                double* coef, ptrdiff_t target, double* rss) except -1 nogil:
    """Corrects one target's `coef` against the rows. Returns whether that converged."""
    cdef ptrdiff_t j, d = system.n_columns, m = system.width
    cdef double* vector = system.work
    cdef double* gradient = vector + m
    cdef double* sums = gradient + m + 1
    for _ in range(6):
        memset(vector, 0, (4 * m + 3) * sizeof(double))
        for j in range(d):
            vector[j] = -coef[j]
        vector[d + target], vector[m - 1] = 1, -coef[d]
        seek(cursor, problem_start(cursor.source, problem),
             problem_start(cursor.source, problem + 1))
        while advance(cursor):
            add_exact_product(cursor, vector, 1, sums)
        round_exact_product(sums, 1, 0, shift, m, gradient)
        # The next step would be smaller than this one by the condition number times 1e-16.
        if correct(system, gradient, shift, coef, rss) * system.condition <= 1:
            return True
    return False


cdef class Solver:
    """One thread's share of a batch. `penalty` is (1 or problems, 1 or d or d * d)."""
    cdef System system
    cdef object owners
    cdef double number
    cdef const double* penalties
    cdef ptrdiff_t penalty_stride
    cdef double* shifts
    cdef double* crosses
    cdef double* thetas
    cdef double* reports

    def __init__(self, ptrdiff_t n_columns, ptrdiff_t n_targets, bint fit_intercept, penalty,
                 shifts, crosses, thetas, reports):
        self.owners = (penalty, shifts, crosses, thetas, reports)
        if isinstance(penalty, float):
            self.number = penalty
            self.penalties = &self.number
        else:
            self.penalties = <double*>address(penalty)
            size = penalty.shape[1]
            self.system.penalty.ndim = penalty_ndim(size, n_columns)
            self.penalty_stride = size if len(penalty) > 1 else 0
        self.shifts, self.crosses = <double*>address(shifts), <double*>address(crosses)
        self.thetas, self.reports = <double*>address(thetas), <double*>address(reports)
        open_system(&self.system, n_columns, n_targets, fit_intercept)

    def __dealloc__(self):
        close_system(&self.system)

    cdef int solve_one(self, ptrdiff_t problem, double enough) except -1 nogil:
        cdef ptrdiff_t m = self.system.width, k = self.system.n_targets
        cdef double* report = self.reports + problem * (3 + k)
        self.system.penalty.values = self.penalties + problem * self.penalty_stride
        cdef int status = solve_system(
            &self.system, self.crosses + problem * m * m, self.shifts + problem * m, enough,
            self.thetas + problem * k * (m - k), report + 3)
        report[0], report[1] = status, self.system.condition
        return status

    def solve_sums(self, ptrdiff_t first, ptrdiff_t last, run, double enough=0, roots=None):
        """Solves problems whose sums are ready. Returns how many are left unsolved.

        A large one shares its factorization among threads by `run`, as `tiles` describes.
        `enough` is as in `solve_system`. Each sound system's inverse root goes to the top left of
        its square of zeros in `roots`.
        """
        cdef ptrdiff_t problem, n_left = 0, ld = 0 if roots is None else roots.shape[2]
        cdef double* root = <double*>address(roots)
        cdef int status
        self.system.run, self.owners = <PyObject*>run, (self.owners, run)
        with nogil:
            for problem in range(first, last):
                status = self.solve_one(problem, max(enough, PLAIN_LIMIT))
                n_left += status != SOLVED
                if root != NULL and status != UNTRUSTED:
                    write_root(&self.system, root + problem * ld * ld, ld)
        return n_left

    def correct(self, double[:, ::1] gradients):
        """`correct` for each target of the one problem just solved. Returns the largest change."""
        cdef ptrdiff_t t, d = self.system.n_columns
        return max([correct(&self.system, &gradients[t, 0], self.shifts, self.thetas + t * (d + 1),
                            self.reports + 3 + t) for t in range(self.system.n_targets)])

    def solve_rows(self, Rows rows, ptrdiff_t start, ptrdiff_t stop, bint always_refine):
        """Sums and solves the problems that begin at these positions. Returns how many are left."""
        cdef const Source* source = &rows.source
        cdef Cursor cursor
        cdef ptrdiff_t problem = problem_at(source, start), n_left = 0
        with nogil:
            try:
                open_cursor(&cursor, source, gram_block_rows(source))
                problem += problem_start(source, problem) < start
                while problem_start(source, problem) < stop:
                    n_left += self.fit_one(&cursor, problem, always_refine) > REFINED
                    problem += 1
            finally:
                close_cursor(&cursor)
        return n_left

    cdef int fit_one(self, Cursor* cursor, ptrdiff_t problem, bint always_refine) except -1 nogil:
        cdef ptrdiff_t t, m = self.system.width, k = self.system.n_targets
        cdef double* shift = self.shifts + problem * m
        cdef double* cross = self.crosses + problem * m * m
        cdef double* report = self.reports + problem * (3 + k)
        memset(shift, 0, m * sizeof(double))
        if self.system.fit_intercept:
            estimate_shift(cursor, problem, shift)
        report[2] = sum_problem(cursor, problem, shift, cross)
        mirror(cross, m)
        cdef int status = self.solve_one(problem, 1e7 if always_refine else PLAIN_LIMIT)
        if status == NEEDS_ROWS or (status == SOLVED and always_refine):
            status = REFINED
            for t in range(k):
                if not refine(&self.system, cursor, problem, shift,
                              self.thetas + (problem * k + t) * (m - k), t, report + 3 + t):
                    status = NEEDS_ROWS
            report[0] = status
        return status
