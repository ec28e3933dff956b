"""Row sources over dense and sparse arrays, and what all sources share."""
from libc.limits cimport INT_MAX
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from .columns cimport (INT32, Column, Span, address, describe, read_column, read_matrix,
                       single_column)
from .cursor cimport problem_start, reserve_entries
from .simd cimport prefetch


cdef inline double read_cost(Rows rows) noexcept:
    cdef double n_dense = rows.source.width - rows.source.n_sparse
    return rows.source.fill_cost + 0.4 * n_dense + 1.5 * rows.n_stored


cdef class Rows:
    """A design with its targets, weights and groups, read in place. The caller checks shapes."""

    def __dealloc__(self):
        free(self.source.design.columns)
        free(self.source.targets.columns)

    cdef int hold(self, Matrix* matrix, object columns, bint stacked) except -1:
        """Describes `columns`, and keeps them alive."""
        if self.owners is None:
            self.owners = []
        self.owners.append(columns)
        return describe(matrix, columns, stacked)

    cdef int attach(self, object targets, object weights, object groups, bint stacked) except -1:
        """Completes a source whose design is set. `groups` is None or (bounds, order)."""
        cdef Source* source = &self.source
        self.hold(&source.targets, [] if targets is None else targets, stacked)
        source.width = source.n_columns + source.targets.n_columns + 1
        if source.width > INT_MAX:
            raise ValueError(f"X has {source.n_columns:,} columns; the limit is {INT_MAX - 2:,}")
        self.owners += [weights, groups]
        if weights is not None:
            source.weights = single_column(weights, stacked)
        if groups is not None:
            source.n_problems = len(groups[0]) - 1
            source.bounds = <const ptrdiff_t*>address(groups[0])
            source.order = <const ptrdiff_t*>address(groups[1])
        return 0

    @property
    def n_columns(self):
        return self.source.n_columns

    @property
    def n_targets(self):
        return self.source.targets.n_columns

    @property
    def width(self):
        return self.source.width

    @property
    def n_dense(self):
        return self.source.width - self.source.n_sparse

    @property
    def read_cost(self):
        """Of reading one row, in the units of `data.threads.Split`."""
        return read_cost(self)

    @property
    def gram_cost(self):
        """Of reading one row and adding it to a Gram."""
        cdef double n_dense = self.source.width - self.source.n_sparse, stored = self.n_stored
        return read_cost(self) + 0.01 * n_dense * n_dense + 0.1 * stored * (stored + 2 * n_dense)

    @property
    def n_nonzero(self):
        """Values in a row of a block, on average."""
        return self.n_stored + self.n_dense

    @property
    def n_problems(self):
        return self.source.n_problems

    @property
    def n_positions(self):
        return problem_start(&self.source, self.source.n_problems)

    @property
    def most_rows(self):
        """The size of the largest problem."""
        cdef ptrdiff_t problem, most = 0
        for problem in range(self.source.n_problems):
            most = max(most, problem_start(&self.source, problem + 1)
                       - problem_start(&self.source, problem))
        return most

    def span(self, ptrdiff_t problem):
        """The positions of one problem's rows, as (start, stop)."""
        return problem_start(&self.source, problem), problem_start(&self.source, problem + 1)


cdef class DenseRows(Rows):
    """`X` is a list of columns or an array; with `n_stacked`, every array has that first axis."""

    def __init__(self, X, ptrdiff_t n_rows, targets=None, weights=None, groups=None,
                 ptrdiff_t n_stacked=0):
        self.hold(&self.source.design, X, n_stacked > 0)
        self.source.n_columns = self.source.design.n_columns
        self.source.n_rows = n_rows
        self.source.n_problems = max(n_stacked, 1)
        self.source.fill = fill_dense
        self.attach(targets, weights, groups, n_stacked > 0)


cdef class OffsetRows(DenseRows):
    """Each row of `X` less its own offset: the centring of a wide design, read transposed."""
    cdef Column offsets

    def __init__(self, X, offsets, weights=None):
        super().__init__(X, len(X), None, weights)
        self.owners.append(offsets)
        self.offsets = single_column(offsets, False)
        self.source.context = &self.offsets
        self.source.fill = fill_offset


cdef class SparseRows(Rows):
    """`X` is a CSR matrix in canonical form, with contiguous arrays."""
    cdef Column[3] parts  # indptr, indices, data

    def __init__(self, X, targets=None, weights=None, groups=None):
        self.owners = [X.indptr, X.indices, X.data]
        for i in range(3):
            self.parts[i] = single_column(self.owners[i], False)
        self.source.n_rows, self.source.n_columns = X.shape
        self.source.n_sparse = self.source.n_columns
        self.source.has_entries = True
        self.source.n_problems = 1
        self.source.fill = fill_sparse
        self.source.context = self.parts
        self.attach(targets, weights, groups, False)
        self.n_stored = X.nnz / max(X.shape[0], 1)


cdef int fill_dense(Cursor* cursor, const double* shift) except -1 nogil:
    read_matrix(cursor.simd, &cursor.source.design, &cursor.span, shift, cursor.block.dense,
                cursor.block.ld)
    return 0


cdef int fill_offset(Cursor* cursor, const double* shift) except -1 nogil:
    cdef double* offsets = cursor.work
    cdef double* x
    cdef ptrdiff_t i, j, count = cursor.span.count
    fill_dense(cursor, shift)
    read_column(cursor.simd, <const Column*>cursor.source.context, &cursor.span, 0, offsets)
    for j in range(cursor.source.n_columns):
        x = cursor.block.dense + j * cursor.block.ld
        for i in range(count):
            x[i] -= offsets[i]
    return 0


cdef inline int64_t integer_at(const Column* column, ptrdiff_t i) noexcept nogil:
    if column.kind == INT32:
        return (<const int32_t*>column.data)[i]
    return (<const int64_t*>column.data)[i]


cdef int fill_sparse(Cursor* cursor, const double* shift) except -1 nogil:
    cdef const Column* parts = <const Column*>cursor.source.context
    cdef Column indices = parts[1]
    cdef const Span* span = &cursor.span
    cdef ptrdiff_t* bounds = cursor.block.entry_bounds
    cdef ptrdiff_t i, e, row, first, stop, n_columns = cursor.source.n_columns
    cdef int* columns
    cdef bint outside = False
    cdef Span entries = Span(0, 0, 0, NULL)
    bounds[0] = 0
    for i in range(span.count):
        row = span.index[i] if span.index != NULL else span.first + i
        first = integer_at(parts, row)
        bounds[i + 1] = bounds[i] + integer_at(parts, row + 1) - first
        if span.index != NULL:
            prefetch(indices.data + first * indices.stride)
            prefetch(parts[2].data + first * parts[2].stride)
    reserve_entries(cursor, bounds[span.count])
    i = 0
    while i < span.count:
        # Consecutive rows are one stretch of entries.
        stop = i + 1 if span.index != NULL else span.count
        while stop < span.count and span.index[stop] == span.index[stop - 1] + 1:
            stop += 1
        entries.first = integer_at(parts, span.index[i] if span.index != NULL else span.first)
        entries.count = bounds[stop] - bounds[i]
        read_column(cursor.simd, parts + 2, &entries, 0, cursor.block.entry_value + bounds[i])
        columns = cursor.block.entry_column + bounds[i]
        for e in range(entries.count):
            columns[e] = <int>integer_at(&indices, entries.first + e)
            outside |= <unsigned int>columns[e] >= <unsigned int>n_columns
        i = stop
    if outside:
        with gil:
            raise ValueError(f"sparse X has a column index outside 0..{n_columns - 1}")
    return 0
