"""Lasso paths on a Gram, sweeps on columns, and the passes that screen a wide design.

Arrays are C-contiguous float64 unless stated, and `settings` is a `solvers.lasso.problem.Settings`.
"""
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, fabs, isfinite
from libc.string cimport memcpy

from .blocks cimport estimate_shift, gram_block_rows, mirror, sum_problem
from .columns cimport address
from .coordinate cimport (BATCH, Descent, Loops, Net, best_coordinate, close_descent,
                          hasten_factor, iterate, open_descent, relative_gap, tf_lasso_at)
from .cursor cimport Cursor, close_cursor, open_cursor
from .simd cimport kernels
from .source cimport Rows

BATCH_SIZE = BATCH
# Multiplications in one call, between checks for Ctrl-C.
cdef double SLICE = 1e8
# Newton steps that have not converged after so many iterations are held back by their damping.
cdef ptrdiff_t STALLED = 500


def sum_rows(Rows rows, bint shifted, shift, cross):
    """Z'WZ of one small problem in a single call. `shift` and `cross` start as zeros."""
    cdef Cursor cursor
    cdef double* offset = <double*>address(shift)
    cdef double* out = <double*>address(cross)
    with nogil:
        try:
            open_cursor(&cursor, &rows.source, gram_block_rows(&rows.source))
            if shifted:
                estimate_shift(&cursor, 0, offset)
            sum_problem(&cursor, 0, offset, out)
            mirror(out, rows.source.width)
        finally:
            close_cursor(&cursor)


def to_moments(shift, cross, bint fit_intercept):
    """Turns sums, in place, into means and mean centred products. False if they are not finite.

    A column whose spread is rounding error gets a zero on the diagonal.
    """
    cdef double* mean = <double*>address(shift)
    cdef double* matrix = <double*>address(cross)
    cdef ptrdiff_t i, j, width = len(shift)
    cdef double* offset = matrix + (width - 1) * width
    cdef double* row
    cdef double square, total = offset[width - 1]
    cdef bint finite = 0 < total < INFINITY
    for j in range(width - 1):
        offset[j] = offset[j] / total if fit_intercept else 0
        mean[j] += offset[j]
    for i in range(width - 1):
        row = matrix + i * width
        square = row[i] / total
        finite &= isfinite(square) != 0
        for j in range(width - 1):
            row[j] = row[j] / total - offset[i] * offset[j]
        if row[i] <= 1e-14 * square:
            row[i] = 0
    return finite


cdef class GramPath:
    """One target's solutions along decreasing alphas, each starting from the last.

    Where rounding keeps the Gram from deciding, the gap is infinite and `is_undecided` is set.
    """
    cdef readonly bint is_undecided
    cdef Descent descent
    cdef Net net
    cdef object owners
    cdef double l1_ratio, tol, y_mean
    cdef ptrdiff_t max_iter, position, n_alphas, n_iter
    cdef const double* alphas
    cdef const double* mean
    cdef double* coefs
    cdef double* reports

    def __dealloc__(self):
        close_descent(&self.descent)

    def open(self, settings, factors, gram, xty, double total, mean, double y_mean, start,
             alphas, coefs, reports):
        """Aims to fill `coefs` (alphas, d) and `reports` (alphas, 3): intercept, gap, iterations.

        The Gram is the corner of `gram`. It may have grown since the last call, but not changed.
        """
        self.owners = (factors, gram, xty, mean, alphas, coefs, reports)
        self.l1_ratio, _, self.net.positive, self.tol, self.max_iter = settings
        self.net.factors = <double*>address(factors)
        self.mean, self.y_mean = <double*>address(mean), y_mean
        self.alphas, self.n_alphas = <double*>address(alphas), len(alphas)
        self.coefs, self.reports = <double*>address(coefs), <double*>address(reports)
        self.position = self.n_iter = self.is_undecided = 0
        open_descent(&self.descent, coefs.shape[1], <double*>address(gram), len(gram),
                     <double*>address(xty), total, <double*>address(start))

    def advance(self):
        """Works for a short while. Returns whether the path is complete."""
        cdef Descent* descent = &self.descent
        cdef double gap, deadline = descent.spent + SLICE
        cdef double* report
        cdef bint is_blurred
        with nogil:
            while self.position < self.n_alphas and descent.spent < deadline:
                self.net.l1 = self.alphas[self.position] * self.l1_ratio
                self.net.l2 = self.alphas[self.position] * (1 - self.l1_ratio)
                gap = iterate(descent, &self.net, self.n_iter == 0)
                self.n_iter += 1
                if not gap + descent.hidden <= self.tol:
                    is_blurred = not gap > descent.hidden
                    if descent.is_stationary and (is_blurred or self.n_iter >= STALLED):
                        gap, self.is_undecided = INFINITY, True
                    elif self.n_iter < self.max_iter:
                        if is_blurred:
                            hasten_factor(descent)
                        continue
                memcpy(self.coefs + self.position * descent.n, descent.coef,
                       descent.n * sizeof(double))
                report = self.reports + 3 * self.position
                report[0] = self.y_mean - descent.loops.dot(descent.n, self.mean, descent.coef)
                report[1], report[2] = gap + descent.hidden, self.n_iter
                self.position, self.n_iter = self.position + 1, 0
        return self.position == self.n_alphas


cdef class ColumnDescent:
    """Coordinate descent that keeps a residual, on more columns than a Gram could hold.

    Column j is its `values` less ``offsets[j] * roots``, for the unit vector `roots` of the rows'
    weights. Dense columns have no `bounds` (intp) or `rows` (int32).
    """
    cdef object owners
    cdef Net net
    cdef ptrdiff_t n, n_rows
    cdef const ptrdiff_t* bounds
    cdef const int* rows
    cdef const double* values
    cdef const double* offsets
    cdef const double* squares
    cdef const double* roots
    cdef const Loops* loops

    def __init__(self, values, bounds, rows, offsets, squares, roots, factors, bint positive):
        self.owners = (values, bounds, rows, offsets, squares, roots, factors)
        self.n, self.n_rows = len(squares), len(roots)
        self.bounds, self.rows = <ptrdiff_t*>address(bounds), <int*>address(rows)
        self.values, self.offsets = <double*>address(values), <double*>address(offsets)
        self.squares, self.roots = <double*>address(squares), <double*>address(roots)
        self.net = Net(0, 0, <double*>address(factors), positive)
        self.loops = tf_lasso_at(kernels().level)

    def set_penalty(self, double l1, double l2):
        self.net.l1, self.net.l2 = l1, l2

    cdef inline double dot(self, ptrdiff_t j, const double* residual) noexcept nogil:
        cdef ptrdiff_t e
        cdef double total = 0
        if self.bounds == NULL:
            return self.loops.dot(self.n_rows, self.values + j * self.n_rows, residual)
        for e in range(self.bounds[j], self.bounds[j + 1]):
            total += self.values[e] * residual[self.rows[e]]
        return total

    cdef inline void add(self, ptrdiff_t j, double step, double* residual) noexcept nogil:
        cdef ptrdiff_t e
        if self.bounds == NULL:
            self.loops.axpy(self.n_rows, step, self.values + j * self.n_rows, residual)
            return
        for e in range(self.bounds[j], self.bounds[j + 1]):
            residual[self.rows[e]] += step * self.values[e]

    def sweep(self, coefs, residuals, bint only_nonzero):
        """Updates both in place. Returns the sum of the steps' squared lengths."""
        cdef double* coef = <double*>address(coefs)
        cdef double* residual = <double*>address(residuals)
        cdef ptrdiff_t j
        # The residual lacks `level * roots` until the end, so that steps stay sparse.
        cdef double corr, best, step, level = 0, moved = 0
        with nogil:
            for j in range(self.n):
                if only_nonzero and coef[j] == 0:
                    continue
                corr = self.dot(j, residual) + level * self.offsets[j]
                best = best_coordinate(&self.net, j, coef[j], corr, self.squares[j])
                step, coef[j] = best - coef[j], best
                if step != 0:
                    self.add(j, -step, residual)
                    level += step * self.offsets[j]
                    moved += step * step * self.squares[j]
            self.loops.axpy(self.n_rows, level, self.roots, residual)
        return moved

    def subtract_fit(self, coefs, residuals):
        """residuals -= X coefs."""
        cdef const double* coef = <double*>address(coefs)
        cdef double* residual = <double*>address(residuals)
        cdef ptrdiff_t j
        with nogil:
            for j in range(self.n):
                if coef[j] != 0:
                    self.add(j, -coef[j], residual)
            self.loops.axpy(self.n_rows, self.loops.dot(self.n, coef, self.offsets), self.roots,
                            residual)

    def correlate(self, residuals, corrs):
        """corrs = X' residuals."""
        cdef const double* residual = <double*>address(residuals)
        cdef double* corr = <double*>address(corrs)
        cdef ptrdiff_t j
        cdef double level
        with nogil:
            level = self.loops.dot(self.n_rows, self.roots, residual)
            for j in range(self.n):
                corr[j] = self.dot(j, residual) - level * self.offsets[j]

    def gap(self, coefs, corrs, double rss, double total):
        """Infinite where the coefficients cancel too far for it to be known."""
        cdef double hidden
        cdef double gap = relative_gap(&self.net, self.n, <double*>address(coefs),
                                       <double*>address(corrs), self.squares, rss, total, 1,
                                       &hidden)
        return gap if isfinite(hidden) else INFINITY


def correlate_dense(X, residuals, corrs):
    """corrs (d, BATCH) += X' residuals (n, BATCH), for float32 or float64 X of any strides."""
    cdef const double* residual = <double*>address(residuals)
    cdef double* corr = <double*>address(corrs)
    cdef Py_buffer view
    PyObject_GetBuffer(X, &view, PyBUF_RECORDS_RO)
    with nogil:
        tf_lasso_at(kernels().level).correlate_dense(
            <const char*>view.buf, view.itemsize == 4, view.shape[0], view.shape[1],
            view.strides[0], view.strides[1], residual, corr)
    PyBuffer_Release(&view)


def correlate_sparse(const ptrdiff_t[::1] bounds, rows, values, residuals, corrs):
    """As `correlate_dense`, for the compressed columns between `bounds`."""
    cdef const int* row = <int*>address(rows)
    cdef const double* value = <double*>address(values)
    cdef const double* residual = <double*>address(residuals)
    cdef double* corr = <double*>address(corrs)
    with nogil:
        tf_lasso_at(kernels().level).correlate_sparse(
            &bounds[0], row, value, bounds.shape[0] - 1, residual, corr)


def screen(const double[:, ::1] corrs, const double[::1] reciprocals, bint positive,
           ptrdiff_t count, ptrdiff_t ahead, double[::1] excess, double[::1] forecast):
    """Compares columns with the L1 weights of `count` solutions, whose residuals came divided by
    their alphas. `reciprocals` are those of the penalty factors, or zero to pass over a column.

    Writes each column's largest ratio of correlation to weight, and the ratio that its trend gives
    `ahead` alphas later. Returns how many solutions precede the first with a ratio above one.
    """
    cdef ptrdiff_t j, b, n_optimal = count, middle = (count - 1) // 2, last = count - 1
    cdef double ratio, largest, reach = ahead / <double>max(last - middle, 2)
    with nogil:
        for j in range(corrs.shape[0]):
            largest = 0
            for b in range(count):
                largest = max(largest, corrs[j, b] if positive else fabs(corrs[j, b]))
            excess[j] = largest * reciprocals[j]
            ratio = corrs[j, last] + reach * (corrs[j, last] - corrs[j, middle])
            forecast[j] = max(largest, ratio if positive else fabs(ratio)) * reciprocals[j]
            if excess[j] > 1:
                for b in range(n_optimal - 1, -1, -1):
                    if (corrs[j, b] if positive else fabs(corrs[j, b])) * reciprocals[j] > 1:
                        n_optimal = b
    return n_optimal
