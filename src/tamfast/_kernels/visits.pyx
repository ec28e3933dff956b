"""What descent needs before it steps: an order to visit the rows in, and the columns' moments."""
from libc.stdint cimport uint64_t
from libc.stdlib cimport free

from .columns cimport address, allocate
from .cursor cimport Cursor, advance, close_cursor, open_cursor, read_block, seek
from .sgd cimport Loops, tf_sgd_at
from .simd cimport Block, kernels
from .source cimport Rows

cdef enum:
    # Many rows are shuffled in runs that fill a cache line of a column, and WINDOW runs are
    # dealt out together so that neighbours are met far apart.
    RUN_ROWS = 8
    WINDOW = 32
    MANY_ROWS = 16384


cdef inline uint64_t draw(uint64_t* state) noexcept nogil:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = (state[0] ^ (state[0] >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


def shuffle(order, uint64_t seed, uint64_t n_rows_seen):
    """Fills `order` with a permutation that depends only on its length and the two numbers."""
    cdef ptrdiff_t* out = <ptrdiff_t*>address(order)
    cdef ptrdiff_t i, j, k, row, window, n = len(order)
    cdef ptrdiff_t run = RUN_ROWS if n >= MANY_ROWS else 1, n_runs = (n + run - 1) // run
    cdef ptrdiff_t* starts = <ptrdiff_t*>allocate(n_runs * sizeof(ptrdiff_t))
    cdef uint64_t state = draw(&seed) ^ draw(&n_rows_seen) >> 1
    with nogil:
        for i in range(n_runs):
            j = draw(&state) % <uint64_t>(i + 1)
            starts[i] = starts[j] if j < i else 0
            starts[j] = i * run
        for window in range((n_runs + WINDOW - 1) // WINDOW):
            for k in range(run):
                for i in range(window * WINDOW, min((window + 1) * WINDOW, n_runs)):
                    row = starts[i] + ((i + k) & (run - 1))
                    if row < n:
                        out[0] = row
                        out += 1
    free(starts)


def add_moments(Rows rows, ptrdiff_t start, ptrdiff_t stop, shift, out):
    """Adds each column's sums of w z, w z^2 and (w z^2)^2 to the rows of `out`, (5, width).

    For a sparse column those cover the stored entries, whose weight and count go to the last two.
    """
    cdef Cursor cursor
    cdef Block* block = &cursor.block
    cdef Block dense
    cdef const double* offset = <double*>address(shift)
    cdef double* sums = <double*>address(out)
    cdef const Loops* loops = tf_sgd_at(kernels().level)
    cdef ptrdiff_t i, j, e, width = rows.source.width
    cdef double z, weight
    with nogil:
        try:
            open_cursor(&cursor, &rows.source, min(128, 32768 // (width - rows.source.n_sparse)))
            seek(&cursor, start, stop)
            while advance(&cursor):
                read_block(&cursor, offset)
                for i in range(block.n_rows if block.entry_bounds != NULL else 0):
                    weight = cursor.weights[i] if cursor.weights != NULL else 1
                    if weight == 0:
                        continue
                    for e in range(block.entry_bounds[i], block.entry_bounds[i + 1]):
                        j = block.entry_column[e]
                        z = block.entry_value[e] - offset[j]
                        sums[j] += weight * z
                        sums[width + j] += weight * z * z
                        sums[2 * width + j] += (weight * z * z) * (weight * z * z)
                        sums[3 * width + j] += weight
                        sums[4 * width + j] += 1
                dense = block[0]
                dense.entry_bounds, dense.n_sparse = NULL, 0
                if cursor.weights != NULL:
                    cursor.simd.weigh(&dense, cursor.weights, cursor.work)
                cursor.simd.correlate(&dense, dense.dense + (dense.n_dense - 1) * dense.ld,
                                      sums + block.n_sparse)
                loops.add_powers(&dense, sums + width + block.n_sparse,
                                 sums + 2 * width + block.n_sparse)
        finally:
            close_cursor(&cursor)
