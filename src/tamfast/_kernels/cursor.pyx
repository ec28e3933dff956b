"""The cursor that reads any row source into cache-sized blocks.

Every pass is the same loop::

    open_cursor(&cursor, source, block_rows)
    seek(&cursor, start, stop)
    while advance(&cursor):
        read_block(&cursor, shift)
        ...
    close_cursor(&cursor)
"""
from libc.stdlib cimport free
from libc.string cimport memset

from .columns cimport allocate, read_column, read_matrix, start_of
from .simd cimport PAD, RUN, kernels, padded


cdef int reserve_entries(Cursor* cursor, ptrdiff_t count) except -1 nogil:
    """Makes room for `count` single entries, discarding those in the block."""
    if count > cursor.entry_capacity:
        free(cursor.block.entry_value)
        cursor.block.entry_value = NULL
        count += count // 2 + PAD
        cursor.block.entry_value = <double*>allocate(count * (sizeof(double) + sizeof(int)))
        cursor.block.entry_column = <int*>(cursor.block.entry_value + count)
        cursor.entry_capacity = count
    return 0


cdef ptrdiff_t problem_start(const Source* source, ptrdiff_t problem) noexcept nogil:
    return source.bounds[problem] if source.bounds != NULL else problem * source.n_rows


cdef ptrdiff_t problem_at(const Source* source, ptrdiff_t position) noexcept nogil:
    cdef ptrdiff_t middle, low = 0, high = source.n_problems
    while high - low > 1:
        middle = (low + high) // 2
        if problem_start(source, middle) <= position:
            low = middle
        else:
            high = middle
    return low


cdef inline double* take(double** free_space, ptrdiff_t count) noexcept nogil:
    free_space[0] += padded(count)
    return free_space[0] - padded(count)


cdef int open_cursor(Cursor* cursor, const Source* source, ptrdiff_t block_rows) except -1 nogil:
    """`close_cursor` must follow, also after an error."""
    cdef Block* block = &cursor.block
    cdef ptrdiff_t n_dense = source.width - source.n_sparse, ld, n_zeros, n_by_row, n_starts
    cdef double* space
    memset(cursor, 0, sizeof(Cursor))
    cursor.source = source
    cursor.simd = kernels()
    if source.calls_python:
        block_rows = max(block_rows, min(4096, 2**18 // (source.scratch_columns // 4 + n_dense)))
    cursor.block_rows = block_rows = padded(max(min(block_rows, source.n_rows), 1))
    cursor.entry_capacity = -1
    # An odd number of cache lines apart, columns do not compete for the same cache sets.
    ld = block_rows | PAD
    block.ld, block.n_sparse, block.n_dense = ld, source.n_sparse, n_dense
    block.n_runs = source.n_runs
    n_zeros = padded(max(source.width, ld))
    n_by_row = padded(n_dense) * ld if source.n_sparse else 0
    n_starts = padded(2 * n_dense + 1)
    cursor.memory = allocate(sizeof(double) * (
        ld * (padded(n_dense) + (RUN + 1) * source.n_runs + source.scratch_columns + 5)
        + n_zeros + n_by_row + n_starts + 3 * PAD))
    space = <double*>((<size_t>cursor.memory + 63) // 64 * 64)
    block.dense = take(&space, ld * padded(n_dense))
    block.run_value = take(&space, ld * RUN * source.n_runs)
    block.run_column = <int*>take(&space, ld * source.n_runs)
    cursor.scratch = take(&space, ld * source.scratch_columns)
    cursor.work = take(&space, 3 * ld)
    cursor.by_row = take(&space, n_by_row)
    cursor.next.starts = <const char**>take(&space, n_starts)
    cursor.zeros = take(&space, n_zeros)
    memset(cursor.zeros, 0, n_zeros * sizeof(double))
    if source.n_sparse:
        memset(block.dense + n_dense * ld, 0, (padded(n_dense) - n_dense) * ld * sizeof(double))
    if source.weights.data != NULL:
        cursor.weights = take(&space, ld)
    if source.has_entries:
        block.entry_bounds = <ptrdiff_t*>take(&space, ld + 1)
    return 0


cdef void close_cursor(Cursor* cursor) noexcept nogil:
    free(cursor.memory)
    free(cursor.block.entry_value)


cdef void seek(Cursor* cursor, ptrdiff_t start, ptrdiff_t stop) noexcept nogil:
    cursor.position, cursor.stop = start, stop
    cursor.span.problem = problem_at(cursor.source, start)


cdef Span span_from(const Cursor* cursor, ptrdiff_t stop) noexcept nogil:
    """The next rows to read. A span never crosses from one problem into another."""
    cdef const Source* source = cursor.source
    cdef Span span = Span(cursor.span.problem, cursor.position, 0, NULL)
    while problem_start(source, span.problem + 1) <= cursor.position:
        span.problem += 1
    stop = min(stop, problem_start(source, span.problem + 1))
    span.count = min(cursor.block_rows, stop - cursor.position)
    if source.bounds == NULL:
        span.first -= span.problem * source.n_rows
    if source.order != NULL:
        span.index = source.order + cursor.position
    return span


cdef bint advance(Cursor* cursor) noexcept nogil:
    """Moves to the next span, if there is one."""
    if cursor.position >= cursor.stop:
        return False
    cursor.span = span_from(cursor, cursor.stop)
    cursor.position += cursor.span.count
    return True


cdef int read_block(Cursor* cursor, const double* shift) except -1 nogil:
    """Fills the block with the span's rows less `shift` (NULL for none), not yet weighted."""
    cdef const Source* source = cursor.source
    cdef Block* block = &cursor.block
    cdef ptrdiff_t i, j, n_rows = cursor.span.count, n_padded = padded(n_rows)
    cdef double* ones = block.dense + (block.n_dense - 1) * block.ld
    if shift == NULL:
        shift = cursor.zeros
    block.n_rows, block.n_padded = n_rows, n_padded
    source.fill(cursor, shift)
    read_matrix(cursor.simd, &source.targets, &cursor.span, shift + source.n_columns,
                ones - source.targets.n_columns * block.ld, block.ld)
    cursor.simd.copy(<const char*>cursor.zeros, False, n_rows, -1, ones)
    if cursor.weights != NULL:
        read_column(cursor.simd, &source.weights, &cursor.span, 0, cursor.weights)
    for i in range(n_rows, n_padded):
        for j in range(block.n_dense):
            block.dense[j * block.ld + i] = 0
        if cursor.weights != NULL:
            cursor.weights[i] = 0
    if source.finish != NULL:
        source.finish(cursor, shift)
    return 0


cdef void add_stretches(Lookahead* next, const Matrix* matrix, const Span* span) noexcept nogil:
    cdef const Column* first = matrix.columns
    cdef ptrdiff_t j
    if matrix.n_columns > 1 and 0 < matrix.column_stride < first.stride:
        if first.stride <= 16 * matrix.n_columns:
            for j in range((first.stride + 7) // 8):
                next.starts[next.count] = start_of(first, span) + j * next.bytes
                next.count += 1
    else:
        for j in range(matrix.n_columns):
            next.starts[next.count] = start_of(first + j, span)
            next.count += 1


cdef void look_ahead(Cursor* cursor) noexcept nogil:
    """Notes the memory that the next span reads, as stretches of eight bytes a row."""
    cdef const Source* source = cursor.source
    cdef ptrdiff_t end = problem_start(source, source.n_problems)
    cdef Span span
    cursor.next.count = 0
    if cursor.position < end and source.order == NULL and source.design.n_columns:
        span = span_from(cursor, end)
        cursor.next.bytes = 8 * span.count
        add_stretches(&cursor.next, &source.design, &span)
        add_stretches(&cursor.next, &source.targets, &span)
