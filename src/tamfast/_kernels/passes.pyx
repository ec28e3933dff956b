"""What one thread does with its share of the rows. Z is [design, targets, ones] less a shift.

Arrays are C-contiguous float64 of the documented shape; `data.passes` allocates them.
"""
from libc.math cimport fma
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from . cimport _blas
from .simd cimport PAD, RUN, Block
from .source cimport (Rows, Span, address, advance, allocate, close_cursor, look_ahead,
                      open_cursor, problem_start, read_block, read_column, seek)

cdef enum:
    MOST_SAMPLES = 128


cdef ptrdiff_t gram_block_rows(const Source* source) noexcept nogil:
    """Short blocks hide the reads of narrow rows; tall ones spread a tile's fixed cost.

    Chosen on the benchmark topic `arrays`.
    """
    cdef ptrdiff_t n_dense = source.width - source.n_sparse
    return 128 if source.width <= 44 else 256 if n_dense <= 160 else 512


cdef ptrdiff_t product_block_rows(const Source* source) noexcept nogil:
    """Within the second-level cache however wide the rows are."""
    return max(PAD, min(256, 32768 // (source.width - source.n_sparse)))


cdef int estimate_shift(Cursor* cursor, ptrdiff_t problem, double* shift) except -1 nogil:
    """The dense columns' means over evenly spread rows of positive weight; exact for a constant."""
    cdef const Source* source = cursor.source
    cdef ptrdiff_t[MOST_SAMPLES] sample
    cdef double[MOST_SAMPLES] shares
    cdef ptrdiff_t start = problem_start(source, problem)
    cdef ptrdiff_t size = problem_start(source, problem + 1) - start
    cdef ptrdiff_t n_strata = min(size, cursor.block_rows, 8 if size < 4096 else MOST_SAMPLES)
    cdef ptrdiff_t i, j, position, count = 0
    cdef double mean, total = 0
    cdef const double* x
    cdef Span row = Span(problem, 0, 1, NULL)
    if source.bounds == NULL:
        start = 0
    for i in range(n_strata):
        for position in range(start + i * size // n_strata, start + (i + 1) * size // n_strata):
            row.first = source.order[position] if source.order != NULL else position
            shares[count] = 1
            if cursor.weights != NULL:
                read_column(cursor.simd, &source.weights, &row, 0, shares + count)
            if shares[count] > 0:
                sample[count] = row.first
                total += shares[count]
                count += 1
                break
    memset(shift, 0, source.width * sizeof(double))
    if count == 0:
        return 0
    for i in range(count):
        shares[i] /= total
    cursor.span = Span(problem, 0, count, &sample[0])
    read_block(cursor, NULL)
    for j in range(cursor.block.n_dense - 1):
        x = cursor.block.dense + j * cursor.block.ld
        mean = 0
        for i in range(1, count):
            mean += shares[i] * (x[i] - x[0])
        shift[source.n_sparse + j] = x[0] + mean
    return 0


cdef ptrdiff_t read_weighted(Cursor* cursor, const double* shift) except -1 nogil:
    """Reads the span as sqrt(W) Z, and returns how many of its rows have weight."""
    read_block(cursor, shift)
    if cursor.weights == NULL:
        return cursor.block.n_rows
    return cursor.simd.weigh(&cursor.block, cursor.weights, cursor.work)


cdef ptrdiff_t add_block(Cursor* cursor, const double* shift, double* cross) except -1 nogil:
    """Adds the span's Z'WZ to the upper triangle of `cross`. Returns its rows with weight."""
    cdef Block* block = &cursor.block
    cdef ptrdiff_t width = cursor.source.width, count = read_weighted(cursor, shift)
    cdef ptrdiff_t row_ld = (block.n_dense + PAD - 1) // PAD * PAD
    cdef double* corner = cross + block.n_sparse * (width + 1)
    if block.n_dense <= cursor.simd.syrk_width:
        look_ahead(cursor)
        cursor.simd.syrk(block, corner, width, &cursor.next)
    else:
        _blas.syrk(False, block.n_dense, block.n_rows, 1, block.dense, block.ld, 1, corner, width)
    if block.n_sparse:
        cursor.simd.transpose(<const char*>block.dense, block.ld * sizeof(double), NULL, False,
                              row_ld, block.n_rows, cursor.zeros, cursor.by_row, row_ld)
        cursor.simd.scatter(block, cursor.by_row, row_ld, cross, width)
    return count


cdef void mirror(double* cross, ptrdiff_t n) noexcept nogil:
    """Copies the upper triangle into the lower, in strips that stay in cache."""
    cdef ptrdiff_t i, j, strip
    for strip in range(0, n, 32):
        for i in range(strip + 1, n):
            for j in range(strip, min(strip + 32, i)):
                cross[i * n + j] = cross[j * n + i]


cdef inline double sum_error(double a, double b) noexcept nogil:
    cdef double total = a + b, part = total - a
    return (a - (total - part)) + (b - part)


cdef int add_exact_product(Cursor* cursor, const double* vectors, ptrdiff_t n_vectors,
                           double* sums) except -1 nogil:
    """Adds the span's Z'WZv and v'Z'WZv, unshifted, in double-double.

    `sums` is (n_vectors, 2, width + 1): the high and the low parts of both.
    """
    cdef Block* block = &cursor.block
    cdef ptrdiff_t i, v, width = cursor.source.width
    cdef const double* weights = cursor.weights
    cdef double* high = cursor.work
    cdef double* low = high + block.ld
    cdef double* out
    cdef double residual
    cdef double[PAD] squares
    read_block(cursor, NULL)
    if weights != NULL:
        # Weights of 0 and 1 clear the rows that must not count, and round nothing.
        for i in range(block.n_padded):
            high[i] = 1 if weights[i] != 0 else 0
        cursor.simd.weigh(block, high, low)
    for v in range(n_vectors):
        out = sums + v * 2 * (width + 1)
        cursor.simd.multiply_exactly(block, vectors + v * width, high, low)
        memset(squares, 0, sizeof(squares))
        for i in range(block.n_rows):
            residual = high[i]
            if weights != NULL:
                high[i] = weights[i] * residual
                low[i] = weights[i] * low[i] + fma(weights[i], residual, -high[i])
            squares[i & (PAD - 1)] += residual * high[i]
        for i in range(PAD):
            out[width] += squares[i]
        cursor.simd.correlate_exactly(block, high, low, out, out + width + 1)
    return 0


cdef void round_exact_product(const double* sums, ptrdiff_t n_parts, ptrdiff_t part_stride,
                              const double* shift, ptrdiff_t width, double* out) noexcept nogil:
    """Adds up one vector's parts and applies the shift, rounding only then. `out` is width + 1."""
    cdef ptrdiff_t j, part
    cdef double high, low, term, ones_high = 0, ones_low = 0
    for j in range(width, -1, -1):
        high = low = 0
        for part in range(n_parts):
            term = sums[part * part_stride + j]
            low += sums[part * part_stride + width + 1 + j] + sum_error(high, term)
            high += term
        if j == width - 1:
            ones_high, ones_low = high, low
        elif j < width:
            term = -shift[j] * ones_high
            low += sum_error(high, term) + fma(-shift[j], ones_high, -term) - shift[j] * ones_low
            high += term
        out[j] = high + low


cdef class Pass:
    """A cursor that Python can hold: one for each thread of a pass."""
    cdef Cursor cursor
    cdef Rows rows
    cdef ptrdiff_t width

    def __init__(self, Rows rows, bint multiplies_columns=False):
        cdef const Source* source = &rows.source
        self.rows, self.width = rows, source.width
        open_cursor(&self.cursor, source,
                    gram_block_rows(source) if multiplies_columns else product_block_rows(source))

    def __dealloc__(self):
        close_cursor(&self.cursor)

    def estimate_shifts(self, ptrdiff_t first, ptrdiff_t last, shifts):
        """Fills rows first..last of `shifts`, (problems, width)."""
        cdef double* out = <double*>address(shifts)
        cdef ptrdiff_t problem
        with nogil:
            for problem in range(first, last):
                estimate_shift(&self.cursor, problem, out + problem * self.width)

    def accumulate(self, ptrdiff_t start, ptrdiff_t stop, shifts, crosses, counts,
                   ptrdiff_t shared_problem, own_cross):
        """Adds Z'WZ to each problem's upper triangle, and counts its rows of positive weight.

        Another thread began `shared_problem`, so its sums go to `own_cross` and its count back.
        """
        cdef const double* shift = <double*>address(shifts)
        cdef double* cross = <double*>address(crosses)
        cdef double* count = <double*>address(counts)
        cdef double* own = <double*>address(own_cross)
        cdef ptrdiff_t problem, own_count = 0, width = self.width
        with nogil:
            seek(&self.cursor, start, stop)
            while advance(&self.cursor):
                problem = self.cursor.span.problem
                if problem == shared_problem:
                    own_count += add_block(&self.cursor, shift + problem * width, own)
                else:
                    count[problem] += add_block(&self.cursor, shift + problem * width,
                                                cross + problem * width * width)
        return own_count

    def predict(self, ptrdiff_t start, ptrdiff_t stop, vectors, ptrdiff_t n_vectors, out):
        """Writes Zv to `out`, (rows, n_vectors), for `vectors` (problems, n_vectors, width).

        Returns whether every value is finite.
        """
        cdef Cursor* cursor = &self.cursor
        cdef Block* block = &cursor.block
        cdef const double* coef = <double*>address(vectors)
        cdef double* result = <double*>address(out)
        cdef const double* own
        cdef const ptrdiff_t* index
        cdef double* first
        cdef ptrdiff_t i, v
        cdef bint finite = True
        with nogil:
            seek(cursor, start, stop)
            while advance(cursor):
                read_block(cursor, NULL)
                own = coef + cursor.span.problem * n_vectors * self.width
                index = cursor.span.index
                first = result + (cursor.position - block.n_rows) * n_vectors
                if n_vectors >= 4 and index == NULL and not block.n_sparse:
                    _blas.gemm(True, True, block.n_rows, n_vectors, self.width, 1, block.dense,
                               block.ld, own, self.width, 0, first, n_vectors)
                    finite &= all_finite(first, block.n_rows * n_vectors)
                    continue
                for v in range(n_vectors):
                    cursor.simd.multiply(block, own + v * self.width, cursor.work)
                    finite &= all_finite(cursor.work, block.n_rows)
                    if index != NULL:
                        for i in range(block.n_rows):
                            result[index[i] * n_vectors + v] = cursor.work[i]
                    else:
                        for i in range(block.n_rows):
                            first[i * n_vectors + v] = cursor.work[i]
        return finite

    def product(self, ptrdiff_t start, ptrdiff_t stop, shift, vectors, out):
        """Adds Z'WZv, then v'Z'WZv, to `out`, (n_vectors, width + 1)."""
        cdef Cursor* cursor = &self.cursor
        cdef const double* offset = <double*>address(shift)
        cdef const double* coef = <double*>address(vectors)
        cdef double* sums = <double*>address(out)
        cdef ptrdiff_t i, v, n_vectors = len(vectors), width = self.width
        cdef double[PAD] squares
        with nogil:
            seek(cursor, start, stop)
            while advance(cursor):
                read_weighted(cursor, offset)
                for v in range(n_vectors):
                    cursor.simd.multiply(&cursor.block, coef + v * width, cursor.work)
                    cursor.simd.correlate(&cursor.block, cursor.work, sums + v * (width + 1))
                    memset(squares, 0, sizeof(squares))
                    for i in range(cursor.block.n_rows):
                        squares[i & (PAD - 1)] += cursor.work[i] * cursor.work[i]
                    for i in range(PAD):
                        sums[v * (width + 1) + width] += squares[i]

    def exact_product(self, ptrdiff_t start, ptrdiff_t stop, vectors, out):
        """As `add_exact_product`, over the positions."""
        cdef const double* coef = <double*>address(vectors)
        cdef double* sums = <double*>address(out)
        cdef ptrdiff_t n_vectors = len(vectors)
        with nogil:
            seek(&self.cursor, start, stop)
            while advance(&self.cursor):
                add_exact_product(&self.cursor, coef, n_vectors, sums)

    def densify(self, ptrdiff_t start, ptrdiff_t stop, shift, bint weighted, out):
        """Writes Z, or sqrt(W) Z, column by column to `out`, (width, stop - start)."""
        cdef const double* offset = <double*>address(shift)
        cdef double* columns = <double*>address(out)
        with nogil:
            seek(&self.cursor, start, stop)
            while advance(&self.cursor):
                if weighted:
                    read_weighted(&self.cursor, offset)
                else:
                    read_block(&self.cursor, offset)
                spread(&self.cursor.block, columns, stop - start)
                columns += self.cursor.block.n_rows

    def triangularize(self, ptrdiff_t start, ptrdiff_t stop, shift, factor):
        """Folds sqrt(W) Z into the transpose of an upper triangular `factor`, (width, width)."""
        cdef Block* block = &self.cursor.block
        cdef const double* offset = <double*>address(shift)
        cdef double* r = <double*>address(factor)
        cdef ptrdiff_t panel = min(self.width, 4 if self.width < 128 else 32)
        cdef double* columns = block.dense
        cdef double* work = <double*>allocate(
            sizeof(double) * self.width * (2 * panel + (block.ld if block.n_sparse else 0)))
        with nogil:
            try:
                seek(&self.cursor, start, stop)
                while advance(&self.cursor):
                    read_weighted(&self.cursor, offset)
                    if block.n_sparse:
                        columns = work + 2 * panel * self.width
                        spread(block, columns, block.ld)
                    _blas.tpqrt(block.n_rows, self.width, panel, r, columns, block.ld, work)
            finally:
                free(work)


cdef bint all_finite(const double* values, ptrdiff_t n) noexcept nogil:
    cdef ptrdiff_t i
    cdef double flag = 0
    for i in range(n):
        flag = 1 if values[i] - values[i] != 0 else flag
    return flag == 0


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


def symmetrize(crosses):
    """Completes each of `crosses`, (problems, width, width), from its upper triangle."""
    cdef double* cross = <double*>address(crosses)
    cdef ptrdiff_t problem, n_problems = len(crosses), width = crosses.shape[1]
    with nogil:
        for problem in range(n_problems):
            mirror(cross + problem * width * width, width)


def round_exact_products(parts, shift, out):
    """As `round_exact_product`, for `parts` (threads, n_vectors, 2, width + 1)."""
    cdef const double* sums = <double*>address(parts)
    cdef double* result = <double*>address(out)
    cdef ptrdiff_t v, n_vectors = len(out), size = len(shift) + 1
    for v in range(n_vectors):
        round_exact_product(sums + 2 * v * size, len(parts), 2 * n_vectors * size,
                            <double*>address(shift), size - 1, result + v * size)
