"""From an additive model's Gram to a regular system on its penalized coordinates, and back."""
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from . cimport _blas

# An unpenalized direction is dropped if this share of its square is all that earlier ones leave.
cdef double RANK_CUT = 1e-12


cdef size_t reduced_size(const Plan* plan) noexcept nogil:
    return plan.n_coordinates * (plan.n_coordinates + 2)


cdef size_t work_size(const Plan* plan) noexcept nogil:
    return (2 * plan.width + 8) * plan.width


cdef void transform(const Plan* plan, const double* cross, const double* shift, double* out,
                    double* scale, double* half) noexcept nogil:
    """The products of the coordinates, and one over each one's size before any cancellation."""
    cdef ptrdiff_t b, i, j, c, m = plan.width, p = plan.n_coordinates
    cdef const ptrdiff_t* block
    cdef const double* table
    cdef double size, n = cross[m * m - 1]
    for b in range(plan.n_blocks):
        block = plan.blocks + 5 * b
        table = plan.tables + max(block[4], 0)
        if block[4] < 0:
            memcpy(half + block[1] * m, cross + block[0] * m, block[2] * m * sizeof(double))
        else:
            _blas.gemm(True, False, block[3], m, block[2], 1, table, block[3],
                       cross + block[0] * m, m, 0, half + block[1] * m, m)
        for i in range(block[3]):
            size = 0
            for j in range(i if block[4] < 0 else 0, i + 1 if block[4] < 0 else block[2]):
                c = block[0] + j
                # The second term keeps the rounding of a nearly constant column below the cut.
                size += (cross[c * m + c] + n * (1e-9 * shift[c]) ** 2) * (
                    1 if block[4] < 0 else table[j * block[3] + i] ** 2)
            scale[block[1] + i] = 1 / sqrt(size if size > 0 else n if n > 0 else 1)
    for b in range(plan.n_blocks):
        block = plan.blocks + 5 * b
        if block[4] < 0:
            for i in range(p):
                memcpy(out + i * p + block[1], half + i * m + block[0], block[2] * sizeof(double))
        else:
            _blas.gemm(False, False, p, block[3], block[2], 1, half + block[0], m,
                       plan.tables + block[4], block[3], 0, out + block[1], p)


cdef void gather(const double* products, ptrdiff_t p, const double* scale,
                 const ptrdiff_t* chosen, ptrdiff_t n, double* out) noexcept nogil:
    """The upper triangle of the chosen coordinates' scaled products."""
    cdef ptrdiff_t i, j
    cdef const double* row
    for i in range(n):
        row = products + chosen[i] * p
        for j in range(i, n):
            out[i * n + j] = row[chosen[j]] * scale[chosen[i]] * scale[chosen[j]]


cdef ptrdiff_t keep_independent(const Plan* plan, double* free_products, ptrdiff_t* kept,
                                double* panel, double* work) noexcept nogil:
    """Cholesky that pivots only within a term, so that earlier terms keep what terms share."""
    cdef ptrdiff_t stage, i, first, last, rank, row, n_kept = 0, u = plan.n_free
    cdef double* corner
    cdef int* pivots = <int*>(work + 2 * u)
    for stage in range(plan.n_stages):
        first, last = plan.stages[stage], plan.stages[stage + 1]
        corner = free_products + first * (u + 1)
        # LAPACK accepts any positive first pivot, whatever the tolerance.
        rank = 0
        for i in range(last - first):
            rank |= corner[i * (u + 1)] > RANK_CUT
        if not rank:
            continue
        rank = _blas.pstrf(last - first, corner, u, RANK_CUT, pivots, work)
        for i in range(rank):
            row = first + pivots[i] - 1
            kept[n_kept + i] = plan.order[row]
            memcpy(panel + i * u, free_products + row * u + last, (u - last) * sizeof(double))
        n_kept += rank
        if last < u:
            _blas.trsm(True, rank, u - last, corner, u, panel, u)
            _blas.syrk(True, u - last, rank, -1, panel, u, 1, free_products + last * (u + 1), u)
    return n_kept


cdef void reduce_gram(const Plan* plan, const double* cross, const double* shift, double* memory,
                      Reduced* reduced, double* work) noexcept nogil:
    """`memory` holds `reduced_size` doubles, which `reduced` then points into."""
    cdef ptrdiff_t i, k, n, failed, p = plan.n_coordinates, rest = plan.n_penalized + 1
    cdef double* products = work
    cdef double* spare = products + p * p
    cdef double* scale = spare + p * plan.width
    cdef double* matrix = memory
    cdef ptrdiff_t* chosen = <ptrdiff_t*>(memory + p * (p + 1))
    transform(plan, cross, shift, products, scale, spare)
    gather(products, p, scale, plan.order, plan.n_free, matrix)
    k = keep_independent(plan, matrix, chosen, spare, scale + p)
    while True:
        n = k + rest
        memcpy(chosen + k, plan.order + plan.n_free, rest * sizeof(ptrdiff_t))
        gather(products, p, scale, chosen, n, matrix)
        failed = _blas.potrf(k, matrix, n)
        if not failed:
            break
        # A pivot that only just passed the cut has rounded to zero.
        k -= 1
        for i in range(failed - 1, k):
            chosen[i] = chosen[i + 1]
    if k:
        _blas.trsm(True, k, rest, matrix, n, matrix + k, n)
        _blas.syrk(True, rest, k, -1, matrix + k, n, 1, matrix + k * (n + 1), n)
    reduced[0] = Reduced(matrix, memory + p * p, chosen, k, n)
    for i in range(n):
        reduced.scale[i] = scale[chosen[i]]


cdef void expand(const Plan* plan, const Reduced* reduced, const double* penalized, double* theta,
                 double* work) noexcept nogil:
    """From the penalized coordinates' scaled coefficients to those of the Gram's columns."""
    cdef ptrdiff_t b, i, j, k = reduced.n_kept, n = reduced.size
    cdef double* solution = work
    cdef double* coordinates = work + n
    cdef const double* row
    cdef const ptrdiff_t* block
    cdef double total
    memcpy(solution + k, penalized, plan.n_penalized * sizeof(double))
    for i in range(k - 1, -1, -1):
        row = reduced.matrix + i * n
        total = row[n - 1]
        for j in range(i + 1, n - 1):
            total -= row[j] * solution[j]
        solution[i] = total / row[i]
    memset(coordinates, 0, plan.n_coordinates * sizeof(double))
    for i in range(n - 1):
        coordinates[reduced.coordinates[i]] = solution[i] * reduced.scale[i] / reduced.scale[n - 1]
    for b in range(plan.n_blocks):
        block = plan.blocks + 5 * b
        if block[4] < 0:
            memcpy(theta + block[0], coordinates + block[1], block[2] * sizeof(double))
            continue
        for i in range(block[2]):
            row = plan.tables + block[4] + i * block[3]
            total = 0
            for j in range(block[3]):
                total += row[j] * coordinates[block[1] + j]
            theta[block[0] + i] = total
