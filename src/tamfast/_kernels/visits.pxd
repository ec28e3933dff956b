from .columns cimport Column
from .cursor cimport Cursor, Source
from .simd cimport Block, prefetch

cdef enum:
    # Many rows are shuffled in runs of neighbours, so that memory is read in stretches, and the
    # runs of a window are dealt out together, so that neighbours are met far apart.
    RUN_ROWS = 8
    WINDOW_RUNS = 32
    WINDOW = RUN_ROWS * WINDOW_RUNS


cdef struct Entries:
    ptrdiff_t count
    const int* columns
    const double* values


cdef struct Reader:
    # Holds the rows order[first:stop]. Contiguous rows of floats, and sparse ones of the usual
    # types, are read where they lie.
    Cursor cursor
    const ptrdiff_t* order
    ptrdiff_t count, first, stop, n_ahead, row_ld
    bint in_place
    const Column* csr  # Its indptr, indices and data, if it is read in place.
    bint by_runs  # Whether the block holds a window run by run, and not in the order of visits.
    ptrdiff_t[WINDOW] index
    double* targets
    double* by_row


cdef int open_reader(Reader* reader, const Source* source, const ptrdiff_t* order,
                     ptrdiff_t count) except -1 nogil
cdef void close_reader(Reader* reader) noexcept nogil
cdef int read_around(Reader* reader, ptrdiff_t position) except -1 nogil


cdef inline size_t undealt(size_t visit) noexcept nogil:
    """Where a window's visit lies when its runs are laid end to end."""
    cdef size_t run = visit % <size_t>WINDOW_RUNS, turn = visit // <size_t>WINDOW_RUNS
    return run * <size_t>RUN_ROWS + (run + turn) % <size_t>RUN_ROWS


cdef inline ptrdiff_t reach(Reader* reader, ptrdiff_t position) except -1 nogil:
    """Where in the block the row at this position is, once it has been read."""
    if not reader.first <= position < reader.stop:
        read_around(reader, position)
    position -= reader.first
    return <ptrdiff_t>undealt(position) if reader.by_runs else position


cdef inline Entries entries_at(const Reader* reader, ptrdiff_t position) noexcept nogil:
    """Of a sparse matrix that is read in place; past the end, those of the last row."""
    cdef ptrdiff_t row = reader.order[min(position, reader.count - 1)]
    cdef const int* bounds = <const int*>reader.csr[0].data + row
    return Entries(bounds[1] - bounds[0], <const int*>reader.csr[1].data + bounds[0],
                   <const double*>reader.csr[2].data + bounds[0])


cdef inline Entries entries_of(const Reader* reader, ptrdiff_t i) noexcept nogil:
    """Of the block's row i; none if the rows are dense."""
    cdef const Block* block = &reader.cursor.block
    if reader.csr != NULL:
        return entries_at(reader, reader.first + i)
    if block.entry_bounds == NULL:
        return Entries(0, NULL, NULL)
    cdef ptrdiff_t first = block.entry_bounds[i]
    return Entries(block.entry_bounds[i + 1] - first, block.entry_column + first,
                   block.entry_value + first)


cdef inline void fetch_entries(const Reader* reader, ptrdiff_t position) noexcept nogil:
    """Asks memory for a row that `entries_at` will soon give, and for a later one's bounds."""
    cdef Entries row = entries_at(reader, position + 6)
    cdef ptrdiff_t line
    prefetch(<const int*>reader.csr[0].data + reader.order[min(position + 16, reader.count - 1)])
    for line in range(min(row.count, 128) // 8 + 1):
        prefetch(row.values + 8 * line)
        prefetch(row.columns + 8 * line)
