from .columns cimport Column, Matrix, Span
from .simd cimport Block, Kernels, Lookahead

ctypedef int (*Fill)(Cursor* cursor, const double* shift) except -1 nogil


cdef struct Source:
    # A block has `width` columns: the design's (the sparse ones first), the targets, then ones.
    ptrdiff_t n_columns, n_sparse, n_runs, width
    bint has_entries
    # Positions count the rows problem by problem. Without `bounds` each problem has `n_rows`;
    # without `order` a position is a row.
    ptrdiff_t n_rows, n_problems
    const ptrdiff_t* bounds
    const ptrdiff_t* order
    Matrix design, targets
    Column weights  # No data if the rows are not weighted.
    # Writes the design's part of the block for the cursor's span.
    Fill fill
    void* context
    bint calls_python  # Then tall blocks spread the cost of a call.
    double fill_cost  # For a row, beyond reading it, in the units of `data.threads.Split`.
    ptrdiff_t scratch_columns  # Columns of the block's height that `fill` needs.
    # If not NULL, called on the complete block: it may rewrite the targets and the weights.
    Fill finish
    void* finish_context


cdef struct Cursor:
    const Source* source
    const Kernels* simd
    Span span
    Block block
    Lookahead next
    ptrdiff_t block_rows, position, stop, entry_capacity
    double* weights  # NULL if the rows are not weighted.
    double* work  # Three columns for the pass.
    double* by_row  # The dense part transposed, if there is a sparse part.
    double* scratch
    double* zeros  # At least `width` and `block_rows` of them.
    void* memory


cdef ptrdiff_t problem_start(const Source* source, ptrdiff_t problem) noexcept nogil
cdef ptrdiff_t problem_at(const Source* source, ptrdiff_t position) noexcept nogil
cdef int reserve_entries(Cursor* cursor, ptrdiff_t count) except -1 nogil
cdef int open_cursor(Cursor* cursor, const Source* source, ptrdiff_t block_rows) except -1 nogil
cdef void close_cursor(Cursor* cursor) noexcept nogil
cdef void seek(Cursor* cursor, ptrdiff_t start, ptrdiff_t stop) noexcept nogil
cdef bint advance(Cursor* cursor) noexcept nogil
cdef int read_block(Cursor* cursor, const double* shift) except -1 nogil
cdef void look_ahead(Cursor* cursor) noexcept nogil
