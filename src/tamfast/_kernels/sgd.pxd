from .cursor cimport Source
from .sgd_loops cimport Iterate, Loops
from .visits cimport Reader


cpdef enum Loss:
    SQUARED, HUBER, EPSILON_INSENSITIVE, SQUARED_EPSILON_INSENSITIVE


cdef struct Rule:
    int loss
    double epsilon, l1, l2
    double weight_unit  # Weights are multiplied by this.
    # After t rows a batch's step is step * (1 + t / horizon) ** -power.
    double step, horizon, power
    bint follows_residuals  # Whether the step is divided by the loss's typical curvature.
    ptrdiff_t batch_size
    # From this row on, the iterate after t rows counts in the average: t^2 times if `favours_late`.
    double average_from
    bint favours_late
    double intercept_gain
    bint is_tethered  # Holds the intercept at centre'coef, so that the uncentred model has none.


cdef struct Tally:
    double intercept, intercept_sum  # Of the centred columns.
    double n_rows, average_weight
    double l1_total, l2_total  # The penalties times the steps, summed.
    double residual_size  # Tracks the upper quartile of the absolute residuals.
    double loss  # Weighted, summed over the rows as each was met.


cdef struct Lazy:
    # What every step needs of a sparse column, in half a cache line.
    double coef
    double shortfall  # How far the sum of its iterates is below coef * `average_weight`.
    double gain
    double l2_settled  # `l2_total` when it was last settled.


cdef struct Penalized:
    # What only an L1 penalty, or the average under any penalty, needs of a sparse column.
    double withheld
    double weight_settled  # `average_weight` when it was last settled.


cdef struct Descent:
    Rule rule
    Tally tally
    # A column's values are in a slot. The first `iterate.n` slots are updated at every step; the
    # others are `lazy`, and updated only when a sparse row has an entry for them.
    Iterate iterate
    Lazy* lazy
    Penalized* penalized
    double* lazy_direction  # Of a batch.
    const Loops* loops
    ptrdiff_t n_slots
    const int* slots  # Each column's, or NULL if it is the column's number.
    double* batch_direction
    double* dense_part  # Of a sparse row.
    void* memory


cdef int open_descent(Descent* descent, ptrdiff_t n_dense) except -1 nogil
cdef void close_descent(Descent* descent) noexcept nogil
cdef double measure_row(Descent* descent, Reader* reader, ptrdiff_t i, bint along_batch,
                        double* norm) noexcept nogil
cdef int descend(Descent* descent, const Source* source, const ptrdiff_t* order, ptrdiff_t count,
                 ptrdiff_t first, ptrdiff_t stop) except -1 nogil
