"""A dense Gram from float32 products: twice as quick, and good enough to precondition."""
from libc.stdlib cimport free
from libc.string cimport memset

from .blocks cimport read_weighted
from .columns cimport address, allocate
from .cursor cimport Cursor, advance, close_cursor, open_cursor, seek
from .simd cimport PAD, Block, kernels
from .source cimport Rows

# Rows are rounded a few at a time, while in cache, and multiplied many at a time.
cdef enum:
    READ_ROWS = 32
    BLOCK_ROWS = 1024


def is_available():
    return kernels().syrk_singles != NULL


def accumulate(Rows rows, ptrdiff_t start, ptrdiff_t stop, shift, cross):
    """Adds about seven digits of Z'WZ, for one dense problem, to the upper triangle of `cross`."""
    cdef const double* offset = <double*>address(shift)
    cdef double* sums = <double*>address(cross)
    cdef ptrdiff_t j, filled = 0, width = rows.source.width, ld = BLOCK_ROWS + 2 * PAD
    cdef void* memory = allocate(width * ld * sizeof(float) + 64)
    cdef float* singles = <float*>((<size_t>memory + 63) // 64 * 64)
    cdef Cursor cursor
    cdef Block pairs
    pairs.dense, pairs.ld, pairs.n_dense = <double*>singles, ld // 2, width
    with nogil:
        try:
            open_cursor(&cursor, &rows.source, READ_ROWS)
            seek(&cursor, start, stop)
            while cursor.simd.syrk_singles != NULL and advance(&cursor):
                read_weighted(&cursor, offset)
                cursor.simd.round_to_singles(&cursor.block, singles + filled, ld)
                filled += cursor.block.n_padded
                if filled + READ_ROWS <= BLOCK_ROWS and cursor.position < stop:
                    continue
                for j in range(width if filled % (2 * PAD) else 0):
                    memset(singles + j * ld + filled, 0, PAD * sizeof(float))
                pairs.n_padded, filled = (filled + PAD) // (2 * PAD) * PAD, 0
                cursor.simd.syrk_singles(&pairs, sums, width, &cursor.next)
        finally:
            close_cursor(&cursor)
            free(memory)
