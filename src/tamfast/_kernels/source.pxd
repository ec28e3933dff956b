from .columns cimport Matrix
from .cursor cimport Cursor, Source


cdef class Rows:
    cdef Source source
    cdef list owners
    cdef double n_stored  # Values of the sparse columns in a row, on average.
    cdef int hold(self, Matrix* matrix, object columns, bint stacked) except -1
    cdef int attach(self, object targets, object weights, object groups, bint stacked) except -1


cdef int fill_dense(Cursor* cursor, const double* shift) except -1 nogil
cdef int fill_sparse(Cursor* cursor, const double* shift) except -1 nogil
