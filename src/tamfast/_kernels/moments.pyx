"""The columns' moments, from which descent takes its steps."""
import numpy as np

from .columns cimport address
from .cursor cimport Cursor, read_block
from .passes cimport Pass
from .sgd_loops cimport tf_sgd_at
from .simd cimport Block, prefetch
from .source cimport Rows

cdef enum:
    COLUMNS_IN_CACHE = 30_000


cdef class Powers(Pass):
    """Each thread's sums of w z, w z^2 and (w z^2)^2, for each column z less its shift.

    For a sparse column those cover the stored entries. If any is shifted, the entries' weight and
    count follow, since its zeros then add to the sums too.
    """
    cdef const double* shift
    cdef double* parts
    cdef ptrdiff_t n_threads, n_sums

    def __init__(self, Rows rows, shift, ptrdiff_t n_threads):
        self.n_threads, self.n_sums = n_threads, 5 if shift[:rows.source.n_sparse].any() else 3
        parts = np.zeros((n_threads, rows.source.width, self.n_sums))
        self.prepare(rows, (shift, parts), False)
        self.block_rows = min(self.block_rows, 128)
        self.shift, self.parts = <double*>address(shift), <double*>address(parts)

    cdef int visit(self, Cursor* cursor, ptrdiff_t slot) except -1 nogil:
        cdef Block* block = &cursor.block
        cdef Block dense
        cdef ptrdiff_t i, j, e, last, ld = self.n_sums
        cdef double* sums = self.parts + slot * ld * self.width
        cdef bint is_shifted = ld == 5, is_wide = self.width > COLUMNS_IN_CACHE
        cdef double z, weight
        cdef double* own
        read_block(cursor, self.shift)
        for i in range(block.n_rows if block.entry_bounds != NULL else 0):
            weight = cursor.weights[i] if cursor.weights != NULL else 1
            last = block.entry_bounds[block.n_rows] - 1
            if weight == 0:
                continue
            for e in range(block.entry_bounds[i], block.entry_bounds[i + 1]):
                if is_wide:
                    own = sums + ld * block.entry_column[min(e + 32, last)]
                    prefetch(own)
                    prefetch(own + ld - 1)
                j, z = block.entry_column[e], block.entry_value[e]
                own = sums + ld * j
                if is_shifted:
                    z -= self.shift[j]
                    own[3] += weight
                    own[4] += 1
                own[0] += weight * z
                own[1] += weight * z * z
                own[2] += (weight * z * z) * (weight * z * z)
        dense = block[0]
        dense.entry_bounds, dense.n_sparse = NULL, 0
        if cursor.weights != NULL:
            cursor.simd.weigh(&dense, cursor.weights, cursor.work)
        tf_sgd_at(cursor.simd.level).add_powers(&dense, sums + ld * block.n_sparse, ld)
        return 0

    cdef inline double total(self, ptrdiff_t column, ptrdiff_t k) noexcept:
        cdef double found = 0
        cdef ptrdiff_t slot
        for slot in range(self.n_threads):
            found += self.parts[(slot * self.width + column) * self.n_sums + k]
        return found

    def finish(self, double count, double[:, ::1] out):
        """Writes the means, variances and `Moments.fourth` of `count` rows. Returns the weight."""
        cdef double weight = self.total(self.width - 1, 0), zeros, shift, offset, variance
        cdef ptrdiff_t j
        for j in range(self.width):
            zeros = shift = 0
            if j >= self.rows.source.n_sparse or self.n_sums == 5:
                shift = self.shift[j]
                if j < self.rows.source.n_sparse and self.total(j, 4) < count:
                    zeros = weight - self.total(j, 3)
            offset = (self.total(j, 0) - zeros * shift) / weight
            variance = (self.total(j, 1) + zeros * shift * shift) / weight - offset * offset
            out[0, j] = shift + offset
            # What varies by no more than its own rounding is constant.
            out[1, j] = 0 if variance <= (2e-16 * out[0, j]) ** 2 else variance
            out[2, j] = self.total(j, 2) / weight * (count / weight)
        return weight
