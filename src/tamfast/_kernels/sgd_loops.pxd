from .simd cimport Block


cdef extern from "sgd.h" nogil:
    ctypedef struct Iterate "tf_iterate":
        ptrdiff_t n
        double* centre
        double* gain
        double* coef
        double* withheld
        double* sum
        double* direction

    ctypedef struct Measures "tf_measures":
        double product, squared_norm

    ctypedef struct Loops "tf_sgd":
        Measures (*measure)(const Iterate*, const double*, const char*, int, const double*,
                            const char*) noexcept nogil
        void (*add)(const Iterate*, double, double*) noexcept nogil
        void (*update)(const Iterate*, double, const double*, double, double,
                       double) noexcept nogil
        void (*add_powers)(const Block*, double*, ptrdiff_t) noexcept nogil

    const Loops* tf_sgd_at(int level)
