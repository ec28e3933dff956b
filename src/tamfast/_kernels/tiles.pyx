"""Cholesky and its inverse at every size: a SIMD loop, LAPACK, or tiles shared among threads."""
from libc.math cimport cbrt, sqrt

from . cimport _blas
from .simd cimport kernels
from .workers cimport Task

# From this order threads pay (benchmark topic `sweep`). Below it LAPACK is slower than our loop,
# and would wake its own threads.
cdef enum:
    LARGE_ORDER = 300
    SHARES = 192
    PANEL = 48


cdef class Step(Task):
    """What one factored tile on the diagonal takes from the `n_rest` columns after it."""
    cdef double* corner
    cdef ptrdiff_t tile, n_rest, ld
    cdef bint is_solved

    cdef int run(self, ptrdiff_t slot, ptrdiff_t first, ptrdiff_t last) except -1 nogil:
        """Out of `SHARES`: equal widths of the tile's rows, then equal areas of the triangle."""
        cdef ptrdiff_t n = self.n_rest, ld = self.ld, tile = self.tile
        cdef ptrdiff_t start = n * first // SHARES, stop = n * last // SHARES
        cdef double* panel = self.corner + tile
        cdef double* rest = panel + tile * ld
        if not self.is_solved:
            _blas.trsm(True, tile, stop - start, self.corner, ld, panel + start, ld)
            return 0
        start = <ptrdiff_t>(n * sqrt(<double>first / SHARES))
        stop = <ptrdiff_t>(n * sqrt(<double>last / SHARES))
        _blas.gemm(True, False, start, stop - start, tile, -1, panel, ld, panel + start, ld, 1,
                   rest + start, ld)
        _blas.syrk(True, stop - start, tile, -1, panel + start, ld, 1, rest + start * (ld + 1), ld)
        return 0


cdef int decompose(ptrdiff_t n, double* a, PyObject* run) except -1 nogil:
    """Overwrites a with R, where R'R = a. Not zero if a is not positive definite.

    The lower triangle is spoiled.
    `run(n_items, cost, work)` shares work among threads; with NULL the GIL is never taken.
    """
    cdef ptrdiff_t tile, done = 0, ld = n
    while run != NULL and n - done >= LARGE_ORDER:
        tile = min(max((n - done) // 96 * 8, 48), 192)
        if kernels().factor(tile, a + done * (ld + 1), ld):
            return 1
        with gil:
            eliminate(<object>run, a + done * (ld + 1), tile, n - done - tile, ld)
        done += tile
    if n - done < LARGE_ORDER:
        return kernels().factor(n - done, a + done * (ld + 1), ld)
    return _blas.potrf(n - done, a + done * (ld + 1), ld) != 0


cdef void eliminate(run, double* corner, ptrdiff_t tile, ptrdiff_t n_rest, ptrdiff_t ld):
    cdef Step step = Step()
    step.corner, step.tile, step.n_rest, step.ld = corner, tile, n_rest, ld
    step.calls_blas = True
    run(SHARES, 0.03 * tile * tile * n_rest, step)
    step.is_solved = True
    run(SHARES, 0.012 * tile * n_rest * n_rest, step)


cdef void divide_columns(ptrdiff_t n, const double* r, double* b, ptrdiff_t ld, ptrdiff_t start,
                         ptrdiff_t stop) noexcept nogil:
    """A panel at a time, each without the zeros above it."""
    while start < stop:
        _blas.trsm(True, n - start, min(<ptrdiff_t>PANEL, stop - start), r + start * (n + 1), n,
                   b + start * (ld + 1), ld)
        start += PANEL


cdef class Division(Task):
    cdef const double* r
    cdef double* b
    cdef ptrdiff_t n, ld

    cdef int run(self, ptrdiff_t slot, ptrdiff_t first, ptrdiff_t last) except -1 nogil:
        """Out of `SHARES` of equal cost: a column's is the square of its height."""
        cdef ptrdiff_t n = self.n
        divide_columns(n, self.r, self.b, self.ld,
                       n - <ptrdiff_t>(n * cbrt(1 - <double>first / SHARES) + 0.5),
                       n - <ptrdiff_t>(n * cbrt(1 - <double>last / SHARES) + 0.5))
        return 0


cdef int divide_diagonal(ptrdiff_t n, const double* r, double* b, ptrdiff_t ld,
                         PyObject* run) except -1 nogil:
    """Overwrites the diagonal matrix b with R^-T b. `run` is as in `decompose`."""
    if run == NULL or n < LARGE_ORDER:
        divide_columns(n, r, b, ld, 0, n)
    else:
        with gil:
            share_division(<object>run, n, r, b, ld)
    return 0


cdef void share_division(run, ptrdiff_t n, const double* r, double* b, ptrdiff_t ld):
    cdef Division division = Division()
    division.n, division.r, division.b, division.ld, division.calls_blas = n, r, b, ld, True
    run(SHARES, 0.005 * n * n * n, division)
