"""What a first look at the rows finds: each group's ranges, and the weight of each level."""
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t

from .basis cimport Loops, loops_at
from .columns cimport address
from .cursor cimport Cursor, advance, close_cursor, open_cursor, read_block, seek
from .source cimport Rows


def widen_ranges(Rows rows, ptrdiff_t start, ptrdiff_t stop, group_codes, ranges):
    """Widens `ranges`, (columns, groups, 2), to hold the rows with weight. `rows` has no groups.

    Returns whether those rows' values are all finite.
    """
    cdef const int32_t* codes = <int32_t*>address(group_codes)
    cdef double* first = <double*>address(ranges)
    cdef ptrdiff_t i, j, group, n_groups = ranges.shape[1]
    cdef Cursor cursor
    cdef const Loops* loops
    cdef double* x
    cdef double* own
    cdef bint finite = True, every_row
    with nogil:
        try:
            open_cursor(&cursor, &rows.source, 256)
            loops = loops_at(cursor.simd.level)
            seek(&cursor, start, stop)
            while advance(&cursor):
                read_block(&cursor, NULL)
                every_row = True
                for i in range(cursor.span.count if cursor.weights != NULL else 0):
                    every_row &= cursor.weights[i] != 0
                for j in range(rows.source.n_columns):
                    x = cursor.block.dense + j * cursor.block.ld
                    if every_row and codes == NULL:
                        finite &= loops.widen(x, cursor.span.count, first + 2 * j * n_groups)
                        continue
                    for i in range(cursor.span.count):
                        group = codes[cursor.span.first + i] if codes != NULL else 0
                        own = first + 2 * (j * n_groups + group)
                        if not (own[0] <= x[i] <= own[1]) and (every_row or cursor.weights[i]):
                            own[0], own[1] = min(own[0], x[i]), max(own[1], x[i])
                            finite &= fabs(x[i]) < INFINITY
        finally:
            close_cursor(&cursor)
    return finite


def tally(const int32_t[::1] codes, group_codes, weights, double[:, ::1] totals):
    """Adds each row's weight (float64, or None for 1) to totals[its group, its code]."""
    cdef const int32_t* groups = <int32_t*>address(group_codes)
    cdef const double* w = <double*>address(weights)
    cdef ptrdiff_t i
    with nogil:
        for i in range(codes.shape[0]):
            totals[groups[i] if groups != NULL else 0, codes[i]] += w[i] if w != NULL else 1
