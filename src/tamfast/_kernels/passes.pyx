"""What one thread does with its share of the rows. Z is [design, targets, ones] less a shift.

Arrays are C-contiguous float64 of the documented shape; `data.passes` allocates them.
"""
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

import numpy as np

from . cimport _blas
from .blocks cimport (add_block, add_exact_product, estimate_shift, gram_block_rows, mirror,
                      read_weighted, round_exact_product)
from .columns cimport FLOAT64, Column, Matrix, Span, address, allocate, multiply_matrix
from .cursor cimport Cursor, Source, advance, close_cursor, open_cursor, read_block, seek
from .simd cimport PAD, RUN, Block, Kernels, kernels
from .source cimport Rows, fill_dense

cdef enum:
    # Rows multiplied at a time where they lie, and what `predict_few` takes.
    STRIP = 1024
    FEW_COLUMNS = 512
    FEW_VALUES = 1 << 18

cdef object ndarray = np.ndarray, float64 = np.dtype(float), empty = np.empty


cdef ptrdiff_t product_block_rows(const Source* source) noexcept nogil:
    """Within the second-level cache however wide the rows are."""
    return max(PAD, min(256, 32768 // (source.width - source.n_sparse)))


cdef class Pass:
    """A cursor that Python can hold: one for each thread of a pass."""
    cdef Cursor cursor
    cdef Rows rows
    cdef ptrdiff_t width

    def __init__(self, Rows rows, bint multiplies_columns=False):
        cdef const Source* source = &rows.source
        self.rows, self.width = rows, source.width
        open_cursor(&self.cursor, source,
                    gram_block_rows(source) if multiplies_columns else product_block_rows(source))

    def __dealloc__(self):
        close_cursor(&self.cursor)

    def estimate_shifts(self, ptrdiff_t first, ptrdiff_t last, shifts):
        """Fills rows first..last of `shifts`, (problems, width)."""
        cdef double* out = <double*>address(shifts)
        cdef ptrdiff_t problem
        with nogil:
            for problem in range(first, last):
                estimate_shift(&self.cursor, problem, out + problem * self.width)

    def accumulate(self, ptrdiff_t start, ptrdiff_t stop, shifts, crosses, counts,
                   ptrdiff_t shared_problem, own_cross):
        """Adds Z'WZ to each problem's upper triangle, and counts its rows of positive weight.

        Another thread began `shared_problem`, so its sums go to `own_cross` and its count back.
        """
        cdef const double* shift = <double*>address(shifts)
        cdef double* cross = <double*>address(crosses)
        cdef double* count = <double*>address(counts)
        cdef double* own = <double*>address(own_cross)
        cdef ptrdiff_t problem, own_count = 0, width = self.width
        with nogil:
            seek(&self.cursor, start, stop)
            while advance(&self.cursor):
                problem = self.cursor.span.problem
                if problem == shared_problem:
                    own_count += add_block(&self.cursor, shift + problem * width, own)
                else:
                    count[problem] += add_block(&self.cursor, shift + problem * width,
                                                cross + problem * width * width)
        return own_count

    def product(self, ptrdiff_t start, ptrdiff_t stop, shift, vectors, out):
        """Adds Z'WZv, then v'Z'WZv, to `out`, (n_vectors, width + 1)."""
        cdef Cursor* cursor = &self.cursor
        cdef const double* offset = <double*>address(shift)
        cdef const double* coef = <double*>address(vectors)
        cdef double* sums = <double*>address(out)
        cdef ptrdiff_t v, n_vectors = len(vectors), width = self.width
        with nogil:
            seek(cursor, start, stop)
            while advance(cursor):
                read_weighted(cursor, offset)
                for v in range(n_vectors):
                    cursor.simd.multiply(&cursor.block, coef + v * width, cursor.work)
                    cursor.simd.correlate(&cursor.block, cursor.work, sums + v * (width + 1))
                    sums[v * (width + 1) + width] += cursor.simd.dot(
                        cursor.block.n_padded, cursor.work, cursor.work)

    def exact_product(self, ptrdiff_t start, ptrdiff_t stop, vectors, out):
        """As `add_exact_product`, over the positions."""
        cdef const double* coef = <double*>address(vectors)
        cdef double* sums = <double*>address(out)
        cdef ptrdiff_t n_vectors = len(vectors)
        with nogil:
            seek(&self.cursor, start, stop)
            while advance(&self.cursor):
                add_exact_product(&self.cursor, coef, n_vectors, sums)

    def densify(self, ptrdiff_t start, ptrdiff_t stop, shift, bint weighted, out):
        """Writes Z, or sqrt(W) Z, column by column to `out`, (width, stop - start)."""
        cdef const double* offset = <double*>address(shift)
        cdef double* columns = <double*>address(out)
        with nogil:
            seek(&self.cursor, start, stop)
            while advance(&self.cursor):
                if weighted:
                    read_weighted(&self.cursor, offset)
                else:
                    read_block(&self.cursor, offset)
                spread(&self.cursor.block, columns, stop - start)
                columns += self.cursor.block.n_rows

    def triangularize(self, ptrdiff_t start, ptrdiff_t stop, shift, factor):
        """Folds sqrt(W) Z into the transpose of an upper triangular `factor`, (width, width)."""
        cdef Block* block = &self.cursor.block
        cdef const double* offset = <double*>address(shift)
        cdef double* r = <double*>address(factor)
        cdef ptrdiff_t panel = min(self.width, 4 if self.width < 128 else 32)
        cdef double* columns = block.dense
        cdef double* work = <double*>allocate(
            sizeof(double) * self.width * (2 * panel + (block.ld if block.n_sparse else 0)))
        with nogil:
            try:
                seek(&self.cursor, start, stop)
                while advance(&self.cursor):
                    read_weighted(&self.cursor, offset)
                    if block.n_sparse:
                        columns = work + 2 * panel * self.width
                        spread(block, columns, block.ld)
                    _blas.tpqrt(block.n_rows, self.width, panel, r, columns, block.ld, work)
            finally:
                free(work)


def predict(Rows rows, ptrdiff_t start, ptrdiff_t stop, vectors, ptrdiff_t n_vectors, out):
    """Writes Zv to `out`, (rows, n_vectors), for `vectors` (problems, n_vectors, width).

    Returns whether every value is finite.
    """
    cdef const Source* source = &rows.source
    cdef const double* coef = <double*>address(vectors)
    cdef double* result = <double*>address(out)
    cdef Cursor cursor
    cdef bint finite = True
    # One product does not repay the packing of a block.
    cdef bint in_place = (n_vectors == 1 and source.fill == fill_dense and source.finish == NULL
                          and source.targets.n_columns == 0)
    with nogil:
        try:
            open_cursor(&cursor, source,
                        <ptrdiff_t>STRIP if in_place else product_block_rows(source))
            seek(&cursor, start, stop)
            while advance(&cursor):
                finite &= predict_span(
                    &cursor, coef + cursor.span.problem * n_vectors * source.width, n_vectors,
                    in_place, result)
        finally:
            close_cursor(&cursor)
    return finite


def predict_few(X, coef, double intercept):
    """X @ coef + intercept, to `predict`'s bits, if X is small, float64 and finite.

    Otherwise None. Opening a row source would cost several times the product.
    """
    cdef Py_buffer view
    cdef Column[FEW_COLUMNS] columns
    cdef double[STRIP] values, work
    cdef const Kernels* simd = kernels()
    if type(X) is not ndarray or X.dtype is not float64:
        return None
    PyObject_GetBuffer(X, &view, PyBUF_STRIDES)
    cdef ptrdiff_t j, n = 0, d = len(coef)
    cdef Matrix matrix = Matrix(&columns[0], d, 0)
    if (view.ndim == 2 and view.shape[1] == d <= FEW_COLUMNS and view.len <= 8 * FEW_VALUES
            and (<size_t>view.buf | view.strides[0] | view.strides[1]) % 8 == 0):
        n, matrix.column_stride = view.shape[0], view.strides[1]
        for j in range(d):
            columns[j] = Column(<char*>view.buf + j * view.strides[1], view.strides[0], 0, FLOAT64)
    PyBuffer_Release(&view)
    if n == 0:
        return None
    out = empty(n)
    cdef double* result = <double*>address(out)
    cdef const double* multiples = <double*>address(coef)
    cdef Span span = Span(0, 0, 0, NULL)
    while span.first < n:
        span.count = min(<ptrdiff_t>STRIP, n - span.first)
        multiply_matrix(simd, &matrix, &span, multiples, values, work)
        if not simd.add_finite(values, span.count, intercept, result + span.first):
            return None
        span.first += span.count
    return out


cdef int predict_span(Cursor* cursor, const double* coef, ptrdiff_t n_vectors, bint in_place,
                      double* result) except -1 nogil:
    cdef const Block* block = &cursor.block
    cdef const ptrdiff_t* index = cursor.span.index
    cdef ptrdiff_t i, v, n = cursor.span.count, width = cursor.source.width
    cdef double* first = result + (cursor.position - n) * n_vectors
    cdef double* values = cursor.work
    cdef bint finite = True, in_order = index == NULL and n_vectors == 1
    if not in_place:
        read_block(cursor, NULL)
    if n_vectors >= 4 and index == NULL and not block.n_sparse:
        _blas.gemm(True, True, n, n_vectors, width, 1, block.dense, block.ld, coef, width, 0, first,
                   n_vectors)
        return cursor.simd.add_finite(first, n * n_vectors, 0, first)
    for v in range(n_vectors):
        if in_place:
            multiply_matrix(cursor.simd, &cursor.source.design, &cursor.span, coef, values,
                            values + block.ld)
        else:
            cursor.simd.multiply(block, coef + v * width, values)
        finite &= cursor.simd.add_finite(values, n, coef[width - 1] if in_place else 0,
                                         first if in_order else values)
        if index != NULL:
            for i in range(n):
                result[index[i] * n_vectors + v] = values[i]
        elif not in_order:
            for i in range(n):
                first[i * n_vectors + v] = values[i]
    return finite


cdef void spread(const Block* block, double* out, ptrdiff_t ld) noexcept nogil:
    """Writes the block as dense columns."""
    cdef ptrdiff_t i, j, at
    for j in range(block.n_sparse):
        memset(out + j * ld, 0, block.n_rows * sizeof(double))
    for i in range(block.n_rows):
        if block.entry_bounds != NULL:
            for at in range(block.entry_bounds[i], block.entry_bounds[i + 1]):
                out[block.entry_column[at] * ld + i] = block.entry_value[at]
        for at in range(block.n_runs):
            at = at * block.ld + i
            for j in range(RUN):
                out[(block.run_column[at] + j) * ld + i] = block.run_value[at * RUN + j]
    for j in range(block.n_dense):
        memcpy(out + (block.n_sparse + j) * ld, block.dense + j * block.ld,
               block.n_rows * sizeof(double))


def symmetrize(crosses):
    """Completes each of `crosses`, (problems, width, width), from its upper triangle."""
    cdef double* cross = <double*>address(crosses)
    cdef ptrdiff_t problem, n_problems = len(crosses), width = crosses.shape[1]
    with nogil:
        for problem in range(n_problems):
            mirror(cross + problem * width * width, width)


def round_exact_products(parts, shift, out):
    """As `round_exact_product`, for `parts` (threads, n_vectors, 2, width + 1)."""
    cdef const double* sums = <double*>address(parts)
    cdef double* result = <double*>address(out)
    cdef ptrdiff_t v, n_vectors = len(out), size = len(shift) + 1
    for v in range(n_vectors):
        round_exact_product(sums + 2 * v * size, len(parts), 2 * n_vectors * size,
                            <double*>address(shift), size - 1, result + v * size)
