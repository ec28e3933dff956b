"""Row sources, and the cursor that reads any of them into cache-sized blocks.

Every pass is the same loop::

    open_cursor(&cursor, source, block_rows)
    seek(&cursor, start, stop)
    while advance(&cursor):
        read_block(&cursor, shift)
        ...
    close_cursor(&cursor)
"""
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_RECORDS_RO
from cpython.buffer cimport PyBuffer_Release, PyObject_GetBuffer
from libc.limits cimport INT_MAX
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset, strchr, strlen

from .simd cimport PAD, RUN, kernels

ctypedef fused number:
    double
    float
    int64_t
    int32_t
    int16_t
    int8_t
    uint64_t
    uint32_t
    uint16_t
    uint8_t


cdef void* address(object array) except? NULL:
    """Where a C-contiguous array starts, or NULL for None. Cheaper than a memoryview."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef void* allocate(size_t n_bytes) except NULL nogil:
    cdef void* memory = malloc(n_bytes + 1)
    if memory == NULL:
        with gil:
            raise MemoryError(f"cannot allocate {n_bytes:,} bytes of work space")
    return memory


cdef Kind kind_of(const Py_buffer* view) noexcept:
    cdef char code = view.format[strlen(view.format) - 1]
    cdef int halvings = (view.itemsize < 8) + (view.itemsize < 4) + (view.itemsize < 2)
    if code == b"?":
        return BOOL
    if code == b"d" or code == b"f":
        return <Kind>(<int>FLOAT64 + halvings)
    return <Kind>(<int>(INT64 if strchr("bhilq", code) else UINT64) + halvings)


cdef Column column_of(const Py_buffer* view, bint stacked) noexcept:
    return Column(<const char*>view.buf, view.strides[<int>stacked],
                  view.strides[0] if stacked else 0, kind_of(view))


cdef Column single_column(object array, bint stacked) except *:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
    cdef Column column = column_of(&view, stacked)
    PyBuffer_Release(&view)
    return column


cdef class Rows:
    """A design with its targets, weights and groups, read in place. The caller checks shapes."""

    def __dealloc__(self):
        free(self.source.design.columns)
        free(self.source.targets.columns)

    cdef int describe(self, Matrix* matrix, object columns, bint stacked) except -1:
        """Points `matrix` at an array, or at a list of columns."""
        cdef Py_buffer view
        cdef ptrdiff_t j
        cdef Column first
        cdef bint separate = isinstance(columns, list)
        if self.owners is None:
            self.owners = []
        self.owners.append(columns)
        if separate:
            matrix.n_columns = len(columns)
        else:
            PyObject_GetBuffer(columns, &view, PyBUF_RECORDS_RO)
            first = column_of(&view, stacked)
            matrix.n_columns = 1
            if view.ndim > 1 + stacked:
                matrix.n_columns = view.shape[view.ndim - 1]
                matrix.column_stride = view.strides[view.ndim - 1]
            PyBuffer_Release(&view)
        matrix.columns = <Column*>allocate(matrix.n_columns * sizeof(Column))
        for j in range(matrix.n_columns):
            matrix.columns[j] = single_column(columns[j], stacked) if separate else first
            matrix.columns[j].data += j * matrix.column_stride
        return 0

    cdef int attach(self, object targets, object weights, object groups, bint stacked) except -1:
        """Completes a source whose design is set. `groups` is None or (bounds, order)."""
        cdef Source* source = &self.source
        self.describe(&source.targets, [] if targets is None else targets, stacked)
        source.width = source.n_columns + source.targets.n_columns + 1
        if source.width > INT_MAX:
            raise ValueError(f"X has {source.n_columns:,} columns; the limit is {INT_MAX - 2:,}")
        self.owners += [weights, groups]
        if weights is not None:
            source.weights = single_column(weights, stacked)
        if groups is not None:
            source.n_problems = len(groups[0]) - 1
            source.bounds = <const ptrdiff_t*>address(groups[0])
            source.order = <const ptrdiff_t*>address(groups[1])
        return 0

    @property
    def n_columns(self):
        return self.source.n_columns

    @property
    def n_targets(self):
        return self.source.targets.n_columns

    @property
    def width(self):
        return self.source.width

    @property
    def n_dense(self):
        return self.source.width - self.source.n_sparse

    @property
    def n_problems(self):
        return self.source.n_problems

    @property
    def n_positions(self):
        return problem_start(&self.source, self.source.n_problems)

    @property
    def most_rows(self):
        """The size of the largest problem."""
        cdef ptrdiff_t problem, most = 0
        for problem in range(self.source.n_problems):
            most = max(most, problem_start(&self.source, problem + 1)
                       - problem_start(&self.source, problem))
        return most

    def span(self, ptrdiff_t problem):
        """The positions of one problem's rows, as (start, stop)."""
        return problem_start(&self.source, problem), problem_start(&self.source, problem + 1)

    def problem_at(self, ptrdiff_t position):
        return problem_at(&self.source, position)


cdef class DenseRows(Rows):
    """`X` is a list of columns or an array; with `n_stacked`, every array has that first axis."""

    def __init__(self, X, ptrdiff_t n_rows, targets=None, weights=None, groups=None,
                 ptrdiff_t n_stacked=0):
        self.describe(&self.source.design, X, n_stacked > 0)
        self.source.n_columns = self.source.design.n_columns
        self.source.n_rows = n_rows
        self.source.n_problems = max(n_stacked, 1)
        self.source.fill = fill_dense
        self.attach(targets, weights, groups, n_stacked > 0)

    @property
    def n_nonzero(self):
        """Values in a row of a block, on average."""
        return self.source.width


cdef class OffsetRows(DenseRows):
    """Each row of `X` less its own offset: the centring of a wide design, read transposed."""
    cdef Column offsets

    def __init__(self, X, offsets, weights=None):
        super().__init__(X, len(X), None, weights)
        self.owners.append(offsets)
        self.offsets = single_column(offsets, False)
        self.source.context = &self.offsets
        self.source.fill = fill_offset


cdef class SparseRows(Rows):
    """`X` is a CSR matrix in canonical form, with contiguous arrays."""
    cdef Column[3] parts  # indptr, indices, data
    cdef readonly double n_nonzero

    def __init__(self, X, targets=None, weights=None, groups=None):
        self.owners = [X.indptr, X.indices, X.data]
        for i in range(3):
            self.parts[i] = single_column(self.owners[i], False)
        self.source.n_rows, self.source.n_columns = X.shape
        self.source.n_sparse = self.source.n_columns
        self.source.has_entries = True
        self.source.n_problems = 1
        self.source.fill = fill_sparse
        self.source.context = self.parts
        self.attach(targets, weights, groups, False)
        self.n_nonzero = X.nnz / max(X.shape[0], 1) + self.n_dense


cdef inline void convert(const number* first, ptrdiff_t stride, const Span* span, double shift,
                         double* out) noexcept nogil:
    cdef const char* base = <const char*>first
    cdef const ptrdiff_t* index = span.index
    cdef ptrdiff_t i, count = span.count
    if index != NULL:
        for i in range(count):
            out[i] = (<const number*>(base + index[i] * stride))[0] - shift
    elif stride == sizeof(number):
        for i in range(count):
            out[i] = first[i] - shift
    else:
        for i in range(count):
            out[i] = (<const number*>(base + i * stride))[0] - shift


cdef inline const char* start_of(const Column* column, const Span* span) noexcept nogil:
    cdef const char* start = column.data + span.problem * column.problem_stride
    return start if span.index != NULL else start + span.first * column.stride


cdef inline bint packs_floats(const Column* column, ptrdiff_t stride) noexcept nogil:
    return column.kind <= FLOAT32 and stride == (4 if column.kind == FLOAT32 else 8)


cdef void read_column(const Kernels* simd, const Column* column, const Span* span, double shift,
                      double* out) noexcept nogil:
    """out = the span's values - shift."""
    cdef const char* start = start_of(column, span)
    cdef ptrdiff_t i, stride = column.stride
    if span.index == NULL and packs_floats(column, stride):
        simd.copy(start, column.kind == FLOAT32, span.count, shift, out)
    elif column.kind == FLOAT64:
        convert(<const double*>start, stride, span, shift, out)
    elif column.kind == FLOAT32:
        convert(<const float*>start, stride, span, shift, out)
    elif column.kind == INT64:
        convert(<const int64_t*>start, stride, span, shift, out)
    elif column.kind == INT32:
        convert(<const int32_t*>start, stride, span, shift, out)
    elif column.kind == INT16:
        convert(<const int16_t*>start, stride, span, shift, out)
    elif column.kind == INT8:
        convert(<const int8_t*>start, stride, span, shift, out)
    elif column.kind == UINT64:
        convert(<const uint64_t*>start, stride, span, shift, out)
    elif column.kind == UINT32:
        convert(<const uint32_t*>start, stride, span, shift, out)
    elif column.kind == UINT16:
        convert(<const uint16_t*>start, stride, span, shift, out)
    elif column.kind == UINT8:
        convert(<const uint8_t*>start, stride, span, shift, out)
    else:
        # NumPy takes any byte but zero for True.
        convert(<const uint8_t*>start, stride, span, 0, out)
        for i in range(span.count):
            out[i] = (1.0 if out[i] != 0 else 0.0) - shift


cdef void read_matrix(const Cursor* cursor, const Matrix* matrix, const double* shift,
                      double* out) noexcept nogil:
    cdef const Column* first = matrix.columns
    cdef const Span* span = &cursor.span
    cdef ptrdiff_t j, ld = cursor.block.ld
    if matrix.n_columns > 1 and packs_floats(first, matrix.column_stride):
        cursor.simd.transpose(start_of(first, span), first.stride, span.index,
                              first.kind == FLOAT32, span.count, matrix.n_columns, shift, out, ld)
    else:
        for j in range(matrix.n_columns):
            read_column(cursor.simd, first + j, span, shift[j], out + j * ld)


cdef int fill_dense(Cursor* cursor, const double* shift) except -1 nogil:
    read_matrix(cursor, &cursor.source.design, shift, cursor.block.dense)
    return 0


cdef int fill_offset(Cursor* cursor, const double* shift) except -1 nogil:
    cdef double* offsets = cursor.work
    cdef double* x
    cdef ptrdiff_t i, j, count = cursor.span.count
    fill_dense(cursor, shift)
    read_column(cursor.simd, <const Column*>cursor.source.context, &cursor.span, 0, offsets)
    for j in range(cursor.source.n_columns):
        x = cursor.block.dense + j * cursor.block.ld
        for i in range(count):
            x[i] -= offsets[i]
    return 0


cdef inline int64_t integer_at(const Column* column, ptrdiff_t i) noexcept nogil:
    if column.kind == INT32:
        return (<const int32_t*>column.data)[i]
    return (<const int64_t*>column.data)[i]


cdef int fill_sparse(Cursor* cursor, const double* shift) except -1 nogil:
    cdef const Column* parts = <const Column*>cursor.source.context
    cdef Column indices = parts[1]
    cdef const Span* span = &cursor.span
    cdef ptrdiff_t* bounds = cursor.block.entry_bounds
    cdef ptrdiff_t i, e, row, n_columns = cursor.source.n_columns
    cdef int* columns
    cdef bint outside = False
    cdef Span entries = Span(0, 0, 0, NULL)
    bounds[0] = 0
    for i in range(span.count):
        row = span.index[i] if span.index != NULL else span.first + i
        bounds[i + 1] = bounds[i] + integer_at(parts, row + 1) - integer_at(parts, row)
    reserve_entries(cursor, bounds[span.count])
    # Consecutive rows are one stretch of entries.
    for i in range(span.count if span.index != NULL else 1):
        entries.first = integer_at(parts, span.index[i] if span.index != NULL else span.first)
        entries.count = bounds[i + 1 if span.index != NULL else span.count] - bounds[i]
        read_column(cursor.simd, parts + 2, &entries, 0, cursor.block.entry_value + bounds[i])
        columns = cursor.block.entry_column + bounds[i]
        for e in range(entries.count):
            columns[e] = <int>integer_at(&indices, entries.first + e)
            outside |= <unsigned int>columns[e] >= <unsigned int>n_columns
    if outside:
        with gil:
            raise ValueError(f"sparse X has a column index outside 0..{n_columns - 1}")
    return 0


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


cdef inline ptrdiff_t padded(ptrdiff_t n) noexcept nogil:
    return (n + PAD - 1) // PAD * PAD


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
    read_matrix(cursor, &source.targets, shift + source.n_columns,
                ones - source.targets.n_columns * block.ld)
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
