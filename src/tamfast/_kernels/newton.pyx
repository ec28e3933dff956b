"""The bookkeeping of Newton's method on many problems: which steps stand, and who is done.

An iteration is `judge`, `shorten`, `move`, `measure` and `settle`. Arguments have a last axis of
problems.
"""
import numpy as np

from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.string cimport memcpy, memset

from .columns cimport address
from .quadratics cimport DEVIANCE, MAGNITUDE, PREVIOUS_DEVIANCE, SQUARED_SCORE, WORKING_WEIGHT

# Along a step to infinity the weights vanish. Below this share of their first size, they have.
cdef double VANISHED = 1e-9
# In squares, the solver's rounding is a few times the rows', or in hard cases many times. But steps
# shrink slowly far from the optimum too, so a hard case must show in short steps that gain nothing.
cdef double FEW_TIMES = 10, MANY_TIMES = 1e6, MOST_STALLS = 3

cdef enum:
    ANCHOR, TRIAL, STEP


cdef class Search:
    """`points` is (3, problems, columns + 1): anchors, trials, and the steps between them.

    An anchor is the last point that lowered the objective, and a trial is the next to try.
    `deviances` are those at the answer.
    """
    cdef readonly object points, anchors, trials, steps, deviances, tolerances, n_iter
    cdef readonly object active, accepted, near, converged, separated
    cdef readonly ptrdiff_t n_accepted, n_converged
    cdef object owners
    cdef ptrdiff_t n, size
    cdef double tol
    cdef bint has_link, is_shared
    cdef const double* total_weight
    cdef const double* shifts
    cdef double* point[3]
    cdef double* penalty[3]
    cdef double* anchor_deviance
    cdef double* final_deviance
    cdef double* promised
    cdef double* tolerance
    cdef double* rounding
    cdef double* n_stalls
    cdef ptrdiff_t* passes
    cdef char* is_active
    cdef char* is_accepted
    cdef char* is_near
    cdef char* is_converged
    cdef char* is_separated

    def __init__(self, start, total_weights, shifts, double tol, bint has_link, bint is_shared):
        """With `is_shared`, no problem converges before all do."""
        cdef ptrdiff_t i, n = len(total_weights)
        self.n = self.n_accepted = n
        self.size, self.shifts = shifts.shape[1] - 1, <double*>address(shifts)
        self.tol, self.has_link, self.is_shared = tol, has_link, is_shared
        self.points = points = np.zeros((3, n, self.size))
        self.anchors, self.trials, self.steps = points[ANCHOR], points[TRIAL], points[STEP]
        numbers, flags = np.zeros((9, n)), np.zeros((5, n), bool)
        self.n_iter = np.zeros(n, np.intp)
        self.owners = (numbers, flags, total_weights, shifts)
        self.deviances, self.tolerances = numbers[0], numbers[1]
        self.active, self.accepted, self.near = flags[0], flags[1], flags[2]
        self.converged, self.separated = flags[3], flags[4]
        self.total_weight = <double*>address(total_weights)
        self.passes = <ptrdiff_t*>address(self.n_iter)
        cdef double* number = <double*>address(numbers)
        cdef char* flag = <char*>address(flags)
        self.final_deviance, self.tolerance = number, number + n
        self.anchor_deviance, self.promised = number + 2 * n, number + 3 * n
        self.rounding, self.n_stalls = number + 4 * n, number + 8 * n
        self.is_active, self.is_accepted, self.is_near = flag, flag + n, flag + 2 * n
        self.is_converged, self.is_separated = flag + 3 * n, flag + 4 * n
        for i in range(3):
            self.point[i] = <double*>address(points) + i * n * self.size
            self.penalty[i] = number + (5 + i) * n
        for i in range(n):
            self.anchor_deviance[i] = self.promised[i] = INFINITY
            self.is_active[i] = self.is_accepted[i] = self.passes[i] = 1
        if start is not None:
            memcpy(self.point[TRIAL], address(start), n * self.size * sizeof(double))

    def judge(self, tallies, harmless_rises):
        """Accepts the trials of a new pass that lowered the objective.

        A robust loss says which rises mean nothing, and tallies the anchors' deviances anew.
        """
        cdef const double* tally = <double*>address(tallies)
        cdef const double* harmless = <double*>address(harmless_rises)
        cdef ptrdiff_t p, n = self.n
        cdef double deviance, rise, allowed, noise
        cdef bint was_shortened
        self.n_accepted = 0
        for p in range(n):
            was_shortened, self.is_accepted[p] = not self.is_accepted[p], False
            if not self.is_active[p]:
                continue
            self.passes[p] += 1
            deviance = tally[DEVIANCE * n + p]
            allowed = 1e-13 * (deviance + tally[WORKING_WEIGHT * n + p])
            if harmless != NULL:
                self.anchor_deviance[p], allowed = tally[PREVIOUS_DEVIANCE * n + p], harmless[p]
            # What the rounding of the linear predictors can add.
            noise = 2e-16 * tally[MAGNITUDE * n + p] * sqrt(
                tally[SQUARED_SCORE * n + p] * self.total_weight[p])
            allowed += noise if isfinite(noise) else 0
            rise = (deviance - self.anchor_deviance[p]
                    + self.penalty[TRIAL][p] - self.penalty[ANCHOR][p])
            if isfinite(deviance) and (rise <= allowed
                                       or self.promised[p] <= 1e-3 * self.tolerance[p]):
                self.is_accepted[p] = True
                self.n_accepted += 1
                self.n_stalls[p] = 0 if rise < -noise else self.n_stalls[p] + was_shortened

    def shorten(self, huber):
        """Brings the trials that were not accepted to a quarter of their steps.

        Huber's loss bends too sharply for that, but its best share needs no pass. `huber` is None,
        or the anchors' and the trials' residuals and the weights, by position, then the problems'
        bounds and thresholds.
        """
        cdef const double* shift
        cdef const double* anchor
        cdef double* trial
        cdef double* step
        cdef ptrdiff_t p, j, d = self.size - 1
        cdef double share, wanted, lost
        for p in range(self.n):
            if self.is_accepted[p] or not self.is_active[p]:
                continue
            share = 0.25 if huber is None else self.best_share(p, huber)
            self.promised[p] /= 4
            anchor, trial = self.point[ANCHOR] + p * self.size, self.point[TRIAL] + p * self.size
            step, shift, lost = self.point[STEP] + p * self.size, self.shifts + p * (d + 2), 0
            for j in range(d + 1):
                # The intercept makes up for the others' rounding, at the columns' shifts.
                wanted = share * step[j] + (lost if j == d else 0)
                trial[j] = anchor[j] + wanted
                step[j] = trial[j] - anchor[j]
                lost += shift[j] * (wanted - step[j])

    cdef double best_share(self, ptrdiff_t p, huber) except? -1:
        """The objective's slope along the step is piecewise linear; Newton's method finds its 0."""
        cdef const double* first = <double*>address(huber[0])
        cdef const double* last = <double*>address(huber[1])
        cdef const double* weights = <double*>address(huber[2])
        cdef const ptrdiff_t* bounds = <ptrdiff_t*>address(huber[3])
        cdef double threshold = (<double*>address(huber[4]))[p], bend = self.penalty[STEP][p]
        cdef double pull = (self.penalty[TRIAL][p] - self.penalty[ANCHOR][p] - bend) / 2
        cdef double share = 0, low = 0, high = 1, enough = 0, slope, curvature, weight, move, r
        cdef ptrdiff_t i
        for _ in range(60):
            slope, curvature = pull + share * bend, bend
            for i in range(bounds[p], bounds[p + 1]):
                weight = 1 if weights == NULL else weights[i]
                if weight > 0:
                    move = last[i] - first[i]
                    r = first[i] + share * move
                    slope += weight * move * max(-threshold, min(r, threshold))
                    curvature += weight * move * move * (fabs(r) <= threshold)
            if not isfinite(slope + curvature):
                return 0.25
            enough = -1e-4 * slope if share == 0 else enough
            if fabs(slope) <= enough or enough <= 0:
                break
            low, high = (share, high) if slope < 0 else (low, share)
            share -= slope / max(curvature, 1e-300)
            if not low < share < high:
                share = sqrt(max(low, 1e-3 * high) * high)
        return min(share, 0.9)

    def move(self, solutions, tallies, tolerances):
        """The accepted trials become anchors, and these `solutions` their next trials.

        `tolerances` are the decreases below which a step ends a fit; None for a smooth loss's.
        """
        cdef const double* solution = <double*>address(solutions)
        cdef const double* tally = <double*>address(tallies)
        cdef const double* given = <double*>address(tolerances)
        cdef ptrdiff_t p, j, n = self.n
        cdef double weight, least
        for p in range(n):
            if not self.is_accepted[p]:
                continue
            for j in range(p * self.size, (p + 1) * self.size):
                self.point[ANCHOR][j], self.point[TRIAL][j] = self.point[TRIAL][j], solution[j]
                self.point[STEP][j] = solution[j] - self.point[ANCHOR][j]
            weight = tally[WORKING_WEIGHT * n + p]
            self.rounding[p] = weight * (1e-16 * tally[MAGNITUDE * n + p]) ** 2
            # An exact fit has no deviance to compare with, but a link gives steps a scale.
            least = 1e-4 * min(weight, self.total_weight[p]) * self.has_link
            self.tolerance[p] = given[p] if given != NULL else (
                self.tol * max(tally[DEVIANCE * n + p], least) + self.rounding[p])

    def measure(self, tallies, penalties, squares, first_squares, bint may_stop):
        """Finds the problems that are `near` their optimum, and those that have none.

        `penalties` are those of the `points`, or None. `squares` are the weighted squares of the
        steps' fitted values, and `first_squares` the same under the first pass's weights, or None
        if the family cannot be separated.
        """
        cdef const double* deviance = <double*>address(tallies) + DEVIANCE * self.n
        cdef const double* square = <double*>address(squares)
        cdef const double* movement = <double*>address(first_squares)
        cdef ptrdiff_t p
        cdef double decrease
        if penalties is not None:
            memcpy(self.penalty[0], address(penalties), 3 * self.n * sizeof(double))
        memset(self.is_near, 0, self.n)
        for p in range(self.n):
            if not self.is_accepted[p]:
                continue
            decrease = square[p] + self.penalty[STEP][p]
            # The solver's own rounding can be larger than the rows', and then steps stop shrinking.
            self.is_near[p] = may_stop and (
                decrease <= self.tolerance[p]
                or 0.2 * self.promised[p] < decrease <= FEW_TIMES * self.rounding[p]
                or self.n_stalls[p] >= MOST_STALLS and decrease <= MANY_TIMES * self.rounding[p])
            # Newton's method is slow only while weights fade, and they may fade to nothing.
            if movement != NULL and 0.05 * self.promised[p] < decrease < 0.1 * movement[p]:
                self.is_separated[p] = decrease < VANISHED * movement[p]
                self.is_near[p] &= decrease <= self.rounding[p]
            self.promised[p] = decrease
            self.anchor_deviance[p] = self.final_deviance[p] = max(deviance[p], 0)

    def settle(self, is_final):
        """Ends the `near` problems whose loss `is_final` (None for all). Returns how many go on."""
        cdef const char* final = <char*>address(is_final)
        cdef ptrdiff_t p, n_done = 0, n_left = 0
        cdef double gain
        for p in range(self.n):
            self.is_near[p] &= (final == NULL or final[p]) and not self.is_separated[p]
            self.is_active[p] &= not self.is_separated[p]
            n_done += self.is_near[p]
            n_left += self.is_active[p]
        if self.is_shared and n_done < n_left:
            return n_left
        for p in range(self.n):
            if self.is_near[p]:
                self.is_converged[p], self.is_active[p] = True, False
                gain = self.promised[p] + self.penalty[TRIAL][p] - self.penalty[ANCHOR][p]
                self.final_deviance[p] = max(self.final_deviance[p] - gain, 0)
        self.n_converged += n_done
        return n_left - n_done
