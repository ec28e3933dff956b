"""The kernels behind a plain C interface, for ``from tamfast cimport cython_api``.

The only error that these kernels raise on dense rows is MemoryError. A `return` inside `finally`
discards it, so that the caller gets a status instead.
"""
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY, isfinite
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ._kernels cimport blocks, cholesky, coordinate, sgd, sgd_loops
from ._kernels.columns cimport FLOAT64, Column, allocate
from ._kernels.cursor cimport Cursor, Source, advance, close_cursor, open_cursor, seek
from ._kernels.source cimport fill_dense


cdef struct Table:
    # The caller's rows. Every field that `open_table` does not set is zero.
    Source source
    Cursor cursor
    Column target


cdef inline Column column_at(const void* first, Py_ssize_t stride) noexcept nogil:
    return Column(<const char*>first, stride, 0, FLOAT64)


cdef inline bint is_width(Py_ssize_t n_columns) noexcept nogil:
    return 0 <= n_columns <= INT_MAX - 2


cdef inline bint is_size(double value) noexcept nogil:
    return 0 <= value < INFINITY


cdef bint are_sizes(const double* values, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    """True for NULL too."""
    cdef Py_ssize_t i
    for i in range(count if values != NULL else 0):
        if not is_size(values[i * step]):
            return False
    return True


cdef int open_table(Table* table, const double* X, Py_ssize_t n_rows, Py_ssize_t n_columns,
                    Py_ssize_t row_stride, Py_ssize_t column_stride, const double* y,
                    const double* weights) except -1 nogil:
    """`close_table` must follow, also after an error."""
    cdef Source* source = &table.source
    cdef Py_ssize_t j
    memset(table, 0, sizeof(Table))
    source.n_rows, source.n_problems = n_rows, 1
    source.n_columns, source.width = n_columns, n_columns + 2
    source.fill = fill_dense
    source.weights = column_at(weights, sizeof(double))
    table.target = column_at(y, sizeof(double))
    source.targets.columns, source.targets.n_columns = &table.target, 1
    source.design.n_columns, source.design.column_stride = n_columns, column_stride
    source.design.columns = <Column*>allocate(n_columns * sizeof(Column))
    for j in range(n_columns):
        source.design.columns[j] = column_at(<const char*>X + j * column_stride, row_stride)
    return 0


cdef void close_table(Table* table) noexcept nogil:
    close_cursor(&table.cursor)
    free(table.source.design.columns)


cdef int choose_shift(const double* X, Py_ssize_t n_rows, Py_ssize_t n_columns,
                      Py_ssize_t row_stride, Py_ssize_t column_stride, const double* y,
                      const double* weights, double* shift) noexcept nogil:
    cdef Table table
    cdef int status = NO_MEMORY
    if n_rows < 0 or not is_width(n_columns):
        return BAD_ARGUMENT
    try:
        open_table(&table, X, n_rows, n_columns, row_stride, column_stride, y, weights)
        open_cursor(&table.cursor, &table.source, blocks.gram_block_rows(&table.source))
        blocks.estimate_shift(&table.cursor, 0, shift)
        status = OK
    finally:
        close_table(&table)
        return status


cdef int add_gram(const double* X, Py_ssize_t n_rows, Py_ssize_t n_columns,
                  Py_ssize_t row_stride, Py_ssize_t column_stride, const double* y,
                  const double* weights, const double* shift, double* cross) noexcept nogil:
    cdef Table table
    cdef Py_ssize_t width = n_columns + 2
    cdef int status = NO_MEMORY
    if n_rows < 0 or not is_width(n_columns) or not are_sizes(weights, n_rows, 1):
        return BAD_ARGUMENT
    try:
        open_table(&table, X, n_rows, n_columns, row_stride, column_stride, y, weights)
        open_cursor(&table.cursor, &table.source, blocks.gram_block_rows(&table.source))
        seek(&table.cursor, 0, n_rows)
        while advance(&table.cursor):
            blocks.add_block(&table.cursor, shift, cross)
        blocks.mirror(cross, width)
        status = OK if are_sizes(cross, width, width + 1) else NOT_FINITE
    finally:
        close_table(&table)
        return status


cdef int solve_gram(Py_ssize_t n_columns, const double* cross, const double* shift,
                    bint fit_intercept, const double* penalty, int penalty_ndim, double* theta,
                    double* rss, double* condition) noexcept nogil:
    cdef cholesky.System system
    cdef int found
    cdef Py_ssize_t j
    cdef int status = NO_MEMORY
    # Beyond this width the size of `cross` in bytes does not fit in 63 bits.
    if not (0 <= n_columns < 1 << 29 and 0 <= penalty_ndim <= 2 and penalty != NULL and are_sizes(
            penalty, n_columns if penalty_ndim else 1, n_columns + 1 if penalty_ndim == 2 else 1)):
        return BAD_ARGUMENT
    for j in range(0 if fit_intercept else n_columns + 1):
        if shift[j] != 0:
            return BAD_ARGUMENT
    try:
        cholesky.open_system(&system, n_columns, 1, fit_intercept)
        system.penalty = cholesky.Penalty(penalty, penalty_ndim)
        found = cholesky.solve_system(&system, cross, shift, 0, theta, rss)
        condition[0] = system.condition
        status = (OK if found == cholesky.SOLVED else
                  INEXACT if found == cholesky.NEEDS_ROWS else UNTRUSTED)
    finally:
        cholesky.close_system(&system)
        return status


cdef int coordinate_descent(Py_ssize_t n_columns, const double* xtx, Py_ssize_t row_stride,
                            const double* xty, double yty, double l1, double l2,
                            const double* factors, bint positive, double tol, Py_ssize_t max_iter,
                            double* coef, double* gap) noexcept nogil:
    cdef coordinate.Descent descent
    cdef coordinate.Net net = coordinate.Net(l1, l2, factors, positive)
    cdef Py_ssize_t j, n_iter, ld = row_stride // <Py_ssize_t>sizeof(double)
    cdef bint is_blurred = False
    cdef int status = NO_MEMORY
    if not (is_width(n_columns) and row_stride % sizeof(double) == 0 and max_iter > 0
            and is_size(l1) and is_size(l2) and is_size(tol) and are_sizes(factors, n_columns, 1)):
        return BAD_ARGUMENT
    if not (is_size(yty) and are_sizes(xtx, n_columns, ld + 1)):
        return NOT_FINITE
    for j in range(n_columns):
        if not (isfinite(xty[j]) and isfinite(coef[j])):
            return NOT_FINITE
    memset(&descent, 0, sizeof(descent))
    try:
        coordinate.open_descent(&descent, n_columns, xtx, ld, xty, yty, coef)
        for n_iter in range(max_iter):
            gap[0] = coordinate.iterate(&descent, &net, n_iter == 0)
            is_blurred = not gap[0] > descent.hidden
            gap[0] += descent.hidden
            if gap[0] <= tol or is_blurred and descent.is_stationary:
                break
            if is_blurred:
                coordinate.hasten_factor(&descent)
        memcpy(coef, descent.coef, n_columns * sizeof(double))
        status = (OK if gap[0] <= tol else
                  INEXACT if is_blurred and descent.is_stationary else NOT_CONVERGED)
    finally:
        coordinate.close_descent(&descent)
        return status


cdef int sgd_epoch(const double* X, Py_ssize_t n_rows, Py_ssize_t n_columns,
                   Py_ssize_t row_stride, Py_ssize_t column_stride, const double* y,
                   const double* weights, const Py_ssize_t* order, Py_ssize_t count,
                   const double* centre, const double* gain, bint fit_intercept,
                   double huber_epsilon, double l1, double l2, double step, Py_ssize_t batch_size,
                   double* theta, double* loss) noexcept nogil:
    cdef Table table
    cdef sgd.Descent descent
    cdef sgd_loops.Iterate* iterate = &descent.iterate
    cdef Py_ssize_t i, j
    cdef int status = NO_MEMORY
    if not (is_width(n_columns) and count >= 0 and batch_size > 0 and huber_epsilon > 0
            and is_size(l1) and is_size(l2) and is_size(step) and are_sizes(gain, n_columns, 1)
            and (fit_intercept or centre == NULL)):
        return BAD_ARGUMENT
    for i in range(count):
        if not 0 <= order[i] < n_rows or weights != NULL and not is_size(weights[order[i]]):
            return BAD_ARGUMENT
    descent.memory = NULL
    try:
        open_table(&table, X, n_rows, n_columns, row_stride, column_stride, y, weights)
        sgd.open_descent(&descent, n_columns)
        descent.rule = sgd.Rule(
            loss=sgd.HUBER, epsilon=huber_epsilon, l1=l1, l2=l2, weight_unit=1, step=step,
            horizon=1, power=0, follows_residuals=False, batch_size=batch_size,
            average_from=INFINITY, favours_late=False, intercept_gain=fit_intercept != 0,
            is_tethered=False)
        descent.tally.intercept = theta[n_columns]
        for j in range(n_columns):
            iterate.coef[j] = theta[j]
            iterate.gain[j] = gain[j] if gain != NULL else 1
            iterate.centre[j] = centre[j] if centre != NULL else 0
            descent.tally.intercept += iterate.centre[j] * theta[j]
        sgd.descend(&descent, &table.source, <const ptrdiff_t*>order, count, 0, count)
        for j in range(n_columns):
            descent.tally.intercept -= iterate.centre[j] * iterate.coef[j]
        loss[0] = descent.tally.loss
        status = OK if isfinite(descent.tally.loss + descent.tally.intercept) else NOT_FINITE
        if status == OK:
            memcpy(theta, iterate.coef, n_columns * sizeof(double))
            theta[n_columns] = descent.tally.intercept
    finally:
        sgd.close_descent(&descent)
        close_table(&table)
        return status
