"""From an additive model's Gram to a regular system on its penalized coordinates, and back."""
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from . cimport _blas


cdef size_t reduced_size(const Plan* plan) noexcept nogil:
    return plan.n_coordinates * (plan.n_coordinates + 2)


cdef size_t work_size(const Plan* plan) noexcept nogil:
    return (2 * plan.width + 8) * plan.width


cdef inline bint is_apart(const Plan* plan, ptrdiff_t coordinate) noexcept nogil:
    return <size_t>(coordinate - plan.first_apart) < <size_t>plan.n_apart


cdef void transform(const Plan* plan, const double* cross, const double* shift, double* out,
                    double* scale, double* half) noexcept nogil:
    """The products of the coordinates, and one over each one's size before any cancellation.

    The rows of the levels apart are left out, but for the first, which holds their diagonal.
    """
    cdef ptrdiff_t b, i, j, c, m = plan.width, p = plan.n_coordinates
    cdef ptrdiff_t after = plan.first_apart + plan.n_apart
    cdef const ptrdiff_t* block
    cdef const double* table
    cdef double size, n = cross[m * m - 1]
    for b in range(plan.n_blocks):
        block = plan.blocks + 5 * b
        table = plan.tables + max(block[4], 0)
        if is_apart(plan, block[1]):
            for i in range(block[2]):
                out[block[1] * (p + 1) + i] = cross[(block[0] + i) * (m + 1)]
        elif block[4] < 0:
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
    transform_columns(plan, half, plan.first_apart, out)
    transform_columns(plan, half + after * m, p - after, out + after * p)


cdef void transform_columns(const Plan* plan, const double* half, ptrdiff_t n_rows,
                            double* out) noexcept nogil:
    cdef ptrdiff_t b, i, m = plan.width, p = plan.n_coordinates
    cdef const ptrdiff_t* block
    for b in range(plan.n_blocks if n_rows else 0):
        block = plan.blocks + 5 * b
        if block[4] < 0:
            for i in range(n_rows):
                memcpy(out + i * p + block[1], half + i * m + block[0], block[2] * sizeof(double))
        else:
            _blas.gemm(False, False, n_rows, block[3], block[2], 1, half + block[0], m,
                       plan.tables + block[4], block[3], 0, out + block[1], p)


cdef void gather(const Plan* plan, const double* products, const double* scale,
                 const ptrdiff_t* chosen, ptrdiff_t n, double* out) noexcept nogil:
    """The upper triangle of the chosen coordinates' scaled products."""
    cdef ptrdiff_t i, j, c, p = plan.n_coordinates
    for i in range(n):
        c = chosen[i]
        if not is_apart(plan, c):
            for j in range(i, n):
                out[i * n + j] = products[c * p + chosen[j]] * scale[c] * scale[chosen[j]]
            continue
        out[i * (n + 1)] = products[plan.first_apart * p + c] * scale[c] * scale[c]
        for j in range(i + 1, n):
            out[i * n + j] = 0 if is_apart(plan, chosen[j]) else (
                products[chosen[j] * p + c] * scale[c] * scale[chosen[j]])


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
            rank |= corner[i * (u + 1)] > plan.rank_cut
        if not rank:
            continue
        rank = _blas.pstrf(last - first, corner, u, plan.rank_cut, pivots, work)
        for i in range(rank):
            row = first + pivots[i] - 1
            kept[n_kept + i] = plan.order[row]
            memcpy(panel + i * u, free_products + row * u + last, (u - last) * sizeof(double))
        n_kept += rank
        if last < u:
            _blas.trsm(True, rank, u - last, corner, u, panel, u)
            _blas.syrk(True, u - last, rank, -1, panel, u, 1, free_products + last * (u + 1), u)
    return n_kept


cdef void eliminate_diagonal(ptrdiff_t d, ptrdiff_t n, double* matrix) noexcept nogil:
    """The first d steps of Cholesky, where the first d coordinates' products are diagonal."""
    cdef ptrdiff_t i, j
    cdef double root
    for i in range(d):
        root = matrix[i * (n + 1)] = sqrt(matrix[i * (n + 1)])
        for j in range(d, n):
            matrix[i * n + j] /= root
    if d:
        _blas.syrk(True, n - d, d, -1, matrix + d, n, 1, matrix + d * (n + 1), n)


cdef ptrdiff_t keep_levels_first(const Plan* plan, const double* products, double* scale,
                                 ptrdiff_t* kept, ptrdiff_t* n_diagonal, double* matrix,
                                 double* panel) noexcept nogil:
    """As `keep_independent`, at a cost linear in the levels apart; -1 if that must decide.

    All levels but the heaviest are eliminated first. That is sound unless it takes a direction
    from an earlier term, which then shares more with the factor than its constant.
    """
    cdef ptrdiff_t i, j, n_earlier, n_kept, d = 0, p = plan.n_coordinates, stage = plan.apart_stage
    cdef ptrdiff_t at = plan.stages[stage], u = plan.n_free - plan.n_apart + 1
    cdef ptrdiff_t heaviest = plan.first_apart
    cdef const double* squares = products + plan.first_apart * p
    cdef ptrdiff_t* order = <ptrdiff_t*>(scale + 4 * p)
    cdef ptrdiff_t* stages = order + p
    cdef ptrdiff_t* earlier = stages + p + 1
    cdef double share, total = 0
    for i in range(plan.first_apart, plan.first_apart + plan.n_apart):
        total += squares[i]
        heaviest = i if squares[i] >= squares[heaviest] else heaviest
    if not total > 0:
        return -1
    for i in range(plan.first_apart, plan.first_apart + plan.n_apart):
        kept[d] = i
        d += i != heaviest and squares[i] * scale[i] * scale[i] > plan.rank_cut
    for i in range(u):
        order[i] = heaviest if i == at else plan.order[i if i < at else i + plan.n_apart - 1]
    for i in range(plan.n_stages + 1):
        stages[i] = plan.stages[i] - (plan.n_apart - 1) * (i > stage)
    cdef Plan rest = plan[0]
    rest.order, rest.stages, rest.n_stages, rest.n_free = order, stages, stage, at
    gather(plan, products, scale, order, at, matrix)
    n_earlier = keep_independent(&rest, matrix, earlier, panel, scale + p)
    gather(plan, products, scale, order, u, matrix)
    for j in range(u):
        for i in range(d):
            panel[j * d + i] = 0 if j == at else (
                products[order[j] * p + kept[i]] * scale[order[j]] / sqrt(squares[kept[i]]))
    if d:
        _blas.syrk(False, u, d, -1, panel, d, 1, matrix, u)
    # The heaviest level stands for the whole factor, whose rounding it is left with.
    share = sqrt(squares[heaviest] / total)
    for j in range(u):
        matrix[min(j, at) * u + max(j, at)] *= share * share if j == at else share
    rest.n_stages, rest.n_free = plan.n_stages, u
    n_kept = keep_independent(&rest, matrix, kept + d, panel, scale + p)
    j = 0
    for i in range(n_kept):
        j += kept[d + i] < plan.first_apart
    if j != n_earlier:
        return -1
    memcpy(kept + d, earlier, n_earlier * sizeof(ptrdiff_t))
    n_diagonal[0] = d
    return d + n_kept


cdef void reduce_gram(const Plan* plan, const double* cross, const double* shift, double* memory,
                      Reduced* reduced, double* work) noexcept nogil:
    """`memory` holds `reduced_size` doubles, which `reduced` then points into."""
    cdef ptrdiff_t i, n, failed, k = -1, d = 0, p = plan.n_coordinates, rest = plan.n_penalized + 1
    cdef double* products = work
    cdef double* spare = products + p * p
    cdef double* scale = spare + p * plan.width
    cdef double* matrix = memory
    cdef double* corner
    cdef ptrdiff_t* chosen = <ptrdiff_t*>(memory + p * (p + 1))
    transform(plan, cross, shift, products, scale, spare)
    if plan.apart_stage >= 0:
        k = keep_levels_first(plan, products, scale, chosen, &d, matrix, spare)
    if k < 0:
        gather(plan, products, scale, plan.order, plan.n_free, matrix)
        k = keep_independent(plan, matrix, chosen, spare, scale + p)
    while True:
        n = k + rest
        memcpy(chosen + k, plan.order + plan.n_free, rest * sizeof(ptrdiff_t))
        gather(plan, products, scale, chosen, n, matrix)
        eliminate_diagonal(d, n, matrix)
        corner = matrix + d * (n + 1)
        failed = _blas.potrf(k - d, corner, n)
        if not failed:
            break
        # A pivot that only just passed the cut has rounded to zero.
        k -= 1
        for i in range(d + failed - 1, k):
            chosen[i] = chosen[i + 1]
    if k > d:
        _blas.trsm(True, k - d, rest, corner, n, corner + k - d, n)
        _blas.syrk(True, rest, k - d, -1, corner + k - d, n, 1, matrix + k * (n + 1), n)
    reduced[0] = Reduced(matrix, memory + p * p, chosen, k, n, d, 0)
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
        for j in range(max(i + 1, reduced.n_diagonal), n - 1):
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
