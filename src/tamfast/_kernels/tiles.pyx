"""Cholesky at every size: a plain loop, LAPACK, or tiles shared among our own threads."""
from libc.math cimport sqrt

from . cimport _blas

# LAPACK's set-up outweighs its arithmetic up to the first order, and threads pay from the second
# (benchmark topics `arrays` and `sweep`).
cdef enum:
    SMALL_ORDER = 40
    LARGE_ORDER = 700
    TILE = 192


cdef class Step:
    """What one factored tile on the diagonal takes from the `n_rest` columns after it."""
    cdef double* corner
    cdef ptrdiff_t n_rest, ld

    def solve(self, slot, ptrdiff_t first, ptrdiff_t last):
        cdef ptrdiff_t start = first * TILE, stop = min(last * TILE, self.n_rest)
        with nogil:
            _blas.trsm(True, TILE, stop - start, self.corner, self.ld, self.corner + TILE + start,
                       self.ld)

    def update(self, slot, ptrdiff_t first, ptrdiff_t last):
        """Shares of the triangle with equal areas, out of `TILE` in all."""
        cdef ptrdiff_t n = self.n_rest, ld = self.ld
        cdef ptrdiff_t start = <ptrdiff_t>(n * sqrt(<double>first / TILE))
        cdef ptrdiff_t stop = <ptrdiff_t>(n * sqrt(<double>last / TILE))
        cdef double* panel = self.corner + TILE
        cdef double* rest = panel + TILE * ld
        with nogil:
            _blas.gemm(True, False, start, stop - start, TILE, -1, panel, ld, panel + start, ld, 1,
                       rest + start, ld)
            _blas.syrk(True, stop - start, TILE, -1, panel + start, ld, 1, rest + start * (ld + 1),
                       ld)


cdef int decompose(ptrdiff_t n, double* a, PyObject* run) except -1 nogil:
    """Overwrites a with R, where R'R = a. Not zero if a is not positive definite.

    `run(n_items, cost, work)` shares work among threads; with NULL the GIL is never taken.
    """
    cdef ptrdiff_t i, j, k, done = 0, ld = n
    cdef double pivot, multiple
    if n <= SMALL_ORDER:
        for k in range(n):
            if not a[k * ld + k] > 0:
                return 1
            pivot = 1 / a[k * ld + k]
            for i in range(k + 1, n):
                multiple = a[k * ld + i] * pivot
                for j in range(i, n):
                    a[i * ld + j] -= multiple * a[k * ld + j]
            pivot = sqrt(pivot)
            for j in range(k, n):
                a[k * ld + j] *= pivot
        return 0
    while run != NULL and n - done >= LARGE_ORDER:
        if _blas.potrf(TILE, a + done * (ld + 1), ld):
            return 1
        with gil:
            eliminate(<object>run, a + done * (ld + 1), n - done - TILE, ld)
        done += TILE
    return _blas.potrf(n - done, a + done * (ld + 1), ld) != 0


cdef void eliminate(run, double* corner, ptrdiff_t n_rest, ptrdiff_t ld):
    cdef Step step = Step()
    step.corner, step.n_rest, step.ld = corner, n_rest, ld
    run((n_rest + TILE - 1) // TILE, 0.015 * TILE * TILE * n_rest, step.solve)
    run(TILE, 0.01 * TILE * n_rest * n_rest, step.update)
