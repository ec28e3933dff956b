"""The sums of a Newton step's least squares problems, and what the search asks of them.

`which` is a boolean array of the problems to work on, or None for all.
"""
import numpy as np

from cpython.object cimport PyObject
from libc.math cimport NAN, fabs, isfinite, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy

from .blocks cimport gram_block_rows, mirror, sum_problem
from .cholesky cimport (NEEDS_ROWS, SOLVED, System, close_system, open_system, penalty_ndim,
                        solve_system)
from .columns cimport address, allocate
from .cursor cimport Cursor, close_cursor, open_cursor
from .source cimport Rows


cdef class Quadratics:
    """`crosses` are over [design, working response, ones] less `shifts`; `tallies` see `Tally`.

    The response's shift is the linear predictor at the design's, if the problem is `centred`.
    """
    cdef readonly object thetas, shifts, crosses, tallies
    cdef ptrdiff_t n, d, width
    cdef bint centred
    cdef double* theta
    cdef double* shift
    cdef double* cross
    cdef double* tally

    def __init__(self, thetas, shifts, bint centred):
        cdef ptrdiff_t p, n = len(shifts), width = shifts.shape[1], d = width - 2
        cdef double level
        self.n, self.d, self.width, self.centred = n, d, width, centred
        self.thetas, self.shifts = thetas, shifts.copy()
        self.crosses, self.tallies = np.empty((n, width, width)), np.zeros((N_TALLIES, n))
        self.theta, self.shift = <double*>address(thetas), <double*>address(self.shifts)
        self.cross, self.tally = <double*>address(self.crosses), <double*>address(self.tallies)
        for p in range(n):
            level = 0
            if centred and self.theta != NULL:
                level = self.level_of(p, self.theta + p * (d + 1))
            self.shift[p * width + d] = level

    cdef double level_of(self, ptrdiff_t p, const double* theta) noexcept nogil:
        return add_exactly(theta[self.d], self.shift + p * self.width, theta, self.d)

    cdef void place(self, ptrdiff_t p, double* theta) noexcept nogil:
        cdef ptrdiff_t j, d = self.d, width = self.width
        cdef const double* sums = self.cross + ((p + 1) * width - 1) * width
        cdef const double* shift = self.shift + p * width
        cdef double excess = -sums[d]
        if self.centred and sums[d + 1] > 0:
            for j in range(d):
                excess += sums[j] * theta[j]
            theta[d] = 0 - add_exactly(excess / sums[d + 1] - shift[d], shift, theta, d)

    def place_intercept(self, ptrdiff_t problem, theta):
        """Gives `theta` the intercept that suits its other entries as they were rounded."""
        self.place(problem, <double*>address(theta))

    def sum_problems(self, Rows tallied, which, ptrdiff_t first, ptrdiff_t last):
        """Sums whole problems of `WorkingRows` with tallies."""
        cdef const char* wanted = <char*>address(which)
        cdef ptrdiff_t p, m = tallied.source.width
        cdef double* sums = <double*>allocate(m * m * sizeof(double))
        cdef Cursor cursor
        with nogil:
            try:
                open_cursor(&cursor, &tallied.source, gram_block_rows(&tallied.source))
                for p in range(first, last):
                    if wanted == NULL or wanted[p]:
                        sum_problem(&cursor, p, self.shift + p * self.width, sums)
                        self.take_one(p, sums, m)
            finally:
                close_cursor(&cursor)
                free(sums)

    def take(self, sums):
        """Takes the cross-products of `WorkingRows` with tallies, summed elsewhere."""
        cdef const double* values = <double*>address(sums)
        cdef ptrdiff_t p, m = sums.shape[1]
        for p in range(self.n):
            self.take_one(p, values + p * m * m, m)

    cdef void take_one(self, ptrdiff_t p, const double* sums, ptrdiff_t m) noexcept nogil:
        """From the upper triangle of `sums`, where the tallies precede the ones."""
        cdef ptrdiff_t i, j, d = self.d, width = self.width
        cdef double* cross = self.cross + p * width * width
        cdef double weight = sums[m * m - 1], trace = weight, magnitude = 0
        cdef const double* theta = self.theta + p * (d + 1) if self.theta != NULL else NULL
        for i in range(d + 1):
            memcpy(cross + i * (width + 1), sums + i * (m + 1), (d + 1 - i) * sizeof(double))
            cross[i * width + d + 1] = sums[i * m + m - 1]
            trace += sums[i * (m + 1)]
        cross[width * width - 1] = weight
        mirror(cross, width)
        for j in range(m - width):
            self.tally[j * self.n + p] = sums[(d + 1 + j) * m + m - 1]
        if not isfinite(trace):
            self.tally[DEVIANCE * self.n + p] = NAN
        if theta != NULL:
            magnitude = max(fabs(theta[d]), fabs(self.shift[p * width + d]))
            for j in range(d):
                magnitude += fabs(theta[j]) * sqrt(cross[j * (width + 1)] / max(weight, 1e-300))
        self.tally[WORKING_WEIGHT * self.n + p] = weight
        self.tally[MAGNITUDE * self.n + p] = magnitude

    def bound_squares(self, steps, which, tolerances, out):
        """Writes the weighted sum of squares of each step's fitted values, less its rounding error.

        Returns the problems for which that error matters next to their `tolerances`, if given.
        """
        cdef const char* wanted = <char*>address(which)
        cdef const double* tolerance = <double*>address(tolerances)
        cdef const double* first = <double*>address(steps)
        cdef double* result = <double*>address(out)
        cdef const double* step
        cdef const double* row
        cdef ptrdiff_t p, i, j, d = self.d, width = self.width
        cdef double level, total, size, product, error
        unsure = []
        for p in range(self.n):
            if wanted != NULL and not wanted[p]:
                continue
            step, row = first + p * (d + 1), self.cross + p * width * width
            level = self.level_of(p, step)
            total = level * row[width * width - 1] * level
            size = sqrt(total)
            for i in range(d):
                product = level * row[d + 1]
                for j in range(i):
                    product += row[j] * step[j]
                total += step[i] * (2 * product + row[i] * step[i])
                size += fabs(step[i]) * sqrt(row[i])
                row += width
            error = 1e-15 * size * size
            result[p] = total - error
            if tolerance != NULL and error > 0.1 * max(total, tolerance[p]):
                unsure.append(p)
        return unsure

    def solve(self, penalties, which, double enough, thetas, reports, run, ptrdiff_t first,
              ptrdiff_t last):
        """As `cholesky.Solver.solve_sums`, but an RSS that has cancelled needs no rows.

        `penalties` is None or packed, one row for each problem. Returns the unsolved problems.
        """
        cdef const char* wanted = <char*>address(which)
        cdef const double* values = <double*>address(penalties)
        cdef double* theta = <double*>address(thetas)
        cdef double* report = <double*>address(reports)
        cdef ptrdiff_t p, width = self.width, size = 0 if penalties is None else penalties.shape[1]
        cdef double zero = 0
        cdef int status
        cdef System system
        open_system(&system, self.d, 1, self.centred)
        system.run = <PyObject*>run
        system.penalty.ndim = penalty_ndim(size, self.d)
        unsolved = []
        with nogil:
            try:
                for p in range(first, last):
                    if wanted != NULL and not wanted[p]:
                        continue
                    system.penalty.values = values + p * size if size else &zero
                    status = solve_system(
                        &system, self.cross + p * width * width, self.shift + p * width, enough,
                        theta + p * (width - 1), report + 4 * p + 3)
                    if status == NEEDS_ROWS and system.condition <= enough:
                        status = SOLVED
                    report[4 * p], report[4 * p + 1] = status, system.condition
                    if status == SOLVED:
                        self.place(p, theta + p * (width - 1))
                    else:
                        with gil:
                            unsolved.append(p)
            finally:
                close_system(&system)
        return unsolved
