from .simd cimport Kernels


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


cdef void* address(object array) except? NULL
cdef void* allocate(size_t n_bytes) except NULL nogil
cdef Column single_column(object array, bint stacked) except *
cdef void read_column(const Kernels* simd, const Column* column, const Span* span, double shift,
                      double* out) noexcept nogil
cdef void read_matrix(const Kernels* simd, const Matrix* matrix, const Span* span,
                      const double* shift, double* out, ptrdiff_t ld) noexcept nogil
cdef int describe(Matrix* matrix, object columns, bint stacked) except -1
cdef const char* start_of(const Column* column, const Span* span) noexcept nogil
cdef void multiply_matrix(const Kernels* simd, const Matrix* matrix, const Span* span,
                          const double* coef, double* out, double* work) noexcept nogil
