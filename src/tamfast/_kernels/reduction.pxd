cdef struct Plan:
    # Coordinates are combinations of a Gram's columns in which every penalty is diagonal.
    # The last coordinate is the target. A block is (first column, first coordinate, columns,
    # coordinates, start in `tables` or -1 for the identity).
    ptrdiff_t width, n_coordinates, n_blocks
    const ptrdiff_t* blocks
    const double* tables
    # The unpenalized coordinates term by term, the penalized ones, then the target.
    const ptrdiff_t* order
    const ptrdiff_t* stages  # Where each term's unpenalized coordinates begin and end in `order`.
    ptrdiff_t n_stages, n_free, n_penalized
    # The levels of a large factor, which share no row, so that their products are diagonal. They
    # are the whole of the stage `apart_stage`, or if that is -1 the first penalized coordinates.
    ptrdiff_t first_apart, n_apart, apart_stage
    # An unpenalized direction is dropped if earlier ones leave only this share of its square.
    double rank_cut


cdef struct Reduced:
    # Over the kept unpenalized coordinates, the penalized ones and the target, each scaled to unit
    # size: the first rows of the Cholesky factor, then what those leave of the others' products.
    double* matrix
    double* scale
    ptrdiff_t* coordinates
    ptrdiff_t n_kept, size
    ptrdiff_t n_diagonal  # The factor is diagonal on this many of the first coordinates.
    # The factor goes on over this many penalized coordinates. Only `solvers.factored` gives any.
    ptrdiff_t n_faint


cdef size_t reduced_size(const Plan* plan) noexcept nogil
cdef size_t work_size(const Plan* plan) noexcept nogil
cdef void reduce_gram(const Plan* plan, const double* cross, const double* shift, double* memory,
                      Reduced* reduced, double* work) noexcept nogil
cdef void expand(const Plan* plan, const Reduced* reduced, const double* penalized, double* theta,
                 double* work) noexcept nogil
