cdef extern from "basis.h" nogil:
    ctypedef struct PieceTable "tf_pieces":
        const double* table
        ptrdiff_t n_pieces, n_powers, width
        int last_column
        double origin, per_unit, lowest, highest
        int wraps

    ctypedef struct Profile "tf_radial":
        int profile
        const double* polynomial
        ptrdiff_t n_powers, n_inputs

    ctypedef struct Cuts "tf_cuts":
        const double* thresholds
        const int* inputs
        const int* steps
        ptrdiff_t count

    ctypedef struct Loops "tf_basis":
        double (*normalize)(double*, ptrdiff_t, double) noexcept nogil
        int (*widen)(double*, ptrdiff_t, double*) noexcept nogil
        void (*pieces)(const PieceTable*, double*, ptrdiff_t, int, double*, int*) noexcept nogil
        void (*harmonics)(const double*, ptrdiff_t, double, ptrdiff_t, double*,
                          ptrdiff_t) noexcept nogil
        void (*radial)(const Profile*, const double*, ptrdiff_t, ptrdiff_t, const double*, double,
                       double, double*) noexcept nogil
        void (*activate)(int, double*, ptrdiff_t, double, double) noexcept nogil
        void (*leaves)(const Cuts*, const double*, ptrdiff_t, ptrdiff_t, int, int*) noexcept nogil

    const Loops* loops_at "tf_basis_at"(int level)


cdef enum Form:
    DENSE  # values[column][ld]
    BANDED  # values[row][width], in the columns from columns[row] on
    SCATTERED  # values[entry][ld] and columns[entry][ld], ascending in each row


cdef struct Job:
    const Loops* loops
    ptrdiff_t n_rows, ld
    double* u  # [input][ld], all finite. A basis may overwrite it.
    double* values
    int* columns
    int offset  # Added to every column.


cdef class Basis:
    cdef readonly ptrdiff_t n_inputs, n_columns, width
    cdef Form form
    cdef double cost  # Of a row, in the units of `data.threads.Split`.
    cdef int extrapolation
    cdef int evaluate(self, const Job* job) except -1 nogil
    cdef int extrapolate(self, const Job* job, double* scratch) except -1 nogil


cdef class Callback(Basis):
    cdef object function
