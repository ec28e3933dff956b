from .simd cimport Block, Kernels, Lookahead


cdef enum Kind:
    FLOAT64, FLOAT32, INT64, INT32, INT16, INT8, UINT64, UINT32, UINT16, UINT8, BOOL


cdef struct Column:
    const char* data
    ptrdiff_t stride
    ptrdiff_t problem_stride  # Not zero only in a stack of problems.
    Kind kind


cdef struct Matrix:
    Column* columns
    ptrdiff_t n_columns
    ptrdiff_t column_stride  # Zero if the columns are separate arrays.


cdef struct Span:
    # Row i of the span is index[i], or first + i without an index.
    ptrdiff_t problem, first, count
    const ptrdiff_t* index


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


cdef class Rows:
    cdef Source source
    cdef list owners
    cdef int describe(self, Matrix* matrix, object columns, bint stacked) except -1
    cdef int attach(self, object targets, object weights, object groups, bint stacked) except -1


cdef void* address(object array) except? NULL
cdef void* allocate(size_t n_bytes) except NULL nogil
cdef Column single_column(object array, bint stacked) except *
cdef ptrdiff_t problem_start(const Source* source, ptrdiff_t problem) noexcept nogil
cdef ptrdiff_t problem_at(const Source* source, ptrdiff_t position) noexcept nogil
cdef void read_column(const Kernels* simd, const Column* column, const Span* span, double shift,
                      double* out) noexcept nogil
cdef int fill_dense(Cursor* cursor, const double* shift) except -1 nogil
cdef int reserve_entries(Cursor* cursor, ptrdiff_t count) except -1 nogil
cdef int open_cursor(Cursor* cursor, const Source* source, ptrdiff_t block_rows) except -1 nogil
cdef void close_cursor(Cursor* cursor) noexcept nogil
cdef void seek(Cursor* cursor, ptrdiff_t start, ptrdiff_t stop) noexcept nogil
cdef bint advance(Cursor* cursor) noexcept nogil
cdef int read_block(Cursor* cursor, const double* shift) except -1 nogil
cdef void look_ahead(Cursor* cursor) noexcept nogil
