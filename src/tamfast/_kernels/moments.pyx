"""The columns' moments, from which descent takes its steps."""
from .columns cimport address
from .cursor cimport Cursor, read_block
from .passes cimport Pass
from .sgd_loops cimport tf_sgd_at
from .simd cimport Block, prefetch
from .source cimport Rows


cdef class Powers(Pass):
    """Adds each column's sums of w z, w z^2 and (w z^2)^2 to `parts`, (threads, width, 5).

    For a sparse column those cover the stored entries, whose weight and count go to the last two.
    """
    cdef const double* shift
    cdef double* parts
    cdef bint is_shifted  # Whether any sparse column is.

    def __init__(self, Rows rows, shift, parts):
        self.prepare(rows, (shift, parts), False)
        self.block_rows = min(self.block_rows, 128)
        self.shift, self.parts = <double*>address(shift), <double*>address(parts)
        self.is_shifted = shift[:rows.source.n_sparse].any()

    cdef int visit(self, Cursor* cursor, ptrdiff_t slot) except -1 nogil:
        cdef Block* block = &cursor.block
        cdef Block dense
        cdef double* sums = self.parts + slot * 5 * self.width
        cdef ptrdiff_t i, j, e
        cdef double z, weight
        cdef double* own
        read_block(cursor, self.shift)
        for i in range(block.n_rows if block.entry_bounds != NULL else 0):
            weight = cursor.weights[i] if cursor.weights != NULL else 1
            if weight == 0:
                continue
            for e in range(block.entry_bounds[i], block.entry_bounds[i + 1]):
                j = block.entry_column[min(e + 32, block.entry_bounds[block.n_rows] - 1)]
                prefetch(sums + 5 * j)
                prefetch(sums + 5 * j + 4)
                j = block.entry_column[e]
                z = block.entry_value[e] - (self.shift[j] if self.is_shifted else 0)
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
        tf_sgd_at(cursor.simd.level).add_powers(&dense, sums + 5 * block.n_sparse, 5)
        return 0
