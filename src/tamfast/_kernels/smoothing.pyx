"""Chooses smoothing weights by Newton's method, and solves each group's system."""
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.math cimport INFINITY, fabs, log, log1p, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from . cimport _blas
from .columns cimport address, allocate
from .criteria cimport (Criterion, Group, add_derivatives, criterion_size, fit_group, invert,
                        is_informative, place_criterion, score)
from .reduction cimport Plan, Reduced, expand, reduce_gram, reduced_size, work_size

# The criteria are on the scale of twice a log-likelihood, whatever the units and the rows.
cdef double TOLERANCE = 1e-4, LONGEST_STEP = 4
cdef int MOST_ITERATIONS = 200
# How far below its coordinate's size a penalty is sought, in logarithms; and a faint one.
cdef double REACH = 25, FAINT_REACH = 150


cdef enum Task:
    REDUCE, SCORE, DERIVE, FINISH


cdef struct Worker:
    Criterion criterion
    double* work
    double* sums  # Of its groups: the score, then the gradient, the pull and the Hessian.
    bint is_fitted  # Whether the criterion holds the fit of the only group, at the current weights.


cdef class Smoother:
    """`solvers.smoothing` describes the arrays of `plan` and `result`.

    With a `shared` Split of the groups, all are held at once and its threads take each task
    together. Otherwise this is one thread's work space, for one group at a time. Unless it is None,
    ``reduced(group)`` gives a `solvers.factored.Reduction` for a group that has a factor.
    """
    cdef Plan plan
    cdef object owners, shared, reduced
    cdef dict taken  # The reductions that the held groups point into.
    cdef bint wants_gcv, is_gcv, is_shared
    cdef Task task
    cdef ptrdiff_t start, n_held, n_workers
    cdef const double* rho
    cdef int iterations
    cdef Worker* workers
    cdef Criterion* criterion  # The first worker's.
    cdef Group* groups
    cdef double* memory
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

    def __init__(self, plan, sums, reduced, result, bint gcv, shared, double known_scale, run):
        self.reduced, self.taken = reduced, {}
        self.owners, self.shared = (plan, sums, result, run), shared
        self.plan = Plan(plan.width, len(plan.order), len(plan.blocks),
                         <ptrdiff_t*>address(plan.blocks), <double*>address(plan.tables),
                         <ptrdiff_t*>address(plan.order), <ptrdiff_t*>address(plan.stages),
                         len(plan.stages) - 1, plan.n_free, len(plan.stated), plan.first_apart,
                         plan.n_apart, plan.apart_stage, plan.rank_cut)
        cdef Criterion criterion
        criterion.n_free = self.plan.n_free
        criterion.bordered.n_apart = self.plan.n_apart if self.plan.apart_stage < 0 else 0
        criterion.n_weights, criterion.n_penalized = plan.diagonals.shape
        criterion.stated = <double*>address(plan.stated)
        criterion.diagonals = <double*>address(plan.diagonals)
        criterion.is_gcv = self.wants_gcv = gcv
        criterion.known_scale, criterion.run = known_scale, <PyObject*>run
        criterion.log_determinant = 0
        self.crosses, self.shifts = <double*>address(sums.crosses), <double*>address(sums.shifts)
        self.counts = <double*>address(sums.counts)
        self.totals = <double*>address(sums.total_weights)
        self.rhos, self.thetas = <double*>address(result[0]), <double*>address(result[1])
        self.penalties, self.edfs = <double*>address(result[2]), <double*>address(result[3])
        self.reports = <double*>address(result[4])
        self.is_shared = shared is not None
        self.n_held = len(sums.counts) if self.is_shared else 1
        self.n_workers = shared.n_threads if self.is_shared else 1
        # A group is reduced before any is fitted, so the two can share their work space.
        cdef size_t n_work = max(work_size(&self.plan),
                                 criterion_size(&criterion) + 2 * self.plan.width)
        cdef size_t n_search = criterion.n_weights * (2 * criterion.n_weights + 12) + 1
        self.groups = <Group*>allocate(self.n_held * sizeof(Group))
        self.workers = <Worker*>allocate(self.n_workers * sizeof(Worker))
        self.memory = self.search = <double*>allocate(sizeof(double) * (
            n_search + self.n_workers * (n_work + n_search)
            + self.n_held * reduced_size(&self.plan)))
        cdef double* space = self.search + n_search
        for slot in range(self.n_workers):
            self.workers[slot] = Worker(criterion, space, space + n_work, False)
            place_criterion(&self.workers[slot].criterion, space + 2 * self.plan.width)
            space += n_work + n_search
        self.criterion, self.reductions = &self.workers.criterion, space

    def __dealloc__(self):
        free(self.groups)
        free(self.workers)
        free(self.memory)

    def solve(self, ptrdiff_t first, ptrdiff_t last, bint choose):
        """Fits groups first..last; if `choose`, from their `rhos` where those are not NaN."""
        cdef ptrdiff_t g, n_weights = self.criterion.n_weights
        cdef double* rho
        self.start, self.iterations = first, 0
        with nogil:
            while self.start < last:
                self.for_each_group(REDUCE)
                rho = self.rhos + self.start * n_weights
                if choose:
                    self.iterations = self.choose(rho)
                for g in range(1, self.n_held):
                    memcpy(rho + g * n_weights, rho, n_weights * sizeof(double))
                self.for_each_group(FINISH)
                self.start += self.n_held

    cdef int for_each_group(self, Task task) except -1 nogil:
        self.task = task
        if not self.is_shared:
            return self.perform(self.workers, 0)
        with gil:
            self.shared.run(self._perform_on)
        return 0

    def _perform_on(self, ptrdiff_t slot, ptrdiff_t first, ptrdiff_t last):
        cdef ptrdiff_t held
        with nogil:
            for held in range(first, last):
                self.perform(self.workers + slot, held)

    cdef bint take_reduced(self, ptrdiff_t held) except -1 with gil:
        own = self.taken[held] = self.reduced(self.start + held)
        if own is not None:
            self.groups[held].reduced = Reduced(
                <double*>address(own.matrix), <double*>address(own.scale),
                <ptrdiff_t*>address(own.coordinates), own.n_kept, len(own.scale), 0, own.n_faint)
        return own is not None

    cdef int perform(self, Worker* worker, ptrdiff_t held) except -1 nogil:
        cdef Group* group = self.groups + held
        cdef Criterion* criterion = &worker.criterion
        cdef ptrdiff_t g = self.start + held, m = self.plan.width, n = criterion.n_weights
        if self.task == REDUCE:
            group.count, group.total_weight = self.counts[g], self.totals[g]
            if self.reduced is None or not self.take_reduced(held):
                reduce_gram(&self.plan, self.crosses + g * m * m, self.shifts + g * m,
                            self.reductions + held * reduced_size(&self.plan), &group.reduced,
                            worker.work)
            worker.is_fitted = False
        elif self.task == FINISH:
            if not worker.is_fitted:
                fit_group(criterion, group, self.rhos + g * n)
            self.finish(worker, group, g)
        elif is_informative(group):
            criterion.is_gcv = self.is_gcv
            if self.task == SCORE or not worker.is_fitted:
                fit_group(criterion, group, self.rho)
                worker.sums[0] += score(criterion, group)
                worker.is_fitted = self.n_held == 1
            if self.task == DERIVE:
                add_derivatives(criterion, group, self.rho, worker.sums + 1,
                                worker.sums + 1 + 2 * n, worker.sums + 1 + n)
        return 0

    cdef int finish(self, Worker* worker, const Group* group, ptrdiff_t g) except -1 nogil:
        cdef Criterion* criterion = &worker.criterion
        cdef ptrdiff_t i, at, k = group.reduced.n_kept, p = self.plan.n_coordinates
        cdef const double* scale = group.reduced.scale
        cdef double* penalties = self.penalties + g * p
        expand(&self.plan, &group.reduced, criterion.theta, self.thetas + g * self.plan.width,
               worker.work)
        self.reports[3 * g] = criterion.rss / scale[group.reduced.size - 1] ** 2
        self.reports[3 * g + 1], self.reports[3 * g + 2] = k, self.iterations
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
        return 0

    cdef int choose(self, double* rho) except? -2 nogil:
        """Returns the iterations, or -1 if too many. GCV has local minima, so REML starts it."""
        cdef ptrdiff_t g, i, j, count, q = self.criterion.n_penalized
        cdef ptrdiff_t n_weights = self.criterion.n_weights
        cdef double* lowest = self.search
        cdef double* highest = lowest + n_weights
        cdef double* is_faint = highest + n_weights
        cdef const Group* group
        cdef double balance, total
        cdef bint informed = False, any_faint = False, warm = rho[0] == rho[0]
        for g in range(self.n_held):
            informed |= is_informative(self.groups + g)
        for j in range(n_weights):
            lowest[j], highest[j], total, count = INFINITY, -INFINITY, 0, 0
            is_faint[j] = False
            for g in range(self.n_held):
                group = self.groups + g
                for i in range(q if group.total_weight > 0 else 0):
                    if self.criterion.diagonals[j * q + i] > 0:
                        # The weight at which this coordinate's penalty equals its size.
                        balance = -log(self.criterion.diagonals[j * q + i] * group.total_weight
                                       * group.reduced.scale[group.reduced.n_kept + i] ** 2)
                        if i < group.reduced.n_faint:
                            is_faint[j] = any_faint = True
                        lowest[j] = min(lowest[j], balance - (
                            FAINT_REACH if i < group.reduced.n_faint else REACH))
                        highest[j] = max(highest[j], balance + 20)
                        total, count = total + balance, count + 1
            if count == 0:
                lowest[j] = highest[j] = 0
            rho[j] = highest[j] if not informed else rho[j] if warm else total / max(count, 1) - 3
            rho[j] = min(max(rho[j], lowest[j]), highest[j])
        if not informed:
            return 0
        self.is_gcv = False
        if any_faint and not warm:
            self.scan(rho, is_faint)
        cdef int iterations = 0 if warm and self.wants_gcv else self.minimize(rho)
        self.is_gcv = self.wants_gcv
        return self.minimize(rho) if self.wants_gcv else iterations

    cdef int scan(self, double* rho, const double* moves) except -1 nogil:
        """Shifts the weights that `moves` marks, together, to where the criterion is least.

        Each of the directions of ill-conditioned lines makes a local minimum, far from the next.
        """
        cdef ptrdiff_t j, n = self.criterion.n_weights
        cdef const double* lowest = self.search
        cdef const double* highest = lowest + n
        cdef double* start = self.search + 3 * n
        cdef double* trial = start + n
        cdef double found, least = INFINITY
        cdef int fall
        memcpy(start, rho, n * sizeof(double))
        for fall in range(-60, <int>FAINT_REACH, 3):
            for j in range(n):
                trial[j] = min(max(start[j] - fall * moves[j], lowest[j]), highest[j])
            found = self.total_score(trial, NULL)
            if found < least:
                least = found
                memcpy(rho, trial, n * sizeof(double))
        return 0

    cdef double total_score(self, const double* rho, double* derivatives) except? -1 nogil:
        """Or fills in `derivatives`, where last scored: the gradient, the pull and the Hessian."""
        cdef ptrdiff_t i, slot, n = self.criterion.n_weights
        cdef ptrdiff_t size = 1 if derivatives == NULL else 1 + n * (n + 2)
        for slot in range(self.n_workers):
            memset(self.workers[slot].sums, 0, size * sizeof(double))
        self.rho = rho
        self.for_each_group(SCORE if derivatives == NULL else DERIVE)
        for slot in range(1, self.n_workers):
            for i in range(size):
                self.workers.sums[i] += self.workers[slot].sums[i]
        for i in range(1, size):
            derivatives[i - 1] = self.workers.sums[i]
        return self.workers.sums[0]

    cdef int minimize(self, double* rho) except? -2 nogil:
        cdef ptrdiff_t j, n = self.criterion.n_weights
        cdef const double* lowest = self.search
        cdef const double* highest = lowest + n
        cdef double* step = self.search + 2 * n
        cdef double* trial = step + n
        cdef double* gradient = trial + n
        cdef double* pull = gradient + n
        cdef double* hessian = pull + n
        cdef double length, found, steepest, value = self.total_score(rho, NULL)
        cdef int iteration
        if not value < INFINITY:
            return 0
        for iteration in range(MOST_ITERATIONS):
            if self.criterion.n_penalized > 400:
                with gil:
                    PyErr_CheckSignals()
            self.total_score(rho, gradient)
            steepest = 0
            for j in range(n):
                if rho[j] == (lowest[j] if gradient[j] > 0 else highest[j]):
                    gradient[j] = 0
                # A slight slope that steepens downhill leads off a plateau, not to a minimum.
                steepest = max(steepest, fabs(gradient[j]) * (
                    1e3 if hessian[j * (n + 1)] < 0 < gradient[j] else 1))
            if steepest < TOLERANCE:
                return iteration
            if (self.is_gcv or iteration > 4
                    or not balancing_step(n, gradient, pull, step)):
                newton_step(n, gradient, hessian, step, hessian + n * n)
            length = 1
            while True:
                for j in range(n):
                    trial[j] = min(max(rho[j] + length * step[j], lowest[j]), highest[j])
                found = self.total_score(trial, NULL)
                if found < value:
                    break
                length /= 3
                # No step helps, so the rest of the slope is within the criterion's rounding.
                if length * steepest < TOLERANCE / 10 or length < 1e-5:
                    self.workers.is_fitted = False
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
