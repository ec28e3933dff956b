"""Totals and quantiles of one value for each row, problem by problem. Zero weight hides a row."""
import numpy as np

from libc.math cimport INFINITY, fabs, isnan
from libc.stdlib cimport free

from .columns cimport address, allocate
from .cursor cimport Cursor, advance, close_cursor, open_cursor, read_block, seek
from .source cimport Rows


def totals(Rows rows):
    """Of the first column: the counts, weights and weighted sums (3, problems), and its range."""
    cdef ptrdiff_t i, n = rows.source.n_problems, n_positions = rows.n_positions, count
    out = np.zeros((3, n))
    cdef double* result = <double*>address(out)
    cdef double value, weight, weights, values, least = INFINITY, greatest = -INFINITY
    cdef Cursor cursor
    with nogil:
        try:
            open_cursor(&cursor, &rows.source, 256)
            seek(&cursor, 0, n_positions)
            while advance(&cursor):
                read_block(&cursor, NULL)
                count, weights, values = 0, 0, 0
                for i in range(cursor.block.n_rows):
                    weight = 1 if cursor.weights == NULL else cursor.weights[i]
                    if weight != 0:
                        value = cursor.block.dense[i]
                        count, weights = count + 1, weights + weight
                        values += weight * value
                        least, greatest = min(least, value), max(greatest, value)
                result[cursor.span.problem] += count
                result[cursor.span.problem + n] += weights
                result[cursor.span.problem + 2 * n] += values
        finally:
            close_cursor(&cursor)
    return out, least, greatest


cdef inline double select(double* values, double* weights, ptrdiff_t n,
                          double target) noexcept nogil:
    """The value at the cumulative weight `target`. Quickselect without branches; overwrites."""
    cdef ptrdiff_t i, kept
    cdef double a, b, c, pivot, value, below, through
    cdef double passed = 0, following = INFINITY
    cdef double low = target * (1 - 1e-12), high = target * (1 + 1e-12)
    cdef bint goes_down
    while True:
        # Irregular places, which no common order of the rows makes extreme.
        a, b, c = values[n * 19 // 89], values[n * 47 // 97], values[n * 67 // 83]
        pivot = max(min(a, b), min(max(a, b), c))
        below = through = 0
        if weights == NULL:
            kept = 0
            for i in range(n):
                kept += values[i] < pivot
            below, kept = kept, 0
            for i in range(n):
                kept += values[i] <= pivot
            through = kept
        else:
            for i in range(n):
                below += weights[i] * (values[i] < pivot)
                through += weights[i] * (values[i] <= pivot)
        goes_down, kept = passed + below > low, 0
        if not goes_down and passed + through > high:
            return pivot
        for i in range(n):
            value = values[kept] = values[i]
            if weights != NULL:
                weights[kept] = weights[i]
            kept += value < pivot if goes_down else value > pivot
        n = kept
        if goes_down:
            following = pivot
            continue
        passed += through
        if passed > low or n == 0:
            for i in range(n):
                following = min(following, values[i])
            return pivot if following == INFINITY else (pivot + following) / 2


def quantiles(const double[::1] values, weights, const ptrdiff_t[::1] bounds,
              const double[::1] shares, which, bint of_sizes, double[::1] out, ptrdiff_t first,
              ptrdiff_t last):
    """Of `values`, or their sizes, skipping NaN; zero of none. All arrays are by position.

    As `np.median` does, it takes the middle where two values split the weight.
    """
    cdef const double* weight = <double*>address(weights)
    cdef const char* wanted = <char*>address(which)
    cdef ptrdiff_t p, i, n, most = 0
    cdef double total
    for p in range(first, last):
        most = max(most, bounds[p + 1] - bounds[p])
    cdef double* own = <double*>allocate(sizeof(double) * most * (1 + (weight != NULL)))
    with nogil:
        for p in range(first, last):
            if wanted != NULL and not wanted[p]:
                continue
            n, total = 0, 0
            for i in range(bounds[p], bounds[p + 1]):
                if not isnan(values[i]) and (weight == NULL or weight[i] > 0):
                    own[n] = fabs(values[i]) if of_sizes else values[i]
                    if weight != NULL:
                        own[most + n] = weight[i]
                        total += weight[i]
                    n += 1
            if n == 0:
                out[p] = 0
            elif weight == NULL:
                out[p] = select(own, NULL, n, shares[p] * n)
            else:
                out[p] = select(own, own + most, n, shares[p] * total)
    free(own)
