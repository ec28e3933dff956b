# The one door to BLAS and LAPACK. Arguments are by value and matrices row-major.
# A symmetric or triangular matrix is its upper triangle, which BLAS sees as a lower one.
from scipy.linalg cimport cython_blas as blas
from scipy.linalg cimport cython_lapack as lapack


cdef inline char* transposed(bint flag) noexcept nogil:
    return <char*>"T" if flag else <char*>"N"


cdef inline void gemm(bint flip_a, bint flip_b, int m, int n, int k, double alpha,
                      const double* a, int lda, const double* b, int ldb,
                      double beta, double* c, int ldc) noexcept nogil:
    """c (m x n) = alpha a b + beta c, with a or b transposed if flipped."""
    blas.dgemm(transposed(flip_b), transposed(flip_a), &n, &m, &k, &alpha,
               <double*>b, &ldb, <double*>a, &lda, &beta, c, &ldc)


cdef inline void syrk(bint flip, int n, int k, double alpha, const double* a, int lda,
                      double beta, double* c, int ldc) noexcept nogil:
    """c (n x n) = alpha a a' + beta c, or a'a if flipped."""
    blas.dsyrk("L", transposed(not flip), &n, &k, &alpha, <double*>a, &lda, &beta, c, &ldc)


cdef inline int potrf(int n, double* a, int lda) noexcept nogil:
    """Overwrites a with R, where R'R = a. Not zero if a is not positive definite."""
    cdef int info
    lapack.dpotrf("L", &n, a, &lda, &info)
    return info


cdef inline void potrs(int n, const double* r, int ldr, int n_rhs, double* b,
                       int ldb) noexcept nogil:
    """Solves R'R x = b for each row of b."""
    cdef int info, one = 1
    if n_rhs == 1:  # LAPACK would copy R into panels, as for many.
        blas.dtrsv("L", "N", "N", &n, <double*>r, &ldr, b, &one)
        blas.dtrsv("L", "T", "N", &n, <double*>r, &ldr, b, &one)
        return
    lapack.dpotrs("L", &n, &n_rhs, <double*>r, &ldr, b, &ldb, &info)


cdef inline double pocon(int n, const double* r, int ldr, double norm,
                         double* work) noexcept nogil:
    """The reciprocal condition number of R'R, whose 1-norm is `norm`. `work` holds 4n."""
    cdef int info
    cdef double reciprocal
    lapack.dpocon("L", &n, <double*>r, &ldr, &norm, &reciprocal, work, <int*>(work + 3 * n), &info)
    return reciprocal


cdef inline void tpqrt(int n_rows, int n, int panel, double* r_transposed, double* columns, int ld,
                       double* work) noexcept nogil:
    """Folds rows, held column by column, into a QR factor. `work` holds 2 panel n."""
    cdef int info, zero = 0
    lapack.dtpqrt(&n_rows, &n, &zero, &panel, r_transposed, &n, columns, &ld,
                  work, &panel, work + panel * n, &info)


cdef inline void potri(int n, double* r, int ldr) noexcept nogil:
    """Overwrites R with the upper triangle of (R'R)^-1."""
    cdef int info
    lapack.dpotri("L", &n, r, &ldr, &info)


cdef inline int pstrf(int n, double* a, int lda, double tolerance, int* pivots,
                      double* work) noexcept nogil:
    """As `potrf` with pivots, numbered from 1. Returns the rank. `work` holds 2n."""
    cdef int info, rank
    lapack.dpstrf("L", &n, a, &lda, pivots, &rank, &tolerance, work, &info)
    return rank


cdef inline void trsm(bint flip, int n, int n_columns, const double* r, int ldr, double* b,
                      int ldb) noexcept nogil:
    """b (n x n_columns) = R^-1 b, or R^-T b if flipped."""
    cdef double one = 1
    blas.dtrsm("R", "L", transposed(flip), "N", &n_columns, &n, &one, <double*>r, &ldr, b, &ldb)


cdef inline void syev(int n, double* a, double* values, double* work) noexcept nogil:
    """Overwrites a with its eigenvectors, one in each row. `work` holds 3n."""
    cdef int info, size = 3 * n
    lapack.dsyev("V", "L", &n, a, &n, values, work, &size, &info)
