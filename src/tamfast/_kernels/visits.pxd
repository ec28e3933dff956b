from .cursor cimport Cursor, Source

cdef enum:
    # Many rows are shuffled in runs of neighbours, so that memory is read in stretches, and the
    # runs of a window are dealt out together, so that neighbours are met far apart.
    RUN_ROWS = 8
    WINDOW_RUNS = 32
    WINDOW = RUN_ROWS * WINDOW_RUNS


cdef struct Reader:
    # Holds the rows order[first:stop]. Contiguous rows of floats are read where they lie.
    Cursor cursor
    const ptrdiff_t* order
    ptrdiff_t count, first, stop, n_ahead, row_ld
    bint in_place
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
