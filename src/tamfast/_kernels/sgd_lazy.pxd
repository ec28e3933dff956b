"""Descent on sparse columns, each brought up to date only when a row has an entry for it."""
from libc.string cimport memset

from .sgd cimport Descent, Lazy
from .simd cimport prefetch
from .visits cimport Entries


cdef inline ptrdiff_t slot_of(const int* slots, ptrdiff_t column) noexcept nogil:
    return slots[column] if slots != NULL else column


cdef inline void settle(Lazy* slot, double l1_total, double l2_total,
                        double average_weight) noexcept nogil:
    """Gives a slot the penalties and the averaging of the steps that it has missed."""
    cdef double limit, coef = slot.coef
    if l2_total != 0:
        coef /= 1 + slot.gain * (l2_total - slot.l2_settled)
        slot.l2_settled = l2_total
    if l1_total != 0:
        limit = l1_total * slot.gain
        coef += slot.withheld
        slot.withheld = min(max(coef, -limit), limit)
        coef -= slot.withheld
    slot.sum += coef * (average_weight - slot.weight_settled)
    slot.coef, slot.weight_settled = coef, average_weight


cdef inline void fetch_slots(const Descent* descent, Entries row) noexcept nogil:
    cdef ptrdiff_t e
    for e in range(row.count):
        prefetch(descent.lazy + (slot_of(descent.slots, row.columns[e]) - descent.iterate.n))


cdef inline double measure_entries(Descent* descent, Entries row, bint along_batch, bint is_plain,
                                   double* norm) noexcept nogil:
    """For a row's lazy slots. Its other entries go to `dense_part`.

    A constant `is_plain` says that there are none such and no L1, and compiles those tests away.
    """
    cdef const int* slots = NULL if is_plain else descent.slots
    cdef const int* columns = row.columns
    cdef const double* values = row.values
    cdef Lazy* lazy = descent.lazy
    cdef Lazy* slot
    cdef ptrdiff_t e, j, n_dense = 0 if is_plain else descent.iterate.n
    cdef double product = 0, squared_norm = 0, average_weight = descent.tally.average_weight
    cdef double l2_total = descent.tally.l2_total
    cdef double l1_total = 0 if is_plain else descent.tally.l1_total
    if n_dense:
        memset(descent.dense_part, 0, n_dense * sizeof(double))
    for e in range(row.count):
        j = slot_of(slots, columns[e])
        if not is_plain and j < n_dense:
            descent.dense_part[j] = values[e]
            continue
        slot = lazy + (j - n_dense)
        if along_batch:
            product += values[e] * slot.batch_direction
        else:
            settle(slot, l1_total, l2_total, average_weight)
            product += values[e] * slot.coef
        squared_norm += values[e] * slot.gain * values[e]
    norm[0] = squared_norm
    return product


cdef enum Change:
    MOVE, GATHER, FOLLOW


cdef inline void change_entries(const Descent* descent, Entries row, Change change,
                                double multiple) noexcept nogil:
    """For a row's lazy slots: moves along the row's direction, gathers that into the batch's,
    or follows the batch's and clears it.
    """
    cdef const int* slots = descent.slots
    cdef Lazy* slot
    cdef ptrdiff_t e, j
    for e in range(row.count):
        j = slot_of(slots, row.columns[e])
        if j < descent.iterate.n:
            continue
        slot = descent.lazy + (j - descent.iterate.n)
        if change == MOVE:
            slot.coef += multiple * (slot.gain * row.values[e])
        elif change == GATHER:
            slot.batch_direction += multiple * (slot.gain * row.values[e])
        else:
            slot.coef += multiple * slot.batch_direction
            slot.batch_direction = 0
