"""Bases evaluated on a block of normalised inputs. Each row has `width` values.

A constructor checks whatever indexes memory, since its arguments may come from a model file.
"""
from libc.math cimport expm1, fabs, hypot
from libc.string cimport memcpy

from .simd cimport RUN

import numpy as np

EXTRAPOLATIONS = ("continue", "constant", "linear", "saturation")

cdef enum:
    CONTINUE, CONSTANT, LINEAR, SATURATION

# The step of the slope at the edge, and how far past the edge is only rounding.
cdef double STEP = 1e-5, EDGE = 1 + 1e-12


cdef class Basis:
    def __init__(self, ptrdiff_t n_inputs, ptrdiff_t n_columns, width=None):
        self.n_inputs, self.n_columns = n_inputs, n_columns
        self.width = n_columns if width is None else width
        self.cost = 0.5 * self.width * n_inputs
        if not (0 < n_inputs and 0 < self.width <= n_columns < 2**31):
            raise ValueError(f"a basis cannot have {n_columns} columns of {n_inputs} inputs")

    def extrapolating(self, mode):
        """Sets what happens outside [-1, 1], and returns this basis."""
        self.extrapolation = EXTRAPOLATIONS.index(mode)
        return self

    cdef int evaluate(self, const Job* job) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef int extrapolate(self, const Job* job, double* scratch) except -1 nogil:
        """As `evaluate` for inputs past the edge. `scratch` has n_inputs + 2 width + 1 columns."""
        cdef ptrdiff_t i, j, at, ld = job.ld
        cdef double* reach = scratch
        cdef double x, distance
        cdef Job inside = job[0]
        if self.extrapolation == CONTINUE:
            return self.evaluate(job)
        inside.u = scratch + ld
        inside.values = inside.u + self.n_inputs * ld
        inside.columns = <int*>(inside.values + self.width * ld)
        memcpy(inside.u, job.u, self.n_inputs * ld * sizeof(double))
        for i in range(job.n_rows):
            distance = 0
            for j in range(self.n_inputs):
                if fabs(job.u[j * ld + i]) > EDGE:
                    distance = hypot(distance, fabs(job.u[j * ld + i]) - 1)
            for j in range(self.n_inputs):
                x = job.u[j * ld + i]
                if fabs(x) > EDGE:
                    job.u[j * ld + i] = 1 if x > 0 else -1
                    x -= job.u[j * ld + i]
                    inside.u[j * ld + i] = job.u[j * ld + i] - STEP * (x / distance)
            reach[i] = distance if self.extrapolation == LINEAR else -expm1(-2 * distance) / 2
        self.evaluate(job)
        if self.extrapolation == CONSTANT:
            return 0
        self.evaluate(&inside)
        for j in range(self.width):
            for i in range(job.n_rows):
                at = i * self.width + j if self.form == BANDED else j * ld + i
                if self.form == DENSE or (job.columns[at if self.form == SCATTERED else i]
                                          == inside.columns[at if self.form == SCATTERED else i]):
                    job.values[at] += reach[i] / STEP * (job.values[at] - inside.values[at])
        return 0


cdef class Scaled(Basis):
    """Each input times `scale`."""
    cdef double scale

    def __init__(self, ptrdiff_t n_inputs, double scale):
        super().__init__(n_inputs, n_inputs)
        self.scale = scale

    cdef int evaluate(self, const Job* job) except -1 nogil:
        cdef ptrdiff_t j
        for j in range(self.width):
            memcpy(job.values + j * job.ld, job.u + j * job.ld, job.n_rows * sizeof(double))
            job.loops.normalize(job.values + j * job.ld, job.n_rows, self.scale)
        return 0


cdef class Indicators(Basis):
    """1 in the column that the input numbers; a row of zeros for any other number."""

    def __init__(self, ptrdiff_t n_levels):
        super().__init__(1, n_levels, 1)
        self.form = BANDED

    cdef int evaluate(self, const Job* job) except -1 nogil:
        cdef Job j = job[0]
        cdef double n_levels = self.n_columns
        cdef ptrdiff_t i
        cdef bint known
        for i in range(j.n_rows):
            known = 0 <= j.u[i] < n_levels
            j.columns[i] = j.offset + (<int>j.u[i] if known else 0)
            j.values[i] = known
        return 0


cdef class Pieces(Basis):
    """Splines on equal pieces of start..stop, from `table` (pieces, powers, width).

    The input is clipped to `clip`, and then wrapped around if `wraps`.
    """
    cdef PieceTable pieces
    cdef const double[:, :, ::1] table

    def __init__(self, const double[:, :, ::1] table, double start, double stop, clip, bint wraps):
        if table.shape[0] == 0 or table.shape[1] == 0:
            raise ValueError("a spline needs at least one piece")
        n_columns = table.shape[0] + table.shape[2] - 1
        if table.shape[2] == RUN - 1 and n_columns >= RUN:
            # A zero fills up a run, which sums faster: it follows the values, or leads the last.
            filled = np.zeros((table.shape[0], table.shape[1], RUN))
            last = table.shape[0] - 1
            filled[:last, :, :RUN - 1], filled[last, :, 1:] = table[:last], table[last]
            table = filled
        super().__init__(1, n_columns, table.shape[2])
        self.form, self.table = BANDED, table
        self.pieces = PieceTable(&table[0, 0, 0], table.shape[0], table.shape[1], table.shape[2],
                                 n_columns - self.width, start, table.shape[0] / (stop - start),
                                 clip[0], clip[1], wraps)

    cdef int evaluate(self, const Job* job) except -1 nogil:
        job.loops.pieces(&self.pieces, job.u, job.n_rows, job.offset, job.values, job.columns)
        return 0


cdef class Harmonics(Basis):
    """cos(2 pi j turns u) for j = 1..m, then the sines."""
    cdef double turns

    def __init__(self, ptrdiff_t m, double turns):
        super().__init__(1, 2 * m)
        self.turns = turns

    cdef int evaluate(self, const Job* job) except -1 nogil:
        job.loops.harmonics(job.u, job.n_rows, self.turns, self.width // 2, job.values, job.ld)
        return 0


cdef class Chebyshev(Basis):
    """T_1(u) to T_degree(u)."""

    def __init__(self, ptrdiff_t degree):
        super().__init__(1, degree)

    cdef int evaluate(self, const Job* job) except -1 nogil:
        cdef ptrdiff_t i, j, n = job.n_rows, ld = job.ld
        cdef const double* u = job.u
        cdef double* out
        memcpy(job.values, u, n * sizeof(double))
        for j in range(1, self.width):
            out = job.values + j * ld
            for i in range(n):
                out[i] = 2 * u[i] * out[i - ld] - (out[i - 2 * ld] if j > 1 else 1)
        return 0


cdef class Callback(Basis):
    """A Python `function` from inputs (rows, n_inputs) to a checked array (rows, n_columns)."""

    def __init__(self, function, ptrdiff_t n_inputs, ptrdiff_t n_columns):
        super().__init__(n_inputs, n_columns)
        self.function, self.cost = function, 10 * self.cost

    cdef int evaluate(self, const Job* job) except -1 nogil:
        with gil:
            u = np.asarray(<double[:self.n_inputs, :job.ld]>job.u)[:, :job.n_rows]
            values = np.asarray(<double[:self.width, :job.ld]>job.values)[:, :job.n_rows]
            values.T[...] = self.function(u.copy().T)
        return 0
