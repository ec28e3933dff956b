"""The sums of each window of rows, made by adding alone: a row that has left leaves no trace.

Every `window`-th row is an anchor, and each window holds exactly one. The window is a tail, the
rows before its anchor, plus a head, the rest. Heads grow forwards. Tails are summed backwards: all
once, keeping a checkpoint every `stride` rows, then one stride at a time as they are needed.

Sums are an upper triangle of cross-products (width, width), then their low parts if the walk is in
double-double, then the count of rows with weight.
"""
cimport cython
from libc.math cimport NAN, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .blocks cimport sum_error
from .cholesky cimport UNTRUSTED, System, close_system, open_system, penalty_ndim, solve_system
from .columns cimport allocate
from .cursor cimport Cursor, advance, close_cursor, open_cursor, read_block, seek
from .rolling_exact cimport add_exact_outer, add_matrix, solve_exactly
from .source cimport Rows

cdef enum:
    BLOCK_ROWS = 256
    # A head is summed in parts of this many rows, so that its rounding grows slowly.
    PART_ROWS = 4096


cpdef enum Outcome:
    TOO_FEW_ROWS, REGULAR, SINGULAR, UNSOLVED


cdef void add_outer(double* cross, const double* row, double weight, ptrdiff_t m) noexcept nogil:
    cdef ptrdiff_t i, j
    cdef double multiple
    for i in range(m):
        multiple = weight * row[i]
        for j in range(i, m):
            cross[i * m + j] += multiple * row[j]


@cython.final
cdef class Windows:
    """One thread's walk over the windows, which it must be asked for in ascending order."""
    cdef Rows rows
    cdef Cursor head_reader, tail_reader
    cdef System system
    cdef bint is_exact
    cdef ptrdiff_t window, stride, width, size, anchor, next_row, shift_row, open_stride
    cdef double* shift
    cdef double* row
    cdef double* total
    cdef double* head_part
    cdef double* head_rest
    cdef double* tails
    cdef double* checkpoints
    cdef double* exact_penalty

    def __init__(self, Rows rows, ptrdiff_t window, bint fit_intercept, bint is_exact):
        cdef ptrdiff_t m = rows.source.width
        self.rows, self.window, self.is_exact, self.anchor = rows, window, is_exact, -1
        self.width, self.size = m, (1 + is_exact) * m * m + 1
        self.stride = <ptrdiff_t>sqrt(window) + 1 if window < rows.source.n_rows else 0
        open_cursor(&self.head_reader, &rows.source, BLOCK_ROWS)
        open_cursor(&self.tail_reader, &rows.source, BLOCK_ROWS)
        open_system(&self.system, rows.n_columns, rows.n_targets, fit_intercept)
        self.shift = <double*>allocate(sizeof(double) * (8 * m + (4 + 2 * self.stride) * self.size))
        self.row = self.shift + m
        self.exact_penalty = self.row + 7 * m
        self.total = self.exact_penalty + self.size
        self.head_part = self.total + self.size
        self.head_rest = self.head_part + self.size
        self.tails = self.head_rest + self.size
        self.checkpoints = self.tails + self.stride * self.size

    def __dealloc__(self):
        close_cursor(&self.head_reader)
        close_cursor(&self.tail_reader)
        close_system(&self.system)
        free(self.shift)

    cdef double read_row(self, Cursor* reader, ptrdiff_t position) except -1 nogil:
        """Puts the row in `self.row`, and returns its weight."""
        cdef ptrdiff_t j, first, i = position % BLOCK_ROWS, n_sparse = reader.block.n_sparse
        first = position - i
        if reader.span.first != first or reader.span.count == 0:
            seek(reader, first, reader.source.n_rows)
            advance(reader)
            read_block(reader, NULL)
        if n_sparse:
            memset(self.row, 0, n_sparse * sizeof(double))
            for j in range(reader.block.entry_bounds[i], reader.block.entry_bounds[i + 1]):
                self.row[reader.block.entry_column[j]] = reader.block.entry_value[j]
        for j in range(n_sparse, self.width):
            self.row[j] = reader.block.dense[(j - n_sparse) * reader.block.ld + i]
        return 1 if reader.weights == NULL else reader.weights[i]

    cdef int add_row(self, double* sums, Cursor* reader, ptrdiff_t position) except -1 nogil:
        cdef double weight = self.read_row(reader, position)
        cdef ptrdiff_t j, m = self.width
        if weight == 0:
            return 0
        sums[self.size - 1] += 1
        for j in range(m if self.is_exact else 0):
            self.row[m + j] = sum_error(self.row[j], -self.shift[j])
        for j in range(m):
            self.row[j] -= self.shift[j]
        if self.is_exact:
            add_exact_outer(sums, weight, 0, self.row, m)
        else:
            add_outer(sums, self.row, weight, m)
        return 0

    cdef void add_sums(self, double* sums, const double* other) noexcept nogil:
        cdef ptrdiff_t i, m = self.width, size = self.size
        if other[size - 1] == 0:
            return
        if self.is_exact:
            add_matrix(sums, 1, 0, other, m)
            sums[size - 1] += other[size - 1]
        else:
            for i in range(size):
                sums[i] += other[i]

    cdef inline void copy(self, double* sums, const double* other) noexcept nogil:
        memcpy(sums, other, self.size * sizeof(double))

    cdef inline void clear(self, double* sums) noexcept nogil:
        memset(sums, 0, self.size * sizeof(double))

    cdef int restart_head(self, ptrdiff_t oldest) except -1 nogil:
        """Shifts by a row of the window: the last with weight up to the anchor, else the next."""
        cdef ptrdiff_t step, anchor = self.anchor
        self.next_row = anchor
        self.clear(self.head_part)
        self.clear(self.head_rest)
        memset(self.shift, 0, self.width * sizeof(double))
        for step in range(min(anchor + self.window, self.rows.source.n_rows) - oldest):
            self.shift_row = anchor - step if step <= anchor - oldest else oldest + step
            if self.read_row(&self.head_reader, self.shift_row) > 0:
                if self.system.fit_intercept:
                    memcpy(self.shift, self.row, (self.width - 1) * sizeof(double))
                break
        return 0

    cdef int move_anchor(self, ptrdiff_t anchor) except -1 nogil:
        cdef ptrdiff_t length
        cdef double* checkpoint
        self.anchor, self.open_stride = anchor, -1
        self.restart_head(max(anchor - self.window + 1, 0))
        self.clear(self.total)
        for length in range(self.window if anchor else 0):
            if length % self.stride == 0:
                # Each stride is summed from zero, so that rounding grows slowly.
                checkpoint = self.checkpoints + length // self.stride * self.size
                self.copy(checkpoint, self.total)
                self.clear(self.total)
                if length:
                    self.add_sums(checkpoint, checkpoint - self.size)
            self.add_row(self.total, &self.tail_reader, anchor - 1 - length)
        return 0

    cdef double* tail(self, ptrdiff_t length) except NULL nogil:
        """The sums of the `length` rows before the anchor."""
        cdef ptrdiff_t i, index = length // self.stride, shortest = index * self.stride
        cdef double* sums = self.tails
        if index != self.open_stride:
            self.open_stride = index
            self.copy(sums, self.checkpoints + index * self.size)
            for i in range(shortest, length):
                self.copy(sums + self.size, sums)
                sums += self.size
                self.add_row(sums, &self.tail_reader, self.anchor - 1 - i)
        return self.tails + (length - shortest) * self.size

    cdef int sum_window(self, ptrdiff_t last) except -1 nogil:
        """Puts the sums of the window that ends with row `last` in `self.total`."""
        if self.anchor < 0 or last - self.anchor >= self.window:
            self.move_anchor(last - last % self.window)
        if self.shift_row <= last - self.window:  # No row of the tail has weight any more.
            self.restart_head(self.anchor)
        while self.next_row <= last:
            if self.head_part[self.size - 1] == PART_ROWS:
                self.add_sums(self.head_rest, self.head_part)
                self.clear(self.head_part)
            self.add_row(self.head_part, &self.head_reader, self.next_row)
            self.next_row += 1
        self.copy(self.total, self.head_part)
        self.add_sums(self.total, self.head_rest)
        if self.anchor:
            self.add_sums(self.total, self.tail(self.anchor + self.window - 1 - last))
        return 0

    cdef bint fill_empty_columns(self) noexcept nogil:
        """Gives a zero coefficient, the least norm, to what neither rows nor penalty see."""
        cdef ptrdiff_t i, j, m = self.width, d = self.system.n_columns
        cdef ptrdiff_t penalty_step = self.system.penalty.ndim
        cdef bint found = False
        if penalty_step == 2:
            penalty_step = d + 1
        for j in range(d):
            if self.total[j * m + j] == 0 and self.system.penalty.values[j * penalty_step] == 0:
                # A square may have underflowed, so the whole column must vanish.
                for i in range(m):
                    if self.total[min(i, j) * m + max(i, j)] != 0:
                        break
                else:
                    self.total[j * m + j] = 1
                    found = True
        return found

    cdef Outcome solve_total(self, double limit, double* theta) noexcept nogil:
        cdef ptrdiff_t y, m = self.width
        cdef bint singular = self.fill_empty_columns()
        cdef double weight = self.total[m * m - 1], squares
        if (solve_system(&self.system, self.total, self.shift, limit, theta, self.row) == UNTRUSTED
                or self.system.condition > limit):
            return UNSOLVED
        for y in range(self.system.n_columns, m - 1):
            # The condition number shows a poor shift of the columns, but not of the targets.
            squares = self.total[y * m + y]
            if squares > limit * (squares - weight * self.system.mean[y] * self.system.mean[y]):
                return UNSOLVED
        return SINGULAR if singular else REGULAR

    def solve(self, ptrdiff_t start, ptrdiff_t stop, const double[::1] penalty, double min_rows,
              double limit, double[:, :, ::1] thetas, unsigned char[::1] outcomes):
        """Fits the windows that end with these rows, if their condition is within `limit`."""
        cdef ptrdiff_t j, last, n_values = thetas.shape[1] * thetas.shape[2]
        cdef double* theta
        self.system.penalty.values = &penalty[0]
        self.system.penalty.ndim = penalty_ndim(len(penalty), self.system.n_columns)
        with nogil:
            for last in range(start, stop):
                self.sum_window(last)
                theta = &thetas[last, 0, 0]
                if self.total[self.size - 1] >= min_rows:
                    outcomes[last] = self.solve_total(limit, theta)
                else:
                    for j in range(n_values):
                        theta[j] = NAN

    def solve_exactly(self, const Py_ssize_t[::1] lasts, const double[:, ::1] root,
                      double[:, :, ::1] thetas, unsigned char[::1] outcomes):
        """Fits the windows that end with the rows `lasts`, for a penalty P = root' root."""
        cdef ptrdiff_t i, rank, m = self.width, d = self.system.n_columns
        with nogil:
            self.clear(self.exact_penalty)
            for i in range(root.shape[0]):
                memset(self.row, 0, 2 * m * sizeof(double))
                memcpy(self.row, &root[i, 0], d * sizeof(double))
                add_exact_outer(self.exact_penalty, 1, 0, self.row, m)
            for i in range(lasts.shape[0]):
                self.sum_window(lasts[i])
                if root.shape[0]:
                    add_matrix(self.total, self.total[m * m - 1], self.total[2 * m * m - 1],
                               self.exact_penalty, m)
                rank = solve_exactly(self.total, self.shift, d, m, self.system.fit_intercept,
                                     self.row, &thetas[lasts[i], 0, 0])
                outcomes[lasts[i]] = UNSOLVED if rank < 0 else SINGULAR if rank < d else REGULAR
