"""Chooses smoothing weights by Newton's method, and solves each group's system."""
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, log, log1p, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from . cimport _blas
from .columns cimport address, allocate
from .criteria cimport (Criterion, Group, add_derivatives, criterion_size, fit_group, invert,
                        is_informative, place_criterion, score)
from .reduction cimport Plan, expand, reduce_gram, reduced_size, work_size

# The criteria are on the scale of twice a log-likelihood, whatever the units and the rows.
cdef double TOLERANCE = 1e-4, LONGEST_STEP = 4
cdef int MOST_ITERATIONS = 200


cdef class Smoother:
    """One thread's work space. `solvers.smoothing` describes the arrays of `plan` and `result`."""
    cdef Plan plan
    cdef Criterion criterion
    cdef object owners
    cdef bint wants_gcv, shared
    cdef Group* groups
    cdef double* memory
    cdef double* work
    cdef double* search
    cdef double* reductions
    cdef const double* crosses
    cdef const double* shifts
    cdef const double* counts
    cdef const double* totals
    cdef double* rhos
    cdef double* thetas
    cdef double* penalties
    cdef double* edfs
    cdef double* reports

    def __init__(self, plan, sums, result, bint gcv, bint shared, double known_scale):
        self.owners = (plan, sums, result)
        self.plan = Plan(plan.width, len(plan.order), len(plan.blocks),
                         <ptrdiff_t*>address(plan.blocks), <double*>address(plan.tables),
                         <ptrdiff_t*>address(plan.order), <ptrdiff_t*>address(plan.stages),
                         len(plan.stages) - 1, len(plan.order) - len(plan.stated) - 1,
                         len(plan.stated))
        cdef Criterion* criterion = &self.criterion
        criterion.n_weights, criterion.n_penalized = plan.diagonals.shape
        criterion.stated = <double*>address(plan.stated)
        criterion.diagonals = <double*>address(plan.diagonals)
        criterion.is_gcv = self.wants_gcv = gcv
        criterion.known_scale, self.shared = known_scale, shared
        self.crosses, self.shifts = <double*>address(sums[0]), <double*>address(sums[1])
        self.counts, self.totals = <double*>address(sums[2]), <double*>address(sums[3])
        self.rhos, self.thetas = <double*>address(result[0]), <double*>address(result[1])
        self.penalties, self.edfs = <double*>address(result[2]), <double*>address(result[3])
        self.reports = <double*>address(result[4])
        cdef size_t n_held = len(sums[0]) if shared else 1
        # A group is reduced before any is fitted, so the two can share their work space.
        cdef size_t n_work = max(work_size(&self.plan),
                                 criterion_size(criterion) + 2 * self.plan.width)
        cdef size_t n_search = criterion.n_weights * (2 * criterion.n_weights + 12)
        self.groups = <Group*>allocate(n_held * sizeof(Group))
        self.memory = <double*>allocate(
            sizeof(double) * (n_work + n_search + n_held * reduced_size(&self.plan)))
        self.work, self.search = self.memory, self.memory + n_work
        self.reductions = self.search + n_search
        place_criterion(criterion, self.work + 2 * self.plan.width)

    def __dealloc__(self):
        free(self.groups)
        free(self.memory)

    def solve(self, ptrdiff_t first, ptrdiff_t last, bint choose):
        """Fits groups first..last; if `choose`, from their `rhos` where those are not NaN."""
        cdef ptrdiff_t g, start = first, m = self.plan.width, n_weights = self.criterion.n_weights
        cdef ptrdiff_t n_held = last - first if self.shared else 1
        cdef int iterations = 0
        cdef double* rho
        with nogil:
            while start < last:
                for g in range(n_held):
                    self.groups[g].count = self.counts[start + g]
                    self.groups[g].total_weight = self.totals[start + g]
                    reduce_gram(&self.plan, self.crosses + (start + g) * m * m,
                                self.shifts + (start + g) * m,
                                self.reductions + g * reduced_size(&self.plan),
                                &self.groups[g].reduced, self.work)
                rho = self.rhos + start * n_weights
                if choose and n_weights:
                    iterations = self.choose(n_held, rho)
                for g in range(n_held):
                    if g and choose:
                        memcpy(rho + g * n_weights, rho, n_weights * sizeof(double))
                    self.finish(self.groups + g, start + g, iterations)
                start += n_held

    cdef void finish(self, const Group* group, ptrdiff_t g, int iterations) noexcept nogil:
        cdef Criterion* criterion = &self.criterion
        cdef ptrdiff_t i, at, k = group.reduced.n_kept, p = self.plan.n_coordinates
        cdef const double* scale = group.reduced.scale
        cdef double* penalties = self.penalties + g * p
        fit_group(criterion, group, self.rhos + g * criterion.n_weights)
        expand(&self.plan, &group.reduced, criterion.theta, self.thetas + g * self.plan.width,
               self.work)
        self.reports[3 * g] = criterion.rss / scale[group.reduced.size - 1] ** 2
        self.reports[3 * g + 1], self.reports[3 * g + 2] = k, iterations
        if self.edfs != NULL:
            invert(criterion)
        for i in range(p):
            penalties[i] = INFINITY
        for i in range(group.reduced.size - 1):
            at = group.reduced.coordinates[i]
            penalties[at] = 0 if i < k else criterion.penalty[i - k] / scale[i] ** 2
            if self.edfs != NULL:
                self.edfs[g * p + at] = 1 if i < k else max(0, 1 - (
                    criterion.penalty[i - k]
                    * criterion.inverse[(i - k) * (criterion.n_penalized + 1)]))

    cdef int choose(self, ptrdiff_t n_groups, double* rho) except? -2 nogil:
        """Returns the iterations, or -1 if too many. GCV has local minima, so REML starts it."""
        cdef ptrdiff_t g, i, j, count, q = self.criterion.n_penalized
        cdef ptrdiff_t n_weights = self.criterion.n_weights
        cdef double* lowest = self.search
        cdef double* highest = lowest + n_weights
        cdef const Group* group
        cdef double balance, total
        cdef bint informed = False, warm = rho[0] == rho[0]
        for g in range(n_groups):
            informed |= is_informative(self.groups + g)
        for j in range(n_weights):
            lowest[j], highest[j], total, count = INFINITY, -INFINITY, 0, 0
            for g in range(n_groups):
                group = self.groups + g
                for i in range(q if group.total_weight > 0 else 0):
                    if self.criterion.diagonals[j * q + i] > 0:
                        # The weight at which this coordinate's penalty equals its size.
                        balance = -log(self.criterion.diagonals[j * q + i] * group.total_weight
                                       * group.reduced.scale[group.reduced.n_kept + i] ** 2)
                        lowest[j] = min(lowest[j], balance - 25)
                        highest[j] = max(highest[j], balance + 20)
                        total, count = total + balance, count + 1
            if count == 0:
                lowest[j] = highest[j] = 0
            rho[j] = highest[j] if not informed else rho[j] if warm else total / max(count, 1) - 3
            rho[j] = min(max(rho[j], lowest[j]), highest[j])
        if not informed:
            return 0
        self.criterion.is_gcv = False
        cdef int iterations = 0 if warm and self.wants_gcv else self.minimize(n_groups, rho)
        self.criterion.is_gcv = self.wants_gcv
        return self.minimize(n_groups, rho) if self.wants_gcv else iterations

    cdef double total_score(self, ptrdiff_t n_groups, const double* rho, double* derivatives,
                            bint is_fitted) noexcept nogil:
        """With `derivatives`, also fills in the gradient, the pull and the Hessian there."""
        cdef ptrdiff_t g, n = self.criterion.n_weights
        cdef double total = 0
        if derivatives != NULL:
            memset(derivatives, 0, n * (n + 2) * sizeof(double))
        for g in range(n_groups):
            if not is_informative(self.groups + g):
                continue
            if not is_fitted:
                fit_group(&self.criterion, self.groups + g, rho)
                total += score(&self.criterion, self.groups + g)
            if derivatives != NULL:
                add_derivatives(&self.criterion, self.groups + g, rho, derivatives,
                                derivatives + 2 * n, derivatives + n)
        return total

    cdef int minimize(self, ptrdiff_t n_groups, double* rho) except? -2 nogil:
        cdef ptrdiff_t j, n = self.criterion.n_weights
        cdef const double* lowest = self.search
        cdef const double* highest = lowest + n
        cdef double* step = self.search + 2 * n
        cdef double* trial = step + n
        cdef double* gradient = trial + n
        cdef double* pull = gradient + n
        cdef double* hessian = pull + n
        cdef double length, found, steepest, value = self.total_score(n_groups, rho, NULL, False)
        cdef int iteration
        if not value < INFINITY:
            return 0
        for iteration in range(MOST_ITERATIONS):
            if n_groups * self.criterion.n_penalized ** 3 > 1e8:
                with gil:
                    PyErr_CheckSignals()
            self.total_score(n_groups, rho, gradient, n_groups == 1)
            steepest = 0
            for j in range(n):
                if rho[j] == (lowest[j] if gradient[j] > 0 else highest[j]):
                    gradient[j] = 0
                # A slight slope that steepens downhill leads off a plateau, not to a minimum.
                steepest = max(steepest, fabs(gradient[j]) * (
                    1e3 if hessian[j * (n + 1)] < 0 < gradient[j] else 1))
            if steepest < TOLERANCE:
                return iteration
            if (self.criterion.is_gcv or iteration > 4
                    or not balancing_step(n, gradient, pull, step)):
                newton_step(n, gradient, hessian, step, hessian + n * n)
            length = 1
            while True:
                for j in range(n):
                    trial[j] = min(max(rho[j] + length * step[j], lowest[j]), highest[j])
                found = self.total_score(n_groups, trial, NULL, False)
                if found < value:
                    break
                length /= 3
                # No step helps, so the rest of the slope is within the criterion's rounding.
                if length * steepest < TOLERANCE / 10 or length < 1e-5:
                    return iteration
            memcpy(rho, trial, n * sizeof(double))
            if value - found < 1e-7:
                return iteration + 1
            value = found
        return -1


cdef bint balancing_step(ptrdiff_t n, const double* gradient, const double* pull,
                         double* step) noexcept nogil:
    """The update of Wood and Fasiolo (2017), if it is long: far away it beats Newton's."""
    cdef ptrdiff_t j
    cdef bint is_far = False
    for j in range(n):
        step[j] = log(max(pull[j] - gradient[j], 1e-9) / max(pull[j], 1e-9))
        step[j] = min(max(step[j], -2 * LONGEST_STEP), LONGEST_STEP)
        is_far |= fabs(step[j]) > 0.7 and fabs(gradient[j]) > 1
    return is_far


cdef void newton_step(ptrdiff_t n, const double* gradient, const double* hessian, double* step,
                      double* work) noexcept nogil:
    """On the Hessian, scaled by its diagonal, with its eigenvalues made positive."""
    cdef ptrdiff_t i, j
    cdef double* scale = work + n * n
    cdef double* values = scale + n
    cdef double bend, along
    for i in range(n):
        bend = max(fabs(hessian[i * (n + 1)]), fabs(gradient[i]) / LONGEST_STEP, 1e-9)
        scale[i], step[i] = 1 / sqrt(bend), 0
    for i in range(n):
        for j in range(i + 1, n):
            work[i * n + j] = hessian[i * n + j] * scale[i] * scale[j] * (
                gradient[i] != 0 and gradient[j] != 0)
        work[i * (n + 1)] = -1 if hessian[i * (n + 1)] < 0 else 1
    _blas.syev(n, work, values, values + n)
    for i in range(n):
        along = 0
        for j in range(n):
            along += work[i * n + j] * scale[j] * gradient[j]
        for j in range(n):
            step[j] -= along / max(fabs(values[i]), 1e-6) * work[i * n + j] * scale[j]
    bend = 1
    for i in range(n):
        bend = max(bend, fabs(step[i]) / LONGEST_STEP)
    for i in range(n):
        step[i] /= bend
        # Towards an infinite weight the criterion decays exponentially, and Newton only adds 1.
        if -0.3 < gradient[i] < 0 and step[i] > 0.5:
            step[i] = min(-log1p(-min(step[i], 0.999)), LONGEST_STEP)
