from cpython.object cimport PyObject


cdef int decompose(ptrdiff_t n, double* a, PyObject* run) except -1 nogil
cdef int divide_diagonal(ptrdiff_t n, const double* r, double* b, ptrdiff_t ld,
                         PyObject* run) except -1 nogil
