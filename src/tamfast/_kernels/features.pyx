"""Bases of several inputs: functions of distance, layers of a network, and the leaves of trees.

A constructor checks whatever indexes memory, since its arguments may come from a model file.
"""
from libc.stdlib cimport free
from libc.string cimport memset

from . cimport _blas
from .basis cimport BANDED, DENSE, SCATTERED, Basis, Cuts, Job, Profile
from .columns cimport allocate

import numpy as np

# In the order of the enumerations in simd/basis.h.
PROFILES = ("gauss", "decay", "power", "log")
ACTIVATIONS = ("relu", "tanh", "cos")

# Up to this many leaves a tree, multiplying a forest's zeros is cheaper than skipping them.
cdef ptrdiff_t MOST_DENSE_LEAVES = 4


cdef object copied(values, int ndim, dtype=np.float64):
    array = np.array(values, dtype, order="C")
    if array.ndim != ndim:
        raise ValueError(f"a basis expected {ndim} dimension(s), not the shape {array.shape}")
    return array


cdef class Radial(Basis):
    """For each of `centres`, height * profile(sharpness * squared distance); then monomials.

    See simd/basis.h for the profiles. A `table`, a one-column spline, is applied to the result.
    `exponents` is (monomials, inputs).
    """
    cdef Profile profile
    cdef const double[:, ::1] centres
    cdef const double[::1] polynomial, sharpness, heights
    cdef const unsigned char[:, ::1] exponents
    cdef Basis table

    def __init__(self, centres, profile, polynomial, sharpness=1.0, heights=1.0, *,
                 Basis table=None, exponents=None):
        self.centres, self.polynomial = copied(centres, 2), copied(polynomial, 1)
        n_centres, n_inputs = self.centres.shape[0], self.centres.shape[1]
        self.sharpness = copied(np.broadcast_to(sharpness, n_centres), 1)
        self.heights = copied(np.broadcast_to(heights, n_centres), 1)
        self.exponents = copied(np.empty((0, n_inputs)) if exponents is None else exponents, 2,
                                np.uint8)
        if self.polynomial.shape[0] == 0 or self.exponents.shape[1] != n_inputs:
            raise ValueError("a radial basis needs a polynomial, and an exponent for each input")
        if table is not None and not (table.form == BANDED and table.n_inputs == table.width == 1):
            raise ValueError("a radial basis's table must be a spline of one value")
        super().__init__(n_inputs, n_centres + self.exponents.shape[0])
        self.table = table
        self.profile = Profile(PROFILES.index(profile), &self.polynomial[0],
                               self.polynomial.shape[0], n_inputs)

    cdef int evaluate(self, const Job* job) except -1 nogil:
        cdef ptrdiff_t c, n_centres = self.centres.shape[0], ld = job.ld
        cdef Job lookup = job[0]
        cdef double* space = NULL
        try:
            if self.table is not None:
                space = <double*>allocate(2 * ld * sizeof(double))
                lookup.u, lookup.columns = space, <int*>(space + ld)
            for c in range(n_centres):
                lookup.values = job.values + c * ld
                job.loops.radial(&self.profile, job.u, job.n_rows, ld, &self.centres[c, 0],
                                 self.sharpness[c], self.heights[c],
                                 lookup.values if space == NULL else space)
                if space != NULL:
                    self.table.evaluate(&lookup)
        finally:
            free(space)
        for c in range(self.exponents.shape[0]):
            self.write_monomial(job, c, job.values + (n_centres + c) * ld)
        return 0

    cdef void write_monomial(self, const Job* job, ptrdiff_t c, double* out) noexcept nogil:
        cdef ptrdiff_t i, j, _, n = job.n_rows
        cdef const double* u
        for i in range(n):
            out[i] = 1
        for j in range(self.n_inputs):
            u = job.u + j * job.ld
            for _ in range(self.exponents[c, j]):
                for i in range(n):
                    out[i] *= u[i]


cdef class Layer(Basis):
    """h `weights`, or with an activation scale * activation(h `weights` + `biases`).

    h is the output of the dense basis `inner`, or with None the inputs themselves.
    """
    cdef Basis inner
    cdef const double[:, ::1] weights
    cdef const double[::1] biases
    cdef int activation
    cdef double scale

    def __init__(self, Basis inner, weights, activation=None, biases=0.0, double scale=1.0):
        self.inner, self.weights, self.scale = inner, copied(weights, 2), scale
        height, width = self.weights.shape[0], self.weights.shape[1]
        if inner is not None and (inner.form != DENSE or inner.width != height):
            raise ValueError(f"a layer of {height} inputs cannot follow {inner.width} columns")
        super().__init__(height if inner is None else inner.n_inputs, width)
        self.biases = copied(np.broadcast_to(biases, width), 1)
        self.cost = width * (0.5 + 0.03 * height) + (0 if inner is None else inner.cost)
        self.activation = -1 if activation is None else ACTIVATIONS.index(activation)

    cdef int evaluate(self, const Job* job) except -1 nogil:
        cdef int height = <int>self.weights.shape[0], width = <int>self.width, ld = <int>job.ld
        cdef ptrdiff_t j
        cdef Job below = job[0]
        below.values = NULL
        try:
            if self.inner is not None:
                below.values = <double*>allocate(height * job.ld * sizeof(double))
                self.inner.evaluate(&below)
            _blas.gemm(True, False, width, <int>job.n_rows, height, 1, &self.weights[0, 0], width,
                       job.u if below.values == NULL else below.values, ld, 0, job.values, ld)
        finally:
            free(below.values)
        for j in range(width if self.activation >= 0 else 0):
            job.loops.activate(self.activation, job.values + j * job.ld, job.n_rows,
                               self.biases[j], self.scale)
        return 0


cdef class Leaves(Basis):
    """`height` in one leaf of each tree: the sum of the `steps` whose input exceeds its threshold.

    The arrays are (trees, cuts). With a `slope`, the leaves come a second time, multiplied by it
    and by the last input.
    """
    cdef const double[:, ::1] thresholds
    cdef const int[:, ::1] inputs, steps
    cdef const int[::1] firsts
    cdef double height, slope
    cdef ptrdiff_t n_copies

    def __init__(self, ptrdiff_t n_inputs, inputs, thresholds, steps, double height, slope=None):
        inputs, steps = copied(inputs, 2, np.intc), copied(steps, 2, np.intc)
        thresholds = copied(thresholds, 2)
        if not (inputs.shape == steps.shape == thresholds.shape and inputs.size
                and 0 <= inputs.min() and inputs.max() < n_inputs and steps.min() >= 0):
            raise ValueError("the cuts of the trees do not match their inputs")
        ends = np.cumsum(1 + steps.sum(axis=1, dtype=np.int64))
        n_trees, n_leaves = len(ends), int(ends.max())
        self.n_copies = 1 if slope is None else 2
        self.form = DENSE if n_leaves <= MOST_DENSE_LEAVES * n_trees else SCATTERED
        super().__init__(n_inputs, self.n_copies * n_leaves,
                         None if self.form == DENSE else self.n_copies * n_trees)
        self.inputs, self.thresholds, self.steps = inputs, thresholds, steps
        self.firsts = np.append(0, ends).astype(np.intc)
        self.height, self.slope = height, slope or 0.0

    cdef int evaluate(self, const Job* job) except -1 nogil:
        cdef ptrdiff_t i, tree, n = job.n_rows, ld = job.ld, n_trees = self.steps.shape[0]
        cdef ptrdiff_t second = self.width // 2 * ld
        cdef int n_leaves = self.firsts[n_trees]
        cdef double height = self.height, slope = self.height * self.slope
        cdef const double* x = job.u + (self.n_inputs - 1) * ld
        cdef double* values = job.values
        cdef int* leaves = job.columns
        cdef Cuts cuts
        if self.form == DENSE:
            memset(values, 0, self.width * ld * sizeof(double))
        for tree in range(n_trees):
            cuts = Cuts(&self.thresholds[tree, 0], &self.inputs[tree, 0], &self.steps[tree, 0],
                        self.steps.shape[1])
            job.loops.leaves(&cuts, job.u, n, ld, self.firsts[tree], leaves)
            if self.form == DENSE:
                for i in range(n):
                    values[leaves[i] * ld + i] = height
                for i in range(n if self.n_copies > 1 else 0):
                    values[second + leaves[i] * ld + i] = slope * x[i]
                continue
            for i in range(n):
                values[i] = height
            for i in range(n if self.n_copies > 1 else 0):
                values[second + i], leaves[second + i] = slope * x[i], leaves[i] + n_leaves
            values, leaves = values + ld, leaves + ld
        return 0
