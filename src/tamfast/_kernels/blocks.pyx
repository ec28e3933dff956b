"""What is summed over one block of rows. Z is [design, targets, ones] less a shift."""
from libc.math cimport fma
from libc.string cimport memset

from . cimport _blas
from .columns cimport Span, read_column
from .cursor cimport advance, look_ahead, problem_start, read_block, seek
from .simd cimport Block, padded

cdef enum:
    MOST_SAMPLES = 128


cdef ptrdiff_t gram_block_rows(const Source* source) noexcept nogil:
    """Short blocks hide the reads of narrow rows; tall ones spread a tile's fixed cost.

    Chosen on the benchmark topic `arrays`.
    """
    cdef ptrdiff_t n_dense = source.width - source.n_sparse
    if source.width <= 6:
        return 512
    return 128 if source.width <= 44 and source.n_rows > 256 else 256 if n_dense <= 160 else 512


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
    cdef ptrdiff_t row_ld = padded(block.n_dense)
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


cdef ptrdiff_t sum_problem(Cursor* cursor, ptrdiff_t problem, const double* shift,
                           double* cross) except -1 nogil:
    """Sets the upper triangle of `cross` to one problem's Z'WZ. Returns its rows with weight."""
    cdef const Source* source = cursor.source
    cdef ptrdiff_t count = 0
    memset(cross, 0, source.width * source.width * sizeof(double))
    seek(cursor, problem_start(source, problem), problem_start(source, problem + 1))
    while advance(cursor):
        count += add_block(cursor, shift, cross)
    return count


cdef void mirror(double* cross, ptrdiff_t n) noexcept nogil:
    """Copies the upper triangle into the lower, in strips that stay in cache."""
    cdef ptrdiff_t i, j, strip
    for strip in range(0, n, 32):
        for i in range(strip + 1, n):
            for j in range(strip, min(strip + 32, i)):
                cross[i * n + j] = cross[j * n + i]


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
    cdef double* residuals = high if weights == NULL else low + block.ld
    read_block(cursor, NULL)
    if weights != NULL:
        # Weights of 0 and 1 clear the rows that must not count, and round nothing.
        for i in range(block.n_padded):
            high[i] = 1 if weights[i] != 0 else 0
        cursor.simd.weigh(block, high, low)
    for v in range(n_vectors):
        out = sums + v * 2 * (width + 1)
        cursor.simd.multiply_exactly(block, vectors + v * width, high, low)
        if weights != NULL:
            for i in range(block.n_padded):
                residuals[i] = high[i]
                high[i] = weights[i] * residuals[i]
                low[i] = weights[i] * low[i] + fma(weights[i], residuals[i], -high[i])
        out[width] += cursor.simd.dot(block.n_padded, residuals, high)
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
