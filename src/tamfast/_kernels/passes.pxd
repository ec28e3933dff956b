from .cursor cimport Cursor
from .source cimport Rows
from .workers cimport Task


cdef class Pass(Task):
    cdef Rows rows
    cdef ptrdiff_t width, block_rows
    cdef object owners
    cdef void prepare(self, Rows rows, object owners, bint multiplies_columns) noexcept
    cdef int visit(self, Cursor* cursor, ptrdiff_t slot) except -1 nogil
