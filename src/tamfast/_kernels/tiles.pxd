from cpython.object cimport PyObject


cdef int decompose(ptrdiff_t n, double* a, PyObject* run) except -1 nogil
