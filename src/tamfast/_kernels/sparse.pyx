"""Products with a CSR matrix, read in place: an iterative solver makes too many to copy blocks.

`pairs` is (columns, 2). A product reads its vector from the first of each pair and adds to the
second, so that a row's writes go to the cache lines that its reads have just fetched.
"""
from libc.stdint cimport int32_t, int64_t

ctypedef fused index:
    int32_t
    int64_t

ctypedef fused value:
    float
    double


def add_moments(const index[::1] indptr, const index[::1] indices, const value[::1] data,
                const double[::1] weights, ptrdiff_t start, ptrdiff_t stop, double[:, ::1] pairs):
    """Adds each column's weighted sum and sum of squares, and checks what `add_product` trusts.

    Returns whether every entry equals the matrix's first.
    """
    cdef ptrdiff_t i, e, n_columns = pairs.shape[0]
    cdef bint is_uniform = True
    cdef double weighted
    with nogil:
        for i in range(start, stop):
            for e in range(indptr[i], indptr[i + 1]):
                if <size_t>indices[e] >= <size_t>n_columns:
                    with gil:
                        raise ValueError(f"sparse X has a column index outside 0..{n_columns - 1}")
                weighted = weights[i] * data[e]
                pairs[indices[e], 0] += weighted
                pairs[indices[e], 1] += weighted * data[e]
                is_uniform &= data[e] == data[indptr[0]]
    return is_uniform


def add_product(const index[::1] indptr, const index[::1] indices, const value[::1] data,
                const double[::1] weights, const double[::1] targets, double level,
                bint is_uniform, ptrdiff_t start, ptrdiff_t stop, double[:, ::1] pairs):
    """Adds X'Wr for r = Xv + level - targets, which may be None. Returns 1'Wr and r'Wr.

    If the entries are uniform, as one-hot ones are, every row reads the first few from the cache.
    """
    cdef ptrdiff_t i, e, end
    cdef double even, odd, residual, weighted, total = 0, squares = 0
    cdef bint has_targets = targets is not None
    cdef const index* columns = &indices[0] if len(indices) else NULL
    cdef const value* entries = &data[0] if len(data) else NULL
    cdef const index* column
    cdef const value* entry
    cdef const double* vector = &pairs[0, 0]
    cdef double* out = &pairs[0, 1]
    with nogil:
        for i in range(start, stop):
            column, end = columns + indptr[i], indptr[i + 1] - indptr[i]
            entry = entries + indptr[0 if is_uniform else i]
            even, odd = level, -targets[i] if has_targets else 0
            e = 0
            while e + 1 < end:
                even += entry[e] * vector[2 * <ptrdiff_t>column[e]]
                odd += entry[e + 1] * vector[2 * <ptrdiff_t>column[e + 1]]
                e += 2
            if e < end:
                even += entry[e] * vector[2 * <ptrdiff_t>column[e]]
            residual = even + odd
            weighted = weights[i] * residual
            total += weighted
            squares += weighted * residual
            for e in range(end):
                out[2 * <ptrdiff_t>column[e]] += weighted * entry[e]
    return total, squares
