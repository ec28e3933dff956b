"""Any row source, read as the weighted least squares problem of one Newton step."""
import numpy as np

from cpython.object cimport PyObject
from libc.string cimport memcpy, memset

from .columns cimport FLOAT64, Column, address, read_column, single_column
from .cursor cimport Cursor, read_block
from .passes cimport Pass
from .quadratics cimport add_exactly
from .simd cimport PAD, Block
from .source cimport Rows


cdef extern from "glm.h" nogil:
    enum:
        N_MEMORIES "TF_N_MEMORIES"
        N_TALLIES "TF_N_TALLIES"
        N_LOSSES "TF_N_LOSSES"
        FORMULA "TF_FORMULA"
        FIRST_ROBUST "TF_HUBER"

    ctypedef struct Working "tf_working":
        ptrdiff_t n_padded
        const double* linear
        const double* offset
        double level, parameter, quantile, curvature, shift
        const double* given
        int guess
        double* response
        double* weights
        double* scores
        double* tallies[N_TALLIES]
        const double* previous[N_MEMORIES]
        double* current[N_MEMORIES]

    ctypedef struct Loops "tf_glm":
        void (*reweigh[N_LOSSES])(const Working*) noexcept nogil

    const Loops* tf_glm_at(int level)


# In the order of glm.h.
LOSSES = ("gaussian", "binomial", "poisson", "gamma", "formula", "huber", "quantile")
cdef double ONE = 1


cdef struct Point:
    int loss, guess
    PyObject* formula
    double quantile
    Column y, offset
    const double* thetas
    const double* parameters
    const double* curvatures
    const double* previous
    double* current
    ptrdiff_t memory_stride


def new_memory(ptrdiff_t n_positions):
    """What a robust loss keeps of each position. The first row holds the residuals."""
    return np.zeros((N_MEMORIES, n_positions + PAD))


cdef class WorkingRows(Rows):
    """`rows`, of one target, with the working response and weights at `thetas` in place of its own.

    `loss` is one of `LOSSES`, or a function as `Family.working_terms`.
    `thetas` is (problems, columns + 1), or None to start from y. `parameters` and `curvatures` hold
    one number for each problem, as glm.h describes. With `tallied`, the tallies follow the response
    as further targets. A robust loss reads `memory[0]` and writes `memory[1]`. `subset`, a pair
    (bounds, order), replaces the groups of `rows`.
    """
    cdef Point point
    cdef readonly ptrdiff_t n_targets

    def __init__(self, Rows rows, loss, double quantile, thetas, parameters, curvatures,
                 offset, memory, subset, bint tallied):
        cdef Point* point = &self.point
        self.owners = [rows, loss, thetas, parameters, curvatures, offset, memory, subset]
        self.source = rows.source
        point.loss = LOSSES.index(loss) if isinstance(loss, str) else FORMULA
        point.formula, point.guess, point.quantile = <PyObject*>loss, thetas is None, quantile
        self.source.calls_python |= point.loss == FORMULA
        point.y = rows.source.targets.columns[0]
        if offset is not None:
            point.offset = single_column(offset, offset.ndim == 2)
        point.thetas, point.parameters = <double*>address(thetas), <double*>address(parameters)
        point.curvatures = <double*>address(curvatures)
        if point.loss >= FIRST_ROBUST:
            point.previous, point.current = <double*>address(memory[0]), <double*>address(memory[1])
            point.memory_stride = memory[0].shape[1]
        if subset is not None:
            self.source.bounds = <const ptrdiff_t*>address(subset[0])
            self.source.order = <const ptrdiff_t*>address(subset[1])
        if self.source.weights.data == NULL:
            self.source.weights = Column(<const char*>&ONE, 0, 0, FLOAT64)
        self.n_targets = 1 + (N_TALLIES - (point.loss < FIRST_ROBUST) if tallied else 0)
        self.n_stored = rows.n_stored
        self.source.targets.n_columns = 0
        self.source.width += self.n_targets - 1
        self.source.scratch_columns += N_MEMORIES + 1
        self.source.finish, self.source.finish_context = reweigh, point

    def __dealloc__(self):
        # They belong to the wrapped source.
        self.source.design.columns = self.source.targets.columns = NULL


cdef class Gradients(Pass):
    """Adds Z' times the scores, then the tallies, to `parts`, (threads, problems, width + tallies).

    This takes no cross-products, and so does not clear what a row of zero weight holds.
    `kept`, None or (2, positions), gets the working response and weights.
    """
    cdef const double* shifts
    cdef double* parts
    cdef double* kept
    cdef ptrdiff_t n_tallies, n_positions

    def __init__(self, WorkingRows rows, shifts, parts, kept):
        self.prepare(rows, (shifts, parts, kept), True)
        self.shifts, self.parts = <double*>address(shifts), <double*>address(parts)
        self.kept, self.n_positions = <double*>address(kept), rows.n_positions
        self.n_tallies = rows.n_targets - 1

    cdef int visit(self, Cursor* cursor, ptrdiff_t slot) except -1 nogil:
        cdef ptrdiff_t problem = cursor.span.problem, count = cursor.span.count
        cdef ptrdiff_t at = cursor.position - count, size = self.width + self.n_tallies
        cdef double* sums = self.parts + (slot * cursor.source.n_problems + problem) * size
        cdef Block tallies
        read_block(cursor, self.shifts + problem * self.width)
        memset(&tallies, 0, sizeof(tallies))
        tallies.ld, tallies.n_padded = cursor.block.ld, cursor.block.n_padded
        tallies.n_dense = self.n_tallies
        tallies.dense = (cursor.block.dense
                         + (cursor.block.n_dense - 1 - self.n_tallies) * tallies.ld)
        cursor.simd.correlate(&cursor.block, scores_of(cursor), sums)
        cursor.simd.correlate(&tallies, cursor.weights, sums + self.width)
        if self.kept != NULL:
            memcpy(self.kept + at, tallies.dense - tallies.ld, count * sizeof(double))
            memcpy(self.kept + self.n_positions + at, cursor.weights, count * sizeof(double))
        return 0


cdef inline double* scores_of(const Cursor* cursor) noexcept nogil:
    return cursor.work + 2 * cursor.block.ld


cdef int reweigh_by_formula(Working* w, PyObject* formula, int level) except -1 with gil:
    cdef double[:, ::1] inputs = np.empty((2, w.n_padded))
    cdef ptrdiff_t i
    for i in range(w.n_padded):
        inputs[0, i] = w.response[i]
        inputs[1, i] = w.parameter if w.guess else w.linear[i] + (w.offset[i] + w.level)
    given = (<object>formula)(*inputs.base, w.guess, w.curvature > 0)
    w.given, w.curvature = <double*>address(given), 0
    tf_glm_at(level).reweigh[FORMULA](w)
    return 0


cdef int reweigh(Cursor* cursor, const double* shift) except -1 nogil:
    cdef const Point* point = <const Point*>cursor.source.finish_context
    cdef Block design = cursor.block
    cdef ptrdiff_t j, ld = design.ld, d = cursor.source.n_columns, problem = cursor.span.problem
    cdef ptrdiff_t n_tallies = cursor.source.width - d - 2, at = cursor.position - design.n_rows
    cdef double* spare = cursor.scratch + (cursor.source.scratch_columns - N_MEMORIES - 1) * ld
    cdef const double* theta
    cdef Working w
    memset(&w, 0, sizeof(w))
    design.n_dense = d - design.n_sparse
    w.n_padded, w.guess, w.quantile = design.n_padded, point.guess, point.quantile
    w.parameter, w.curvature = point.parameters[problem], point.curvatures[problem]
    w.response, w.weights, w.shift = design.dense + design.n_dense * ld, cursor.weights, shift[d]
    w.linear, w.offset, w.scores = cursor.work, cursor.zeros, scores_of(cursor)
    read_column(cursor.simd, &point.y, &cursor.span, 0, w.response)
    if not point.guess:
        theta = point.thetas + problem * (d + 1)
        if shift == cursor.zeros and not design.n_runs:
            # Refinement reads unshifted columns, and must find the rows that were summed.
            cursor.simd.multiply_exactly(&design, theta, cursor.work, cursor.work + ld)
            for j in range(design.n_padded):
                cursor.work[j] = (cursor.work[j] + theta[d]) + cursor.work[ld + j]
        else:
            cursor.simd.multiply(&design, theta, cursor.work)
            j = design.n_sparse
            w.level = add_exactly(theta[d], shift + j, theta + j, d - j)
    if point.offset.data != NULL:
        read_column(cursor.simd, &point.offset, &cursor.span, 0, cursor.work + ld)
        w.offset = cursor.work + ld
    for j in range(N_TALLIES):
        w.tallies[j] = w.response + (1 + j) * ld if j < n_tallies else spare + N_MEMORIES * ld
    for j in range(N_MEMORIES if point.current != NULL else 0):
        w.previous[j], w.current[j] = point.previous + j * point.memory_stride + at, spare + j * ld
    if point.loss == FORMULA:
        reweigh_by_formula(&w, point.formula, cursor.simd.level)
    else:
        tf_glm_at(cursor.simd.level).reweigh[point.loss](&w)
    # Whole vectors would run into the positions of another thread.
    for j in range(N_MEMORIES if point.current != NULL and n_tallies else 0):
        memcpy(point.current + j * point.memory_stride + at, w.current[j],
               design.n_rows * sizeof(double))
    return 0
