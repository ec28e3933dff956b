"""A stochastic descent that Python can hold, and its state as a table of the user's columns."""
from cython cimport final
from libc.math cimport fabs

import numpy as np

from .columns cimport address
from .sgd cimport Descent, Lazy, Penalized, Tally, close_descent, descend, measure_row, open_descent
from .sgd_lazy cimport settle, slot_of
from .simd cimport padded
from .source cimport Rows
from .visits cimport Reader, close_reader, open_reader, reach


cdef enum:
    # The rows of a table, which are also the first arrays of an `Iterate`.
    CENTRE, GAIN, COEF, WITHHELD, SUM, N_KEPT


@final
cdef class Walker:
    """`slots` is None, or an int32 array of each column's."""
    cdef Descent descent
    cdef object owners

    def __init__(self, ptrdiff_t n_dense, slots, tally, const double[:, ::1] table):
        cdef Descent* descent = &self.descent
        cdef ptrdiff_t column, j, k, n_lazy = table.shape[1] - n_dense
        # Zeros that a rule never touches take no memory.
        lazy, seldom = np.empty(4 * n_lazy + 8), np.zeros(3 * n_lazy + 1)
        self.owners = slots, lazy, seldom
        open_descent(descent, n_dense)
        descent.n_slots, descent.slots = table.shape[1], <const int*>address(slots)
        descent.lazy = <Lazy*>((<size_t>address(lazy) + 63) // 64 * 64)
        descent.penalized = <Penalized*>address(seldom)
        descent.lazy_direction = <double*>(descent.penalized + n_lazy)
        descent.tally = tally
        for column in range(descent.n_slots):
            j = slot_of(descent.slots, column) - n_dense
            if j < 0:
                for k in range(N_KEPT):
                    descent.iterate.centre[k * padded(n_dense) + n_dense + j] = table[k, column]
                continue
            descent.lazy[j] = Lazy(
                table[COEF, column],
                table[COEF, column] * descent.tally.average_weight - table[SUM, column],
                table[GAIN, column], descent.tally.l2_total)
            if descent.tally.l1_total != 0 or descent.tally.average_weight != 0:
                descent.penalized[j] = Penalized(table[WITHHELD, column],
                                                 descent.tally.average_weight)

    def __dealloc__(self):
        close_descent(&self.descent)

    @property
    def n_rows(self):
        return int(self.descent.tally.n_rows)

    def settle(self):
        """Brings every slot up to date. Returns the sums of |coef| and of its square."""
        cdef Descent* descent = &self.descent
        cdef Tally tally = descent.tally
        cdef ptrdiff_t j
        cdef double coef, sizes = 0, squares = 0
        for j in range(-descent.iterate.n, descent.n_slots - descent.iterate.n):
            coef = descent.iterate.coef[-1 - j] if j < 0 else settle(
                descent.lazy + j, descent.penalized + j, tally.l1_total, tally.l2_total,
                tally.average_weight)
            sizes += fabs(coef)
            squares += coef * coef
        return sizes, squares

    def save(self, double[:, ::1] table):
        """Brings the first `table` up to date, once the slots are settled. Returns the tally."""
        cdef Descent* descent = &self.descent
        cdef ptrdiff_t column, j, k, n_dense = descent.iterate.n
        cdef const Lazy* slot
        for column in range(descent.n_slots):
            j = slot_of(descent.slots, column) - n_dense
            if j < 0:
                for k in range(COEF, N_KEPT):
                    table[k, column] = descent.iterate.centre[k * padded(n_dense) + n_dense + j]
                continue
            slot = descent.lazy + j
            table[COEF, column] = slot.coef
            if descent.tally.average_weight != 0:
                table[SUM, column] = slot.coef * descent.tally.average_weight - slot.shortfall
            if descent.tally.l1_total != 0:
                table[WITHHELD, column] = descent.penalized[j].withheld
        return descent.tally

    def run(self, Rows rows, order, ptrdiff_t first, ptrdiff_t stop, rule):
        """Descends over the rows order[first:stop]. Returns the sum of their losses."""
        cdef const ptrdiff_t* index = <const ptrdiff_t*>address(order)
        cdef ptrdiff_t count = len(order)
        self.descent.rule = rule
        self.descent.tally.loss = 0
        with nogil:
            descend(&self.descent, &rows.source, index, count, first, min(stop, count))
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
                    measure_row(descent, &reader, reach(&reader, k), True, norms + k)
            finally:
                close_reader(&reader)
