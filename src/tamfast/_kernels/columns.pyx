"""Arrays of any numeric type and stride, described once and read in place."""
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_RECORDS_RO
from cpython.buffer cimport PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport malloc
from libc.string cimport memset, strchr, strlen

from .simd cimport TOGETHER, padded, prefetch


cdef extern from * nogil:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #define prefer_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)
    #else
    #define prefer_huge_pages(start, size) 0
    #endif
    """
    int prefer_huge_pages(void* start, size_t size)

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
    if n_bytes >= 1 << 22:  # As NumPy does for its arrays.
        prefer_huge_pages(<void*>((<size_t>memory | 4095) + 1), n_bytes - 4096)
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


cdef int describe(Matrix* matrix, object columns, bint stacked) except -1:
    """Points `matrix` at an array, or at a list of columns. The caller frees `matrix.columns`."""
    cdef Py_buffer view
    cdef ptrdiff_t j
    cdef Column first
    cdef bint separate = isinstance(columns, list)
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


cdef const char* start_of(const Column* column, const Span* span) noexcept nogil:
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


cdef inline void fetch_runs(const Column* column, const Span* span) noexcept nogil:
    """Of eight rows each. Without this, scattered runs are read nearly ten times slower."""
    cdef const char* start = start_of(column, span)
    cdef ptrdiff_t run
    for run in range(span.count // 8):
        prefetch(start + span.index[8 * run] * column.stride)
        prefetch(start + span.index[8 * run + 7] * column.stride)


cdef void read_matrix(const Kernels* simd, const Matrix* matrix, const Span* span,
                      const double* shift, double* out, ptrdiff_t ld) noexcept nogil:
    cdef const Column* first = matrix.columns
    cdef ptrdiff_t j
    if matrix.n_columns > 1 and packs_floats(first, matrix.column_stride):
        simd.transpose(start_of(first, span), first.stride, span.index,
                       first.kind == FLOAT32, span.count, matrix.n_columns, shift, out, ld)
    else:
        for j in range(matrix.n_columns):
            if span.index != NULL and j + 2 < matrix.n_columns:
                fetch_runs(first + j + 2, span)
            read_column(simd, first + j, span, shift[j], out + j * ld)


cdef void multiply_matrix(const Kernels* simd, const Matrix* matrix, const Span* span,
                          const double* coef, double* out, double* work) noexcept nogil:
    """out = the span's rows times `coef`. Both buffers hold a padded column."""
    cdef const Column* column = matrix.columns
    cdef const char* starts[TOGETHER]
    cdef ptrdiff_t j = 0
    cdef int count, is_float32
    if matrix.n_columns > 1 and packs_floats(column, matrix.column_stride):
        simd.multiply_rows(start_of(column, span), column.stride, span.index,
                           column.kind == FLOAT32, span.count, matrix.n_columns, coef, out)
        return
    memset(out, 0, padded(span.count) * sizeof(double))
    while j < matrix.n_columns:
        column, count = matrix.columns + j, 0
        while (span.index == NULL and count < TOGETHER and j + count < matrix.n_columns
               and column[count].kind == column.kind
               and packs_floats(column, column[count].stride)):
            starts[count] = start_of(column + count, span)
            count += 1
        is_float32 = count > 0 and column.kind == FLOAT32
        if count == 0:
            read_column(simd, column, span, 0, work)
            starts[0], count = <const char*>work, 1
        simd.add_columns(starts, count, is_float32, span.count, coef + j, out)
        j += count
