"""The columns' moments, from which descent takes its steps."""
from .columns cimport address
from .cursor cimport Cursor, advance, close_cursor, open_cursor, read_block, seek
from .sgd_loops cimport Loops, tf_sgd_at
from .simd cimport Block, kernels
from .source cimport Rows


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
