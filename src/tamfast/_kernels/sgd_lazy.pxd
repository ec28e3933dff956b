"""Descent on sparse columns, each brought up to date only when a row has an entry for it."""
from libc.string cimport memset

from .sgd cimport Descent, Lazy, Penalized, Tally
from .simd cimport prefetch
from .visits cimport Entries


cdef inline ptrdiff_t slot_of(const int* slots, ptrdiff_t column) noexcept nogil:
    return slots[column] if slots != NULL else column


cdef inline void change_coef(Lazy* slot, double change, double average_weight) noexcept nogil:
    slot.coef += change
    slot.shortfall += change * average_weight


cdef inline double settle(Lazy* slot, Penalized* rest, double l1_total, double l2_total,
                          double average_weight) noexcept nogil:
    """Gives a slot the penalties of the steps that it has missed. Returns its coefficient."""
    cdef double limit, coef = slot.coef
    if l2_total != 0:
        coef /= 1 + slot.gain * (l2_total - slot.l2_settled)
        slot.l2_settled = l2_total
    if l1_total != 0:
        limit = l1_total * slot.gain
        coef += rest.withheld
        rest.withheld = min(max(coef, -limit), limit)
        coef -= rest.withheld
    if l1_total != 0 or l2_total != 0:
        if average_weight != 0:  # The average counts the new value for those steps.
            slot.shortfall += (coef - slot.coef) * rest.weight_settled
            rest.weight_settled = average_weight
        slot.coef = coef
    return coef


cdef inline void fetch_slots(const Descent* descent, Entries row) noexcept nogil:
    cdef const Tally* tally = &descent.tally
    cdef bint is_penalized = tally.l1_total != 0 or tally.l2_total != 0 != tally.average_weight
    cdef ptrdiff_t e, j
    for e in range(row.count):
        j = slot_of(descent.slots, row.columns[e]) - descent.iterate.n
        prefetch(descent.lazy + j)
        if is_penalized:
            prefetch(descent.penalized + j)


cdef inline double measure_entries(Descent* descent, Entries row, bint along_batch, bint is_plain,
                                   double l2_total, double* norm) noexcept nogil:
    """For a row's lazy slots. Its other entries go to `dense_part`.

    A constant `is_plain` says that there are none such and no L1. It compiles those tests away,
    as does a constant `l2_total`.
    """
    cdef const int* slots = NULL if is_plain else descent.slots
    cdef Lazy* lazy = descent.lazy
    cdef Penalized* penalized = descent.penalized
    cdef ptrdiff_t e, j, n_dense = 0 if is_plain else descent.iterate.n
    cdef double value, product = 0, squared_norm = 0, weight = descent.tally.average_weight
    cdef double l1_total = 0 if is_plain else descent.tally.l1_total
    if n_dense:
        memset(descent.dense_part, 0, n_dense * sizeof(double))
    for e in range(row.count):
        j, value = slot_of(slots, row.columns[e]) - n_dense, row.values[e]
        if not is_plain and j < 0:
            descent.dense_part[j + n_dense] = value
            continue
        if along_batch:
            product += value * descent.lazy_direction[j]
        else:
            product += value * settle(lazy + j, penalized + j, l1_total, l2_total, weight)
        squared_norm += value * lazy[j].gain * value
    norm[0] = squared_norm
    return product


cdef enum Change:
    MOVE, GATHER, FOLLOW


cdef inline void change_entries(const Descent* descent, Entries row, Change change, bint is_plain,
                                double multiple) noexcept nogil:
    """For a row's lazy slots: moves along the row's direction, gathers that into the batch's,
    or follows the batch's and clears it.
    """
    cdef const int* slots = NULL if is_plain else descent.slots
    cdef Lazy* lazy = descent.lazy
    cdef double* along = descent.lazy_direction
    cdef double weight = descent.tally.average_weight
    cdef ptrdiff_t e, j, n_dense = 0 if is_plain else descent.iterate.n
    for e in range(row.count):
        j = slot_of(slots, row.columns[e]) - n_dense
        if not is_plain and j < 0:
            continue
        if change == MOVE:
            change_coef(lazy + j, multiple * (lazy[j].gain * row.values[e]), weight)
        elif change == GATHER:
            along[j] += multiple * (lazy[j].gain * row.values[e])
        else:
            change_coef(lazy + j, multiple * along[j], weight)
            along[j] = 0
