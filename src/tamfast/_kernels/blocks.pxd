from .cursor cimport Cursor, Source


cdef ptrdiff_t gram_block_rows(const Source* source) noexcept nogil
cdef int estimate_shift(Cursor* cursor, ptrdiff_t problem, double* shift) except -1 nogil
cdef ptrdiff_t read_weighted(Cursor* cursor, const double* shift) except -1 nogil
cdef ptrdiff_t add_block(Cursor* cursor, const double* shift, double* cross) except -1 nogil
cdef ptrdiff_t sum_problem(Cursor* cursor, ptrdiff_t problem, const double* shift,
                           double* cross) except -1 nogil
cdef void mirror(double* cross, ptrdiff_t n) noexcept nogil
cdef int add_exact_product(Cursor* cursor, const double* vectors, ptrdiff_t n_vectors,
                           double* sums) except -1 nogil
cdef void round_exact_product(const double* sums, ptrdiff_t n_parts, ptrdiff_t part_stride,
                              const double* shift, ptrdiff_t width, double* out) noexcept nogil


cdef inline double sum_error(double a, double b) noexcept nogil:
    cdef double total = a + b, part = total - a
    return (a - (total - part)) + (b - part)
