"""Leave-one-out residuals of a few fits to the same rows, each with its own inverse root."""
from libc.stdlib cimport free

from .blocks cimport read_weighted
from .columns cimport address, allocate
from .cursor cimport Cursor
from .leverage cimport dense_forms, form_block_rows, reach_of, sparse_forms
from .passes cimport Pass
from .simd cimport Block
from .source cimport Rows

cdef enum:
    PANEL = 64


cdef class LeftOut(Pass):
    """Adds the sums of w (e / (1 - leverage))^2 to `totals`, (threads, fits, targets and spare).

    `thetas` (fits, targets, d + 1), `roots` (fits, d + 1, d + 1) and, for sparse rows, their
    `squares` act on the shifted [X, ones].
    `out`, None or (fits, targets, rows), receives each row's part before it is squared.
    """
    cdef const double* shift
    cdef const double* roots
    cdef const double* squares
    cdef const double* thetas
    cdef double* totals
    cdef double* out
    cdef ptrdiff_t n_fits, n_targets, order, reach, total_ld
    cdef double least_slack
    cdef readonly bint is_pivotal  # Whether some row's 1 - leverage was below `least_slack`.

    def __init__(self, Rows rows, shift, roots, squares, thetas, double least_slack, totals, out):
        self.prepare(rows, (shift, roots, squares, thetas, totals, out), False)
        self.shift, self.roots = <double*>address(shift), <double*>address(roots)
        self.squares, self.thetas = <double*>address(squares), <double*>address(thetas)
        self.totals, self.out = <double*>address(totals), <double*>address(out)
        self.n_fits, self.n_targets, self.order = len(roots), thetas.shape[1], roots.shape[1]
        self.least_slack, self.total_ld = least_slack, totals.shape[2]
        self.block_rows, self.calls_blas = form_block_rows(&rows.source), True
        self.reach = max([reach_of(self.roots + fit * self.order ** 2, self.order, self.order)
                          for fit in range(self.n_fits)])

    cdef int visit(self, Cursor* cursor, ptrdiff_t slot) except -1 nogil:
        cdef Block* block = &cursor.block
        cdef ptrdiff_t fit, i, t, k = self.n_targets
        cdef double* ones = block.dense + (block.n_dense - 1) * block.ld
        cdef double* target = ones - k * block.ld
        cdef double* stretches = cursor.work
        cdef double* errors = cursor.work + block.ld
        cdef double* out = self.out + cursor.span.first
        cdef const double* y
        read_weighted(cursor, self.shift)
        # With the ones in the first target's place, the block ends before the targets.
        for i in range(block.n_padded):
            ones[i], target[i] = target[i], ones[i]
        block.n_dense -= k
        for fit in range(self.n_fits):
            self.find_stretches(cursor, fit, stretches)
            for t in range(k):
                cursor.simd.multiply(block, self.thetas + (fit * k + t) * self.order, errors)
                y = target + t * block.ld if t else ones
                for i in range(block.n_padded):
                    errors[i] = (y[i] - errors[i]) * stretches[i]
                self.totals[(slot * self.n_fits + fit) * self.total_ld + t] += cursor.simd.dot(
                    block.n_padded, errors, errors)
                for i in range(block.n_rows if self.out != NULL else 0):
                    out[(fit * k + t) * cursor.source.n_rows + i] = errors[i]
        block.n_dense += k
        return 0

    cdef int find_stretches(self, Cursor* cursor, ptrdiff_t fit, double* out) except -1 nogil:
        """1 / (1 - leverage), and zero in the padding."""
        cdef Block* block = &cursor.block
        cdef ptrdiff_t i, n = self.order
        cdef const double* root = self.roots + fit * n * n
        cdef double* work = <double*>allocate(sizeof(double) * max(PANEL * block.ld, 2 * n))
        cdef bint is_pivotal = False
        if block.n_sparse:
            sparse_forms(block, root, self.squares + fit * n * n, n, <ptrdiff_t*>(work + n), work,
                         out)
        else:
            dense_forms(cursor, root, n, self.reach, PANEL, work, out)
        free(work)
        for i in range(block.n_rows):
            is_pivotal |= not 1 - out[i] > self.least_slack
        for i in range(block.n_rows):
            out[i] = 1 / (1 - out[i])
        for i in range(block.n_rows, block.n_padded):
            out[i] = 0
        if is_pivotal:
            self.is_pivotal = True
        return 0
