from .cursor cimport Cursor, Source
from .simd cimport Block


cdef ptrdiff_t form_block_rows(const Source* source) noexcept nogil
cdef ptrdiff_t reach_of(const double* root, ptrdiff_t rank, ptrdiff_t width) noexcept nogil
cdef void dense_forms(Cursor* cursor, const double* root, ptrdiff_t rank, ptrdiff_t reach,
                      ptrdiff_t panel, double* products, double* out) noexcept nogil
cdef void sparse_forms(const Block* block, const double* root, const double* square,
                       ptrdiff_t rank, ptrdiff_t* columns, double* values,
                       double* out) noexcept nogil
