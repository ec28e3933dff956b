cdef extern from "simd.h" nogil:
    enum:
        PAD "TF_PAD"
        RUN "TF_RUN"
        TOGETHER "TF_TOGETHER"

    ctypedef struct Block "tf_block":
        ptrdiff_t n_rows, n_padded, ld, n_sparse, n_dense, n_runs
        double* dense
        ptrdiff_t* entry_bounds
        int* entry_column
        double* entry_value
        int* run_column
        double* run_value

    ctypedef struct Lookahead "tf_lookahead":
        const char** starts
        ptrdiff_t count, bytes

    ctypedef struct Kernels "tf_kernels":
        const char* name
        int level
        ptrdiff_t syrk_width
        void (*transpose)(const char*, ptrdiff_t, const ptrdiff_t*, int, ptrdiff_t, ptrdiff_t,
                          const double*, double*, ptrdiff_t) noexcept nogil
        void (*copy)(const char*, int, ptrdiff_t, double, double*) noexcept nogil
        void (*multiply_rows)(const char*, ptrdiff_t, const ptrdiff_t*, int, ptrdiff_t, ptrdiff_t,
                              const double*, double*) noexcept nogil
        void (*add_columns)(const char**, int, int, ptrdiff_t, const double*,
                            double*) noexcept nogil
        int (*add_finite)(const double*, ptrdiff_t, double, double*) noexcept nogil
        ptrdiff_t (*weigh)(Block*, const double*, double*) noexcept nogil
        void (*syrk)(const Block*, double*, ptrdiff_t, const Lookahead*) noexcept nogil
        void (*round_to_singles)(const Block*, float*, ptrdiff_t) noexcept nogil
        void (*syrk_singles)(const Block*, double*, ptrdiff_t, const Lookahead*) noexcept nogil
        void (*scatter)(const Block*, const double*, ptrdiff_t, double*, ptrdiff_t) noexcept nogil
        int (*factor)(ptrdiff_t, double*, ptrdiff_t) noexcept nogil
        void (*multiply)(const Block*, const double*, double*) noexcept nogil
        void (*correlate)(const Block*, const double*, double*) noexcept nogil
        double (*dot)(ptrdiff_t, const double*, const double*) noexcept nogil
        void (*multiply_exactly)(const Block*, const double*, double*, double*) noexcept nogil
        void (*correlate_exactly)(const Block*, const double*, const double*, double*,
                                  double*) noexcept nogil

    void prefetch "PREFETCH"(const void*)
    const Kernels* tf_supported(int rank)


cdef const Kernels* kernels() noexcept nogil


cdef inline ptrdiff_t padded(ptrdiff_t n) noexcept nogil:
    return (n + PAD - 1) // PAD * PAD
