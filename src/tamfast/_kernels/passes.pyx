"""What each thread does with its share of the rows. Z is [design, targets, ones] less a shift.

Arrays are C-contiguous float64 of the documented shape; `data.passes` allocates them.
"""
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from . cimport _blas
from .blocks cimport (add_block, add_exact_product, estimate_shift, gram_block_rows, mirror,
                      read_weighted, round_exact_product)
from .columns cimport address, allocate
from .cursor cimport Source, advance, close_cursor, open_cursor, problem_at, read_block, seek
from .simd cimport PAD, RUN, Block, kernels
from .source cimport fill_dense, fill_sparse


cdef class Pass(Task):
    """Calls `visit` on each span of the positions start..stop."""

    cdef void prepare(self, Rows rows, object owners, bint multiplies_columns) noexcept:
        cdef const Source* source = &rows.source
        self.rows, self.owners, self.width = rows, owners, source.width
        # Without products of columns, a block stays in the second-level cache however wide it is.
        self.block_rows = (gram_block_rows(source) if multiplies_columns
                           else max(PAD, min(256, 32768 // (source.width - source.n_sparse))))
        # A computed source may.
        self.calls_blas = source.calls_python or source.fill not in (fill_dense, fill_sparse)

    cdef int visit(self, Cursor* cursor, ptrdiff_t slot) except -1 nogil:
        return 0

    cdef int run(self, ptrdiff_t slot, ptrdiff_t start, ptrdiff_t stop) except -1 nogil:
        cdef Cursor cursor
        try:
            open_cursor(&cursor, &self.rows.source, self.block_rows)
            seek(&cursor, start, stop)
            while advance(&cursor):
                self.visit(&cursor, slot)
        finally:
            close_cursor(&cursor)
        return 0


cdef class Shifts(Pass):
    """Fills the rows of `shifts`, (problems, width). Its items are problems, not positions."""
    cdef double* shifts

    def __init__(self, Rows rows, shifts):
        self.prepare(rows, shifts, False)
        self.shifts = <double*>address(shifts)

    cdef int run(self, ptrdiff_t slot, ptrdiff_t start, ptrdiff_t stop) except -1 nogil:
        cdef Cursor cursor
        cdef ptrdiff_t problem
        try:
            open_cursor(&cursor, &self.rows.source, self.block_rows)
            for problem in range(start, stop):
                estimate_shift(&cursor, problem, self.shifts + problem * self.width)
        finally:
            close_cursor(&cursor)
        return 0


cdef class CrossProducts(Pass):
    """Adds Z'WZ to each problem's `crosses`, and its rows of positive weight to its `counts`.

    An earlier thread may have begun the problem at a thread's edge. So every thread but the first
    adds that one to its own of the `spares`, (threads - 1, over width * width), the count next.
    """
    cdef const double* shifts
    cdef double* crosses
    cdef double* counts
    cdef double* spares
    cdef ptrdiff_t* shared
    cdef ptrdiff_t n_spares, spare_size

    def __init__(self, Rows rows, shifts, crosses, counts, spares, edges):
        cdef ptrdiff_t slot
        self.prepare(rows, (shifts, crosses, counts, spares), True)
        self.calls_blas |= self.width - rows.source.n_sparse > kernels().syrk_width
        self.shifts, self.crosses = <double*>address(shifts), <double*>address(crosses)
        self.counts, self.spares = <double*>address(counts), <double*>address(spares)
        self.n_spares, self.spare_size = spares.shape
        self.shared = <ptrdiff_t*>allocate((self.n_spares + 1) * sizeof(ptrdiff_t))
        for slot in range(self.n_spares + 1):
            self.shared[slot] = problem_at(&rows.source, edges[slot]) if slot else -1

    def __dealloc__(self):
        free(self.shared)

    cdef int visit(self, Cursor* cursor, ptrdiff_t slot) except -1 nogil:
        cdef ptrdiff_t problem = cursor.span.problem, size = self.width * self.width
        cdef double* cross = self.crosses + problem * size
        cdef double* count = self.counts + problem
        if problem == self.shared[slot]:
            cross = self.spares + (slot - 1) * self.spare_size
            count = cross + size
        count[0] += add_block(cursor, self.shifts + problem * self.width, cross)
        return 0

    def finish(self):
        """Adds the spares in order, and completes each matrix from its upper triangle."""
        cdef ptrdiff_t slot, i, j, width = self.width, size = width * width
        cdef const double* spare
        cdef double* cross
        with nogil:
            for slot in range(1, self.n_spares + 1):
                spare = self.spares + (slot - 1) * self.spare_size
                cross = self.crosses + self.shared[slot] * size
                self.counts[self.shared[slot]] += spare[size]
                for i in range(width):
                    for j in range(i * width + i, (i + 1) * width):
                        cross[j] += spare[j]
            for i in range(self.rows.source.n_problems):
                mirror(self.crosses + i * size, width)


cdef class Products(Pass):
    """Adds Z'WZv, then v'Z'WZv, to each thread's `parts`, (threads, n_vectors, width + 1).

    If `parts` is (threads, n_vectors, 2, width + 1), as `add_exact_product` instead.
    """
    cdef const double* shift
    cdef const double* vectors
    cdef double* parts
    cdef ptrdiff_t n_vectors, part_size
    cdef bint is_exact

    def __init__(self, Rows rows, shift, vectors, parts):
        self.prepare(rows, (shift, vectors, parts), False)
        self.shift, self.vectors = <double*>address(shift), <double*>address(vectors)
        self.parts, self.n_vectors = <double*>address(parts), len(vectors)
        self.is_exact, self.part_size = parts.ndim == 4, parts.size // len(parts)

    cdef int visit(self, Cursor* cursor, ptrdiff_t slot) except -1 nogil:
        cdef double* sums = self.parts + slot * self.part_size
        cdef ptrdiff_t v, width = self.width
        if self.is_exact:
            return add_exact_product(cursor, self.vectors, self.n_vectors, sums)
        read_weighted(cursor, self.shift)
        for v in range(self.n_vectors):
            cursor.simd.multiply(&cursor.block, self.vectors + v * width, cursor.work)
            cursor.simd.correlate(&cursor.block, cursor.work, sums + v * (width + 1))
            sums[v * (width + 1) + width] += cursor.simd.dot(cursor.block.n_padded, cursor.work,
                                                             cursor.work)
        return 0


cdef class Columns(Pass):
    """Writes Z, or sqrt(W) Z, to `out`, (width, count), from the position `first` on."""
    cdef const double* shift
    cdef double* out
    cdef ptrdiff_t first, count
    cdef bint weighted

    def __init__(self, Rows rows, shift, bint weighted, ptrdiff_t first, out):
        self.prepare(rows, (shift, out), False)
        self.shift, self.out = <double*>address(shift), <double*>address(out)
        self.first, self.count, self.weighted = first, out.shape[1], weighted

    cdef int visit(self, Cursor* cursor, ptrdiff_t slot) except -1 nogil:
        if self.weighted:
            read_weighted(cursor, self.shift)
        else:
            read_block(cursor, self.shift)
        spread(&cursor.block, self.out + (cursor.position - cursor.span.count - self.first),
               self.count)
        return 0


cdef class Triangle(Pass):
    """Folds sqrt(W) Z into the transpose of an upper triangular `factor`, on one thread."""
    cdef const double* shift
    cdef double* factor

    def __init__(self, Rows rows, shift, factor):
        self.prepare(rows, (shift, factor), True)
        self.shift, self.factor = <double*>address(shift), <double*>address(factor)

    cdef int visit(self, Cursor* cursor, ptrdiff_t slot) except -1 nogil:
        cdef Block* block = &cursor.block
        cdef ptrdiff_t width = self.width, panel = min(width, 4 if width < 128 else 32)
        cdef double* columns = block.dense
        read_weighted(cursor, self.shift)
        cdef double* work = <double*>allocate(
            sizeof(double) * width * (2 * panel + (block.ld if block.n_sparse else 0)))
        if block.n_sparse:
            columns = work + 2 * panel * width
            spread(block, columns, block.ld)
        _blas.tpqrt(block.n_rows, width, panel, self.factor, columns, block.ld, work)
        free(work)
        return 0


cdef void spread(const Block* block, double* out, ptrdiff_t ld) noexcept nogil:
    """Writes the block as dense columns."""
    cdef ptrdiff_t i, j, at
    for j in range(block.n_sparse):
        memset(out + j * ld, 0, block.n_rows * sizeof(double))
    for i in range(block.n_rows):
        if block.entry_bounds != NULL:
            for at in range(block.entry_bounds[i], block.entry_bounds[i + 1]):
                out[block.entry_column[at] * ld + i] = block.entry_value[at]
        for at in range(block.n_runs):
            at = at * block.ld + i
            for j in range(RUN):
                out[(block.run_column[at] + j) * ld + i] = block.run_value[at * RUN + j]
    for j in range(block.n_dense):
        memcpy(out + (block.n_sparse + j) * ld, block.dense + j * block.ld,
               block.n_rows * sizeof(double))


def round_exact_products(parts, shift, out):
    """As `round_exact_product`, for `parts` (threads, n_vectors, 2, width + 1)."""
    cdef const double* sums = <double*>address(parts)
    cdef double* result = <double*>address(out)
    cdef ptrdiff_t v, n_vectors = len(out), size = len(shift) + 1
    for v in range(n_vectors):
        round_exact_product(sums + 2 * v * size, len(parts), 2 * n_vectors * size,
                            <double*>address(shift), size - 1, result + v * size)
