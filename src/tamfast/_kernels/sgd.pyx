"""Stochastic descent on a penalized loss, reading rows in any order from any source.

L1 is the cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009), which reaches exact zeros.
"""
from libc.math cimport copysign, fabs, pow, sqrt
from libc.stdlib cimport free
from libc.string cimport memset

from .columns cimport FLOAT32, Column, allocate
from .sgd_lazy cimport FOLLOW, GATHER, MOVE, change_entries, fetch_slots, measure_entries
from .sgd_loops cimport Measures, tf_sgd_at
from .simd cimport PAD, kernels, padded
from .visits cimport (Entries, Reader, close_reader, entries_at, entries_of, fetch_entries,
                      open_reader, reach)


cdef enum:
    N_ARRAYS = 8
    SLOTS_IN_CACHE = 24_000  # More than the second-level cache holds are fetched ahead.


cdef enum Form:
    # Of the rows. Sparse ones count as mixed if they have dense slots or an L1 penalty.
    DENSE, SPARSE, MIXED


cdef struct Slope:
    double value  # The loss's derivative.
    double curvature  # Of the parabola with that slope whose lowest point is the loss's own.


cdef int open_descent(Descent* descent, ptrdiff_t n_dense) except -1 nogil:
    """Everything starts at zero, with no lazy slots."""
    cdef ptrdiff_t ld = padded(n_dense)
    cdef size_t size = sizeof(double) * (N_ARRAYS * ld + PAD)
    memset(descent, 0, sizeof(Descent))
    descent.memory = memset(allocate(size), 0, size)
    cdef double* at = <double*>((<size_t>descent.memory + 63) // 64 * 64)
    descent.n_slots, descent.loops = n_dense, tf_sgd_at(kernels().level)
    descent.iterate = Iterate(n_dense, at, at + ld, at + 2 * ld, at + 3 * ld, at + 4 * ld,
                              at + 5 * ld)
    descent.batch_direction, descent.dense_part = at + 6 * ld, at + 7 * ld
    return 0


cdef void close_descent(Descent* descent) noexcept nogil:
    free(descent.memory)


cdef inline double weight_of(const Descent* descent, const Reader* reader,
                             ptrdiff_t i) noexcept nogil:
    return reader.cursor.weights[i] * descent.rule.weight_unit if reader.cursor.weights else 1


cdef inline double measure_dense(Descent* descent, const Reader* reader, ptrdiff_t i,
                                 const double* v, double* norm) noexcept nogil:
    """`Loops.measure` for the block's row i.

    Returns the product and sets the squared `norm`: as a pair, GCC would sum them in memory.
    """
    cdef const Column* X = reader.cursor.source.design.columns
    cdef const char* row = <const char*>(reader.by_row + i * reader.row_ld)
    cdef const char* ahead = row
    cdef ptrdiff_t position = reader.first + i
    if reader.in_place:
        row = X.data + reader.order[position] * X.stride
        ahead = X.data + reader.order[min(position + reader.n_ahead, reader.count - 1)] * X.stride
    cdef Measures found = descent.loops.measure(&descent.iterate, descent.iterate.centre, row,
                                                reader.in_place and X.kind == FLOAT32, v, ahead)
    norm[0] = found.squared_norm
    return found.product


cdef inline void fetch_ahead(const Descent* descent, const Reader* reader,
                             ptrdiff_t i) noexcept nogil:
    if reader.csr != NULL:
        fetch_entries(reader, reader.first + i)
        if descent.n_slots > SLOTS_IN_CACHE:
            fetch_slots(descent, entries_at(reader, reader.first + i + 3))


cdef double measure_row(Descent* descent, Reader* reader, ptrdiff_t i, bint along_batch,
                        double* norm) noexcept nogil:
    """As `measure_dense` for any row, with the coefficients or the batch's direction."""
    cdef Iterate* iterate = &descent.iterate
    cdef const double* v = descent.batch_direction if along_batch else iterate.coef
    if not reader.cursor.source.has_entries:
        return measure_dense(descent, reader, i, v, norm)
    fetch_ahead(descent, reader, i)
    cdef double product = measure_entries(descent, entries_of(reader, i), along_batch, False,
                                          descent.tally.l2_total, norm)
    if iterate.n == 0:
        return product
    cdef const char* row = <const char*>descent.dense_part
    cdef Measures dense = descent.loops.measure(iterate, iterate.centre, row, False, v, row)
    norm[0] += dense.squared_norm
    return dense.product + product


cdef inline Slope slope_at(const Rule* rule, double error, double weight,
                           double* loss) noexcept nogil:
    """Of weight * loss(error), which is added to `loss`."""
    cdef double size = fabs(error), excess = size - rule.epsilon
    if rule.loss == SQUARED or rule.loss == HUBER and excess <= 0:
        loss[0] += weight * error * error / 2
        return Slope(weight * error, weight)
    if excess <= 0:
        return Slope(0, 0)
    if rule.loss == HUBER:
        weight *= rule.epsilon
        loss[0] += weight * (size - rule.epsilon / 2)
        return Slope(copysign(weight, error), weight / size)
    if rule.loss == EPSILON_INSENSITIVE:
        loss[0] += weight * excess
        return Slope(copysign(weight, error), weight / excess)
    loss[0] += weight * excess * excess
    return Slope(copysign(2 * weight * excess, error), 2 * weight)


cpdef double flatness(int loss, double epsilon, double residual_size) noexcept nogil:
    """One over the loss's curvature at a typical residual."""
    if loss == HUBER:
        return max(residual_size / epsilon, 1)
    return residual_size if loss == EPSILON_INSENSITIVE else 1 if loss == SQUARED else 0.5


cdef inline double scheduled_step(const Rule* rule, const Tally* tally) noexcept nogil:
    """For each row of a batch."""
    cdef double step = rule.step, age = 1 + tally.n_rows / rule.horizon
    if rule.follows_residuals:
        step *= flatness(rule.loss, rule.epsilon, tally.residual_size)
    if rule.power == 0.5:
        age = sqrt(age)
    elif rule.power == 0.25:
        age = sqrt(sqrt(age))
    elif rule.power != 1:
        age = pow(age, rule.power) if rule.power != 0 else 1
    return step / (age * rule.batch_size)


cdef inline Slope meet_row(Descent* descent, const Reader* reader, ptrdiff_t i,
                           double product) noexcept nogil:
    """The slope of row i's loss, tallied."""
    cdef Tally* tally = &descent.tally
    cdef double error = product + (tally.intercept - reader.targets[i])
    if descent.rule.follows_residuals and error != 0:
        tally.residual_size *= 1.03 if fabs(error) > tally.residual_size else 0.99
    return slope_at(&descent.rule, error, weight_of(descent, reader, i), &tally.loss)


cdef inline void tether(Descent* descent, const Reader* reader) noexcept nogil:
    """Projects onto intercept = centre'coef, in the metric of the gains."""
    cdef Iterate* iterate = &descent.iterate
    cdef const char* centre = <const char*>iterate.centre
    cdef Measures row = descent.loops.measure(iterate, reader.cursor.zeros, centre, False,
                                              iterate.coef, centre)
    cdef double pull = (row.product - descent.tally.intercept) / (1 + row.squared_norm)
    descent.loops.add(iterate, -pull, iterate.coef)
    descent.tally.intercept += pull


cdef inline void move(Descent* descent, ptrdiff_t n_rows, double step, double multiple,
                      const double* along, double intercept_move) noexcept nogil:
    """Ends a batch: moves the intercept and the dense slots, with the penalties of `n_rows`."""
    cdef const Rule* rule = &descent.rule
    cdef Tally* tally = &descent.tally
    cdef double weight = 0, l2 = n_rows * step * rule.l2
    tally.n_rows += n_rows
    tally.l1_total += n_rows * step * rule.l1
    tally.l2_total += l2
    if tally.n_rows >= rule.average_from:
        weight = n_rows * (tally.n_rows * tally.n_rows if rule.favours_late else 1)
    tally.intercept += rule.intercept_gain * intercept_move
    tally.intercept_sum += weight * tally.intercept
    tally.average_weight += weight
    if descent.iterate.n:
        descent.loops.update(&descent.iterate, multiple, along, l2, tally.l1_total, weight)


cdef inline int step_on_row(Descent* descent, Reader* reader, ptrdiff_t position,
                            Form form) except -1 nogil:
    cdef ptrdiff_t i = reach(reader, position)
    cdef double product, norm, step = scheduled_step(&descent.rule, &descent.tally)
    cdef Entries row = entries_of(reader, i) if form != DENSE else Entries(0, NULL, NULL)
    if form == DENSE:
        product = measure_dense(descent, reader, i, descent.iterate.coef, &norm)
    elif form == MIXED:
        product = measure_row(descent, reader, i, False, &norm)
    else:
        fetch_ahead(descent, reader, i)
        if descent.tally.l2_total == 0:
            product = measure_entries(descent, row, False, True, 0, &norm)
        else:
            product = measure_entries(descent, row, False, True, descent.tally.l2_total, &norm)
    cdef Slope slope = meet_row(descent, reader, i, product)
    norm += descent.rule.intercept_gain
    if step * slope.curvature * norm > 1:
        step = 1 / (slope.curvature * norm)
    cdef double multiple = -step * slope.value
    if form == SPARSE:
        change_entries(descent, row, MOVE, True, multiple)
    else:
        change_entries(descent, row, MOVE, False, multiple)
    move(descent, 1, step, multiple, descent.iterate.direction, multiple)
    return 0


cdef int step_on_batch(Descent* descent, Reader* reader, ptrdiff_t first, ptrdiff_t stop,
                       Slope* slopes) except -1 nogil:
    """Steps along the batch's gradient, at most to the lowest point of its rows' parabolas."""
    cdef double* along = descent.batch_direction
    cdef double step = scheduled_step(&descent.rule, &descent.tally)
    cdef double unused, change, total = 0, descent_rate = 0, curvature = 0
    cdef ptrdiff_t i, k
    for k in range(stop - first):
        i = reach(reader, first + k)
        slopes[k] = meet_row(descent, reader, i, measure_row(descent, reader, i, False, &unused))
        total += slopes[k].value
        descent.loops.add(&descent.iterate, slopes[k].value, along)
        change_entries(descent, entries_of(reader, i), GATHER, False, slopes[k].value)
    for k in range(stop - first):
        change = measure_row(descent, reader, reach(reader, first + k), True, &unused)
        change += descent.rule.intercept_gain * total
        descent_rate += slopes[k].value * change
        curvature += slopes[k].curvature * change * change
    if step * curvature > descent_rate:
        step = descent_rate / curvature if descent_rate > 0 else 0
    for k in range(stop - first if reader.cursor.source.has_entries else 0):
        change_entries(descent, entries_of(reader, reach(reader, first + k)), FOLLOW, False, -step)
    move(descent, stop - first, step, -step, along, -step * total)
    memset(along, 0, descent.iterate.n * sizeof(double))
    return 0


cdef int descend(Descent* descent, const Source* source, const ptrdiff_t* order, ptrdiff_t count,
                 ptrdiff_t first, ptrdiff_t stop) except -1 nogil:
    """The part first..stop of an epoch over the rows order[:count]. All must have weight."""
    cdef Reader reader
    cdef Slope* slopes = NULL
    cdef ptrdiff_t size = descent.rule.batch_size
    cdef bint is_mixed = descent.iterate.n or descent.rule.l1 or descent.tally.l1_total
    cdef Form form = DENSE if not source.has_entries else MIXED if is_mixed else SPARSE
    try:
        open_reader(&reader, source, order, count)
        slopes = <Slope*>allocate(min(size, count) * sizeof(Slope))
        while first < stop:
            if descent.rule.is_tethered:
                tether(descent, &reader)
            if size == 1:
                step_on_row(descent, &reader, first, form)
            else:
                step_on_batch(descent, &reader, first, min(first + size, stop), slopes)
            first += size
    finally:
        free(slopes)
        close_reader(&reader)
    return 0
