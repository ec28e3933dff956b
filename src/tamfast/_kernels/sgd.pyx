"""Stochastic descent on a penalized loss, reading rows in any order from any source.

L1 is the cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009), which reaches exact zeros.
"""
from libc.math cimport copysign, fabs, pow, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .columns cimport FLOAT32, FLOAT64, Column, Span, address, allocate, read_column
from .cursor cimport Cursor, close_cursor, open_cursor, read_block
from .simd cimport PAD, Block, padded
from .source cimport Rows


cdef enum:
    N_ARRAYS = 10
    N_KEPT = 5  # The arrays that outlive a call come first.
    # How far ahead rows are fetched (benchmark topic `sgd`).
    BYTES_AHEAD = 6000
    MOST_AHEAD = 24


cdef struct Reader:
    # Holds the rows order[first:stop]. Contiguous rows of floats are read where they lie.
    Cursor cursor
    const Loops* loops
    const ptrdiff_t* order
    ptrdiff_t count, first, stop, n_ahead, row_ld
    bint in_place
    double* targets
    double* by_row


cdef struct Slope:
    double value  # The loss's derivative.
    double curvature  # Of the parabola with that slope whose lowest point is the loss's own.


cdef inline ptrdiff_t block_rows(const Source* source) noexcept nogil:
    return max(PAD, min(256, 65536 // (source.width - source.n_sparse)))


cdef int open_descent(Descent* descent, ptrdiff_t n_dense, ptrdiff_t n_slots) except -1 nogil:
    """Everything starts at zero. The lazy slots begin at a multiple of PAD."""
    cdef ptrdiff_t ld = padded(n_slots)
    cdef size_t size = sizeof(double) * (N_ARRAYS * ld + PAD)
    memset(descent, 0, sizeof(Descent))
    descent.memory = memset(allocate(size), 0, size)
    cdef double* at = <double*>((<size_t>descent.memory + 63) // 64 * 64)
    descent.n_slots = n_slots
    descent.iterate = Iterate(n_dense, at, at + ld, at + 2 * ld, at + 3 * ld, at + 4 * ld,
                              at + 5 * ld)
    descent.batch_direction, descent.dense_part = at + 6 * ld, at + 7 * ld
    descent.l2_settled, descent.weight_settled = at + 8 * ld, at + 9 * ld
    return 0


cdef void close_descent(Descent* descent) noexcept nogil:
    free(descent.memory)


cdef int open_reader(Reader* reader, const Source* source, const ptrdiff_t* order,
                     ptrdiff_t count) except -1 nogil:
    """`close_reader` must follow, also after an error."""
    cdef const Column* first = source.design.columns
    cdef ptrdiff_t stride = source.design.column_stride, d = source.design.n_columns
    memset(reader, 0, sizeof(Reader))
    reader.order, reader.count = order, count
    open_cursor(&reader.cursor, source, block_rows(source))
    reader.loops = tf_sgd_at(reader.cursor.simd.level)
    reader.in_place = d > 0 and (first.kind == FLOAT64 and (stride == 8 or d == 1)
                                 or first.kind == FLOAT32 and (stride == 4 or d == 1))
    reader.n_ahead = min(BYTES_AHEAD // max(d * stride, 1) + 1, <ptrdiff_t>MOST_AHEAD)
    reader.row_ld = padded(d)
    reader.targets = reader.cursor.work
    if not reader.in_place:
        reader.by_row = <double*>allocate(sizeof(double) * reader.row_ld * reader.cursor.block.ld)
    return 0


cdef void close_reader(Reader* reader) noexcept nogil:
    free(reader.by_row)
    close_cursor(&reader.cursor)


cdef int read_from(Reader* reader, ptrdiff_t first) except -1 nogil:
    cdef Cursor* cursor = &reader.cursor
    cdef const Source* source = cursor.source
    cdef Block* block = &cursor.block
    reader.first, reader.stop = first, min(first + cursor.block_rows, reader.count)
    cursor.span = Span(0, 0, reader.stop - first, reader.order + first)
    if reader.in_place:
        read_column(cursor.simd, source.targets.columns, &cursor.span, 0, reader.targets)
        if cursor.weights != NULL:
            read_column(cursor.simd, &source.weights, &cursor.span, 0, cursor.weights)
        return 0
    read_block(cursor, NULL)
    reader.targets = block.dense + (block.n_dense - 2) * block.ld
    cursor.simd.transpose(<const char*>block.dense, block.ld * sizeof(double), NULL, False,
                          block.n_dense - 2, block.n_rows, cursor.zeros, reader.by_row,
                          reader.row_ld)
    return 0


cdef inline ptrdiff_t reach(Reader* reader, ptrdiff_t position) except -1 nogil:
    """Where in the block the row at this position is, once it has been read."""
    if not reader.first <= position < reader.stop:
        read_from(reader, position)
    return position - reader.first


cdef inline double weight_of(const Descent* descent, const Reader* reader,
                             ptrdiff_t i) noexcept nogil:
    return reader.cursor.weights[i] * descent.rule.weight_unit if reader.cursor.weights else 1


cdef inline ptrdiff_t slot_of(const Descent* descent, int column) noexcept nogil:
    return descent.slots[column] if descent.slots != NULL else column


cdef inline void settle(Descent* descent, ptrdiff_t j) noexcept nogil:
    """Gives a lazy slot the penalties and the averaging of the steps that it has missed."""
    cdef Iterate* iterate = &descent.iterate
    cdef const Tally* tally = &descent.tally
    cdef double limit, coef = iterate.coef[j]
    if descent.rule.l2 != 0:
        coef /= 1 + iterate.gain[j] * (tally.l2_total - descent.l2_settled[j])
        descent.l2_settled[j] = tally.l2_total
    if tally.l1_total != 0:
        limit = tally.l1_total * iterate.gain[j]
        coef += iterate.withheld[j]
        iterate.withheld[j] = min(max(coef, -limit), limit)
        coef -= iterate.withheld[j]
    if tally.average_weight != 0:
        iterate.sum[j] += coef * (tally.average_weight - descent.weight_settled[j])
        descent.weight_settled[j] = tally.average_weight
    iterate.coef[j] = coef


cdef inline Measures measure_row(Descent* descent, Reader* reader, ptrdiff_t i,
                                 const double* v) noexcept nogil:
    """As `Loops.measure`, for the whole of the block's row i."""
    cdef Iterate* iterate = &descent.iterate
    cdef const Block* block = &reader.cursor.block
    cdef const Column* X = reader.cursor.source.design.columns
    cdef const char* row
    cdef ptrdiff_t e, j, position = reader.first + i
    cdef double x, product = 0, squared_norm = 0
    cdef Measures found = Measures(0, 0)
    if reader.in_place:
        j = reader.order[min(position + reader.n_ahead, reader.count - 1)]
        return reader.loops.measure(
            iterate, iterate.centre, X.data + reader.order[position] * X.stride,
            X.kind == FLOAT32, v, X.data + j * X.stride)
    row = <const char*>(reader.by_row + i * reader.row_ld)
    if block.entry_bounds != NULL:
        row = <const char*>memset(descent.dense_part, 0, iterate.n * sizeof(double))
        for e in range(block.entry_bounds[i], block.entry_bounds[i + 1]):
            j, x = slot_of(descent, block.entry_column[e]), block.entry_value[e]
            if j < iterate.n:
                descent.dense_part[j] = x
                continue
            if v == iterate.coef:
                settle(descent, j)
            product += x * v[j]
            squared_norm += x * iterate.gain[j] * x
    if iterate.n:
        found = reader.loops.measure(iterate, iterate.centre, row, False, v, row)
    return Measures(found.product + product, found.squared_norm + squared_norm)


cdef inline void add_entries(const Descent* descent, const Block* block, ptrdiff_t i,
                             double multiple, double* out) noexcept nogil:
    """As `Loops.add`, for the lazy slots of the block's row i."""
    cdef ptrdiff_t e, j
    if block.entry_bounds != NULL:
        for e in range(block.entry_bounds[i], block.entry_bounds[i + 1]):
            j = slot_of(descent, block.entry_column[e])
            if j >= descent.iterate.n:
                out[j] += multiple * descent.iterate.gain[j] * block.entry_value[e]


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


cdef inline Slope meet_row(Descent* descent, Reader* reader, ptrdiff_t i,
                           double* squared_norm) noexcept nogil:
    """The slope of row i's loss, tallied. Leaves the row's direction in the iterate."""
    cdef Tally* tally = &descent.tally
    cdef Measures row = measure_row(descent, reader, i, descent.iterate.coef)
    cdef double error = row.product + (tally.intercept - reader.targets[i])
    squared_norm[0] = row.squared_norm + descent.rule.intercept_gain
    if descent.rule.follows_residuals and error != 0:
        tally.residual_size *= 1.03 if fabs(error) > tally.residual_size else 0.99
    return slope_at(&descent.rule, error, weight_of(descent, reader, i), &tally.loss)


cdef inline void tether(Descent* descent, const Reader* reader) noexcept nogil:
    """Projects onto intercept = centre'coef, in the metric of the gains."""
    cdef Iterate* iterate = &descent.iterate
    cdef const char* centre = <const char*>iterate.centre
    cdef Measures row = reader.loops.measure(iterate, reader.cursor.zeros, centre, False,
                                             iterate.coef, centre)
    cdef double pull = (row.product - descent.tally.intercept) / (1 + row.squared_norm)
    reader.loops.add(iterate, -pull, iterate.coef)
    descent.tally.intercept += pull


cdef inline void move(Descent* descent, const Reader* reader, ptrdiff_t n_rows, double step,
                      double multiple, const double* along, double intercept_move) noexcept nogil:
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
    reader.loops.update(&descent.iterate, multiple, along, l2, tally.l1_total, weight)


cdef inline int step_on_row(Descent* descent, Reader* reader, ptrdiff_t position) except -1 nogil:
    cdef ptrdiff_t i = reach(reader, position)
    cdef double squared_norm, step = scheduled_step(&descent.rule, &descent.tally)
    cdef Slope slope = meet_row(descent, reader, i, &squared_norm)
    if step * slope.curvature * squared_norm > 1:
        step = 1 / (slope.curvature * squared_norm)
    cdef double multiple = -step * slope.value
    add_entries(descent, &reader.cursor.block, i, multiple, descent.iterate.coef)
    move(descent, reader, 1, step, multiple, descent.iterate.direction, multiple)
    return 0


cdef int step_on_batch(Descent* descent, Reader* reader, ptrdiff_t first, ptrdiff_t stop,
                       Slope* slopes) except -1 nogil:
    """Steps along the batch's gradient, at most to the lowest point of its rows' parabolas."""
    cdef const Block* block = &reader.cursor.block
    cdef double* along = descent.batch_direction
    cdef double step = scheduled_step(&descent.rule, &descent.tally)
    cdef double unused, change, total = 0, descent_rate = 0, curvature = 0
    cdef ptrdiff_t i, j, e, k
    for k in range(stop - first):
        i = reach(reader, first + k)
        slopes[k] = meet_row(descent, reader, i, &unused)
        total += slopes[k].value
        reader.loops.add(&descent.iterate, slopes[k].value, along)
        add_entries(descent, block, i, slopes[k].value, along)
    for k in range(stop - first):
        change = measure_row(descent, reader, reach(reader, first + k), along).product
        change += descent.rule.intercept_gain * total
        descent_rate += slopes[k].value * change
        curvature += slopes[k].curvature * change * change
    if step * curvature > descent_rate:
        step = descent_rate / curvature if descent_rate > 0 else 0
    for k in range(stop - first if block.entry_bounds != NULL else 0):
        i = reach(reader, first + k)
        for e in range(block.entry_bounds[i], block.entry_bounds[i + 1]):
            j = slot_of(descent, block.entry_column[e])
            if j >= descent.iterate.n:
                descent.iterate.coef[j] -= step * along[j]
                along[j] = 0
    move(descent, reader, stop - first, step, -step, along, -step * total)
    memset(along, 0, descent.iterate.n * sizeof(double))
    return 0


cdef int descend(Descent* descent, const Source* source, const ptrdiff_t* order,
                 ptrdiff_t count) except -1 nogil:
    """An epoch, or a part of one, over the rows order[:count]. All must have weight."""
    cdef Reader reader
    cdef Slope* slopes = NULL
    cdef ptrdiff_t first = 0, size = descent.rule.batch_size
    try:
        open_reader(&reader, source, order, count)
        slopes = <Slope*>allocate(min(size, count) * sizeof(Slope))
        while first < count:
            if descent.rule.is_tethered:
                tether(descent, &reader)
            if size == 1:
                step_on_row(descent, &reader, first)
            else:
                step_on_batch(descent, &reader, first, min(first + size, count), slopes)
            first += size
    finally:
        free(slopes)
        close_reader(&reader)
    return 0


cdef class Walker:
    """A descent that Python can hold. `slots` is None, or an int32 array of each column's."""
    cdef Descent descent
    cdef object slots

    def __init__(self, ptrdiff_t n_dense, ptrdiff_t n_slots, slots, tally):
        cdef Descent* descent = &self.descent
        cdef ptrdiff_t j
        self.slots = slots
        open_descent(descent, n_dense, n_slots)
        descent.slots = <const int*>address(slots)
        descent.tally = tally
        for j in range(n_dense, n_slots):
            descent.l2_settled[j] = descent.tally.l2_total
            descent.weight_settled[j] = descent.tally.average_weight

    def __dealloc__(self):
        close_descent(&self.descent)

    def load(self, table):
        """Sets centre, gain, coef, withheld and sum from the rows of `table`, (5, n_slots)."""
        self.exchange(<double*>address(table), True)

    def save(self, table):
        """The reverse of `load`, with every slot settled. Returns the tally."""
        cdef ptrdiff_t j
        for j in range(padded(self.descent.iterate.n), self.descent.n_slots):
            settle(&self.descent, j)
        self.exchange(<double*>address(table), False)
        return self.descent.tally

    cdef void exchange(self, double* table, bint inwards) noexcept:
        cdef ptrdiff_t k, n = self.descent.n_slots
        cdef double* own
        for k in range(N_KEPT):
            own = self.descent.iterate.centre + k * padded(n)
            memcpy(own if inwards else table + k * n, table + k * n if inwards else own,
                   n * sizeof(double))

    def run(self, Rows rows, order, rule):
        """Descends over the rows in `order`. Returns the sum of their losses."""
        cdef const ptrdiff_t* index = <const ptrdiff_t*>address(order)
        cdef ptrdiff_t count = len(order)
        self.descent.rule = rule
        self.descent.tally.loss = 0
        with nogil:
            descend(&self.descent, &rows.source, index, count)
        return self.descent.tally.loss

    def squared_norms(self, Rows rows, order, out):
        """Of the centred rows in `order`, in the metric of the gains."""
        cdef Descent* descent = &self.descent
        cdef double* norms = <double*>address(out)
        cdef const ptrdiff_t* index = <const ptrdiff_t*>address(order)
        cdef ptrdiff_t k, count = len(order)
        cdef Reader reader
        with nogil:
            try:
                open_reader(&reader, &rows.source, index, count)
                for k in range(count):
                    norms[k] = measure_row(descent, &reader, reach(&reader, k),
                                           descent.batch_direction).squared_norm
            finally:
                close_reader(&reader)
