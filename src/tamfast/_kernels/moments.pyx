"""The columns' moments, from which descent takes its steps."""
from .columns cimport address
from .cursor cimport Cursor, advance, close_cursor, open_cursor, read_block, seek
from .sgd_loops cimport Loops, tf_sgd_at
from .simd cimport Block, kernels, prefetch
from .source cimport Rows


def add_moments(Rows rows, ptrdiff_t start, ptrdiff_t stop, shift, out):
    """Adds each column's sums of w z, w z^2 and (w z^2)^2 to `out`, (width, 5).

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
    cdef double* own
    cdef bint is_shifted = shift[:rows.source.n_sparse].any()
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
                        j = block.entry_column[min(e + 32, block.entry_bounds[block.n_rows] - 1)]
                        prefetch(sums + 5 * j)
                        prefetch(sums + 5 * j + 4)
                        j = block.entry_column[e]
                        z = block.entry_value[e] - (offset[j] if is_shifted else 0)
                        own = sums + 5 * j
                        own[0] += weight * z
                        own[1] += weight * z * z
                        own[2] += (weight * z * z) * (weight * z * z)
                        own[3] += weight
                        own[4] += 1
                dense = block[0]
                dense.entry_bounds, dense.n_sparse = NULL, 0
                if cursor.weights != NULL:
                    cursor.simd.weigh(&dense, cursor.weights, cursor.work)
                loops.add_powers(&dense, sums + 5 * block.n_sparse, 5)
        finally:
            close_cursor(&cursor)
