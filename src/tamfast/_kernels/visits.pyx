"""An order for descent to visit the rows in, and the reader that follows it."""
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from .columns cimport FLOAT32, FLOAT64, INT32, Column, Span, address, allocate, read_column
from .cursor cimport close_cursor, open_cursor, read_block
from .simd cimport Block, padded
from .source cimport fill_sparse

cdef enum:
    MANY_ROWS = 16384  # Fewer are shuffled one by one.
    MOST_VALUES = 1 << 21  # In a block.
    # How far ahead rows are fetched (benchmark topic `sgd`).
    BYTES_AHEAD = 6000
    MOST_AHEAD = 64


cdef inline uint64_t draw(uint64_t* state) noexcept nogil:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = (state[0] ^ (state[0] >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


def shuffle(order, uint64_t seed, uint64_t n_rows_seen):
    """Fills `order` with a permutation that depends only on its length and the two numbers."""
    cdef ptrdiff_t* out = <ptrdiff_t*>address(order)
    cdef ptrdiff_t i, j, window, n = len(order), run = RUN_ROWS
    cdef ptrdiff_t n_windows = n // <ptrdiff_t>WINDOW if n >= MANY_ROWS else 0
    cdef ptrdiff_t n_dealt = n_windows * <ptrdiff_t>WINDOW
    cdef ptrdiff_t* starts = <ptrdiff_t*>allocate(n_dealt // run * sizeof(ptrdiff_t))
    cdef uint64_t state = draw(&seed) ^ draw(&n_rows_seen) >> 1
    # The rows that fill no window come first, where the average hardly counts them.
    with nogil:
        permute(out, n - n_dealt, n_dealt, 1, &state)
        permute(starts, n_dealt // run, 0, run, &state)
        out += n - n_dealt
        for window in range(n_windows):
            for i in range(WINDOW):
                j = undealt(i)
                out[window * <ptrdiff_t>WINDOW + i] = (
                    starts[window * <ptrdiff_t>WINDOW_RUNS + j // run] + j % run)
    free(starts)


cdef void permute(ptrdiff_t* out, ptrdiff_t count, ptrdiff_t first, ptrdiff_t step,
                  uint64_t* state) noexcept nogil:
    """Writes first, first + step and so on, in random order."""
    cdef ptrdiff_t i, j
    for i in range(count):
        j = <ptrdiff_t>(<int64_t>(draw(state) >> 12) * 2.0 ** -52 * (i + 1))
        out[i] = out[j] if j < i else 0
        out[j] = first + i * step


cdef int open_reader(Reader* reader, const Source* source, const ptrdiff_t* order,
                     ptrdiff_t count) except -1 nogil:
    """`close_reader` must follow, also after an error. Sparse rows must have been checked."""
    cdef const Column* first = source.design.columns
    cdef ptrdiff_t stride = source.design.column_stride, d = source.design.n_columns
    cdef ptrdiff_t block_rows = MOST_VALUES // (source.width - source.n_sparse)
    memset(reader, 0, sizeof(Reader))
    reader.order, reader.count = order, count
    open_cursor(&reader.cursor, source, min(block_rows, <ptrdiff_t>WINDOW))
    reader.in_place = d > 0 and (first.kind == FLOAT64 and (stride == 8 or d == 1)
                                 or first.kind == FLOAT32 and (stride == 4 or d == 1))
    cdef const Column* parts = <const Column*>source.context
    if source.fill == fill_sparse and parts[0].kind == parts[1].kind == INT32:
        if parts[2].kind == FLOAT64:
            reader.in_place, reader.csr = True, parts
    reader.n_ahead = min(BYTES_AHEAD // max(d * stride, 1) + 1, <ptrdiff_t>MOST_AHEAD)
    reader.row_ld = padded(d)
    reader.targets = reader.cursor.work
    if not reader.in_place:
        reader.by_row = <double*>allocate(sizeof(double) * reader.row_ld * reader.cursor.block.ld)
    return 0


cdef void close_reader(Reader* reader) noexcept nogil:
    free(reader.by_row)
    close_cursor(&reader.cursor)


cdef int read_around(Reader* reader, ptrdiff_t position) except -1 nogil:
    """Reads the block that holds `position`. Like windows, blocks are counted from the end."""
    cdef Cursor* cursor = &reader.cursor
    cdef const Source* source = cursor.source
    cdef Block* block = &cursor.block
    cdef ptrdiff_t i
    reader.stop = position + 1 + (reader.count - 1 - position) % cursor.block_rows
    reader.first = max(reader.stop - cursor.block_rows, 0)
    cdef const ptrdiff_t* order = reader.order + reader.first
    cursor.span = Span(0, 0, reader.stop - reader.first, order)
    # A wrong guess that this is a dealt window costs only time.
    reader.by_runs = (not reader.in_place and cursor.span.count == WINDOW
                      and 0 < order[<int>WINDOW_RUNS] - order[0] < WINDOW_RUNS)
    if reader.by_runs:
        cursor.span.index = reader.index
        for i in range(WINDOW):
            reader.index[undealt(i)] = order[i]
    if reader.in_place:
        read_column(cursor.simd, source.targets.columns, &cursor.span, 0, reader.targets)
        if cursor.weights != NULL:
            read_column(cursor.simd, &source.weights, &cursor.span, 0, cursor.weights)
        return 0
    read_block(cursor, NULL)
    reader.targets = block.dense + (block.n_dense - 2) * block.ld
    cursor.simd.transpose(<const char*>block.dense, block.ld * sizeof(double), NULL, False,
                          block.n_dense - 2, block.n_rows, cursor.zeros, reader.by_row,
                          reader.row_ld)
    return 0
