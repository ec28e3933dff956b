"""The elastic net's duality gap, and its descent on a Gram.

Sweeps of coordinate descent find the non-zero coefficients. Newton steps then solve for those
exactly, however correlated their columns are, whenever that costs little beside the sweeps.
"""
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from .columns cimport allocate
from .simd cimport kernels

# The rounding error of a correlation, relative to the terms that it sums.
cdef double ROUNDING = 1e-14
# Added to the factor's diagonal, relatively. Along dependent columns a Newton step is then long
# but finite, and ends where a coefficient reaches zero.
cdef double DAMPING = 1e-12
# The relative pivot that stands for any below rounding.
cdef double UNRESOLVED = 1e-14
# The factor may cost this many sweeps before any sweep has paid for it.
cdef double FREE_SWEEPS = 8
# Multiplications after which an iteration leaves the rest of its work to the next.
cdef double LONG_ITERATION = 2e8


cdef inline double denoised(const Net* net, ptrdiff_t j, double coef, double corr,
                            double noise) noexcept nogil:
    """`corr`, moved by at most its rounding error towards the value it has at the optimum."""
    cdef double factor = factor_of(net, j), l1 = net.l1 * factor, wanted
    if coef != 0:
        wanted = copysign(l1, coef) + net.l2 * factor * coef
    else:
        wanted = min(corr if net.positive else max(corr, -l1), l1)
    return min(max(wanted, corr - noise), corr + noise)


cdef double relative_gap(const Net* net, ptrdiff_t n, const double* coef, const double* corr,
                         const double* squares, double rss, double total,
                         double weakest, double* hidden) noexcept nogil:
    """The duality gap over the objective at zero, for the better of two dual points.

    One is the residual, scaled until no correlation exceeds its L1 weight. The other, if there is
    an L2 term, is the residual itself. An unpenalized column admits neither until its correlation
    is down to rounding error; until then the scale is zero, and the gap is the whole objective.

    `hidden` receives what that rounding error can add along a direction of relative curvature
    `weakest`. If the curvature is itself lost in rounding, only the L1 weights bound it.
    """
    cdef ptrdiff_t j
    cdef double factor, l1, c, noise, reach, excess
    cdef double size = sqrt(total), scale = 1, penalty = 0, paired = 0, conjugate = 0, blur = 0
    hidden[0] = 0
    if total == 0:
        return 0
    for j in range(n):
        if coef[j] != 0:
            size += fabs(coef[j]) * sqrt(squares[j])
    for j in range(n):
        factor = factor_of(net, j)
        l1 = net.l1 * factor
        noise = ROUNDING * size * sqrt(squares[j])
        excess = (corr[j] if net.positive else fabs(corr[j])) - l1
        if squares[j] == 0 or (coef[j] == 0 and excess <= -noise):
            continue
        if noise > 1e-7 * l1 and net.l2 * factor <= 100 * DAMPING * squares[j]:
            blur = max(blur, noise / max(l1, noise))
            if coef[j] == 0 and excess <= noise:
                # Rounding decides whether this column enters, and nothing is known of its pivot.
                weakest = UNRESOLVED
        c = denoised(net, j, coef[j], corr[j], noise)
        penalty += l1 * fabs(coef[j]) + net.l2 * factor * coef[j] * coef[j] / 2
        paired += c * coef[j]
        reach = c if net.positive else fabs(c)
        excess = reach - l1
        if excess > 0:
            scale = min(scale, l1 / reach)
            conjugate += excess / (2 * net.l2 * factor) * excess if net.l2 * factor else INFINITY
    size = size * size / total
    # Past 1e8, four digits of the coefficients cancel, and a pivot may overstate the curvature.
    hidden[0] = INFINITY if size > 1e8 else ROUNDING * ROUNDING / weakest * size
    if weakest <= 100 * DAMPING:
        hidden[0] += min(blur * blur, (rss + 2 * penalty) / total)
    cdef double gap = penalty + min((1 - scale) * (1 - scale) * rss / 2 - scale * paired,
                                    conjugate - paired)
    return 2 * fabs(gap) / total


cdef int open_descent(Descent* descent, ptrdiff_t n, const double* gram, ptrdiff_t ld,
                      const double* xty, double total, const double* start) except -1 nogil:
    """`start` may be NULL. Opening again with more columns after the same ones keeps the factor."""
    cdef ptrdiff_t j
    free(descent.coef)
    descent.coef = NULL
    descent.coef = <double*>allocate(7 * n * sizeof(double))
    descent.corr, descent.squares = descent.coef + n, descent.coef + 2 * n
    descent.work = descent.coef + 3 * n
    descent.n, descent.gram, descent.ld, descent.xty, descent.total = n, gram, ld, xty, total
    descent.loops = tf_lasso_at(kernels().level)
    for j in range(n):
        descent.squares[j] = gram[j * ld + j]
        descent.coef[j] = start[j] if start != NULL and total > 0 and descent.squares[j] > 0 else 0
    refresh(descent)
    return 0


cdef void close_descent(Descent* descent) noexcept nogil:
    free(descent.coef)
    free(descent.factor.rows)


cdef inline void move(Descent* descent, ptrdiff_t j, double step) noexcept nogil:
    # By symmetry, row j is column j.
    descent.loops.axpy(descent.n, -step, descent.gram + j * descent.ld, descent.corr)
    descent.spent += descent.n


cdef void refresh(Descent* descent) noexcept nogil:
    """Computes `corr` afresh."""
    cdef ptrdiff_t j
    memcpy(descent.corr, descent.xty, descent.n * sizeof(double))
    for j in range(descent.n):
        if descent.coef[j] != 0:
            move(descent, j, descent.coef[j])


cdef bint sweep(Descent* descent, const Net* net) noexcept nogil:
    """Returns whether any coefficient moved."""
    cdef bint moved = False
    cdef ptrdiff_t j
    cdef double best, before = descent.spent
    cdef double* coef = descent.coef
    for j in range(descent.n):
        if descent.is_stationary and coef[j] != 0:
            continue
        best = best_coordinate(net, j, coef[j], descent.corr[j], descent.squares[j])
        if best != coef[j]:
            move(descent, j, best - coef[j])
            coef[j], moved = best, True
    descent.spent += 20 * descent.n
    descent.factor.credit += descent.spent - before
    return moved


cdef inline double* row_of(const Factor* factor, ptrdiff_t i) noexcept nogil:
    return factor.rows + i * (i + 1) // 2


cdef int reserve(Factor* factor, ptrdiff_t size) except -1 nogil:
    cdef Factor old = factor[0]
    if size > factor.capacity:
        size += size // 2 + 16
        factor.rows = <double*>allocate(size * (size + 3) // 2 * sizeof(double))
        factor.capacity, factor.columns = size, <ptrdiff_t*>row_of(factor, size)
        if old.size:
            memcpy(factor.rows, old.rows, old.size * (old.size + 1) // 2 * sizeof(double))
            memcpy(factor.columns, old.columns, old.size * sizeof(ptrdiff_t))
        free(old.rows)
    return 0


cdef void solve_lower(Descent* descent, double* x) noexcept nogil:
    cdef ptrdiff_t i
    cdef const double* row
    for i in range(descent.factor.size):
        row = row_of(&descent.factor, i)
        x[i] = (x[i] - descent.loops.dot(i, row, x)) * (1 / row[i])
    descent.spent += descent.factor.size * descent.factor.size / 2.0


cdef void solve_upper(Descent* descent, double* x) noexcept nogil:
    cdef ptrdiff_t i
    cdef const double* row
    for i in range(descent.factor.size - 1, -1, -1):
        row = row_of(&descent.factor, i)
        x[i] *= 1 / row[i]
        descent.loops.axpy(i, -x[i], row, x)
    descent.spent += descent.factor.size * descent.factor.size / 2.0


cdef void append(Descent* descent, ptrdiff_t j, double ridge) noexcept nogil:
    cdef Factor* factor = &descent.factor
    cdef ptrdiff_t i, size = factor.size
    cdef double* row = row_of(factor, size)
    cdef double square = descent.squares[j]
    for i in range(size):
        row[i] = descent.gram[j * descent.ld + factor.columns[i]]
    solve_lower(descent, row)
    cdef double pivot = square * (1 + DAMPING) + ridge - descent.loops.dot(size, row, row)
    row[size] = sqrt(max(pivot, DAMPING * square))
    factor.columns[size] = j
    factor.size += 1


cdef void remove(Descent* descent, ptrdiff_t position) noexcept nogil:
    """Deletes a row of the factor, and rotates the later ones back into a triangle."""
    cdef Factor* factor = &descent.factor
    cdef double* cosines = descent.work + 2 * descent.n
    cdef double* sines = cosines + descent.n
    cdef double* row
    cdef double* out
    cdef double carry, value
    cdef ptrdiff_t i, m
    factor.size -= 1
    for i in range(position, factor.size):
        row, out = row_of(factor, i + 1), row_of(factor, i)
        memcpy(out, row, position * sizeof(double))
        carry = row[position]
        for m in range(position, i):
            value = row[m + 1]
            out[m] = cosines[m] * carry + sines[m] * value
            carry = cosines[m] * value - sines[m] * carry
        out[i] = sqrt(carry * carry + row[i + 1] * row[i + 1])
        cosines[i], sines[i] = carry / out[i], row[i + 1] / out[i]
        factor.columns[i] = factor.columns[i + 1]
    descent.spent += 2 * (factor.size - position) * factor.size


cdef int update_factor(Descent* descent, const Net* net, double deadline) except -1 nogil:
    """Makes the factor that of the non-zero coefficients if it is affordable, and says so."""
    cdef Factor* factor = &descent.factor
    cdef char* is_factored = <char*>descent.work
    cdef ptrdiff_t i, j
    cdef double n_active = 0, n_kept = 0, cost
    if factor.l2 != net.l2:
        factor.size, factor.l2 = 0, net.l2
    memset(is_factored, 0, descent.n)
    for i in range(factor.size):
        is_factored[factor.columns[i]] = True
        n_kept += descent.coef[factor.columns[i]] != 0
    for j in range(descent.n):
        n_active += descent.coef[j] != 0
    cost = (n_active * n_active * n_active - n_kept * n_kept * n_kept) / 6
    cost = max(cost - FREE_SWEEPS * n_active * descent.n, 0)
    if cost > factor.credit:
        return False
    reserve(factor, <ptrdiff_t>n_active)
    for i in range(factor.size - 1, -1, -1):
        if descent.coef[factor.columns[i]] == 0:
            remove(descent, i)
    for j in range(descent.n):
        if descent.coef[j] != 0 and not is_factored[j]:
            if descent.spent > deadline:
                return False
            append(descent, j, net.l2 * factor_of(net, j))
    factor.credit -= cost
    return True


cdef bint newton(Descent* descent, const Net* net, double deadline) noexcept nogil:
    """Steps towards the optimum with these signs, dropping each coefficient that reaches zero.

    Returns whether it got there.
    """
    cdef Factor* factor = &descent.factor
    cdef double* coef = descent.coef
    cdef double* slope = descent.work
    cdef double* step = slope + descent.n
    cdef double length
    cdef ptrdiff_t i, j, blocker = 0
    for i in range(factor.size):
        j = factor.columns[i]
        slope[i] = descent.corr[j] - factor_of(net, j) * (
            copysign(net.l1, coef[j]) + net.l2 * coef[j])
    while blocker >= 0 and descent.spent <= deadline:
        memcpy(step, slope, factor.size * sizeof(double))
        solve_lower(descent, step)
        solve_upper(descent, step)
        length, blocker = 1, -1
        for i in range(factor.size):
            j = factor.columns[i]
            if ((coef[j] > 0) != (step[i] > 0) and fabs(coef[j]) < length * fabs(step[i])
                    and (net.positive or net.l1 * factor_of(net, j) > 0)):
                length, blocker = fabs(coef[j] / step[i]), i
        for i in range(factor.size):
            j = factor.columns[i]
            coef[j] += length * step[i]
            slope[i] *= 1 - length
            if i == blocker or (net.positive and coef[j] < 0):
                coef[j] = 0
        for i in range(factor.size - 1, -1, -1):
            if coef[factor.columns[i]] == 0:
                remove(descent, i)
                memmove(slope + i, slope + i + 1, (factor.size - i) * sizeof(double))
    refresh(descent)
    return blocker < 0


cdef double weakest_pivot(const Descent* descent) noexcept nogil:
    """The least share of a factored column's square that earlier ones leave, less the damping."""
    cdef ptrdiff_t i
    cdef double pivot, weakest = 1
    if not descent.is_stationary:  # The factor lacks some columns.
        return UNRESOLVED
    for i in range(descent.factor.size):
        pivot = row_of(&descent.factor, i)[i]
        weakest = min(weakest, pivot * pivot / descent.squares[descent.factor.columns[i]])
    return max(weakest - 4 * DAMPING, UNRESOLVED)


cdef int try_newton(Descent* descent, const Net* net) except -1 nogil:
    cdef double deadline = descent.spent + LONG_ITERATION
    descent.is_stationary = update_factor(descent, net, deadline) and newton(descent, net, deadline)
    return 0


cdef double iterate(Descent* descent, const Net* net, bint is_first) except? -1 nogil:
    """One sweep and, if affordable, a Newton step. Returns the relative gap.

    The first at each penalty starts with a Newton step, which follows the path from the last one.
    """
    if is_first:
        try_newton(descent, net)
    if sweep(descent, net) or not is_first:
        try_newton(descent, net)
    cdef double rss = (descent.total - descent.loops.dot(descent.n, descent.coef, descent.xty)
                       - descent.loops.dot(descent.n, descent.coef, descent.corr))
    return relative_gap(net, descent.n, descent.coef, descent.corr, descent.squares, max(rss, 0),
                        descent.total, weakest_pivot(descent), &descent.hidden)
