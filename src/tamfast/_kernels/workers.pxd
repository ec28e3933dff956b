cdef class Task:
    cdef readonly bint calls_blas
    cdef int run(self, ptrdiff_t slot, ptrdiff_t start, ptrdiff_t stop) except -1 nogil
