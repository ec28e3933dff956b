"""Rows times coefficients."""
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer

import numpy as np

from . cimport _blas
from .columns cimport FLOAT64, Column, Matrix, Span, address, multiply_matrix
from .cursor cimport Cursor, Source, read_block
from .passes cimport Pass
from .simd cimport Block, Kernels, kernels
from .source cimport Rows, fill_dense

cdef enum:
    # Rows multiplied at a time where they lie, and what `predict_few` takes.
    STRIP = 2048
    FEW_COLUMNS = 512
    FEW_VALUES = 1 << 17

cdef object ndarray = np.ndarray, float64 = np.dtype(float), empty = np.empty


cdef class Prediction(Pass):
    """Writes Zv to `out`, (rows, n_vectors), for `vectors` (problems, n_vectors, width)."""
    cdef const double* vectors
    cdef double* out
    cdef ptrdiff_t n_vectors
    cdef bint in_place
    cdef readonly bint is_finite

    def __init__(self, Rows rows, vectors, out):
        cdef const Source* source = &rows.source
        self.prepare(rows, (vectors, out), False)
        self.vectors, self.out = <double*>address(vectors), <double*>address(out)
        self.n_vectors, self.is_finite = vectors.shape[1], True
        self.calls_blas |= self.n_vectors >= 4
        # One product does not repay the packing of a block.
        self.in_place = (self.n_vectors == 1 and source.fill == fill_dense
                         and source.finish == NULL and source.targets.n_columns == 0)
        if self.in_place:
            self.block_rows = STRIP

    cdef int visit(self, Cursor* cursor, ptrdiff_t slot) except -1 nogil:
        cdef const double* coef = self.vectors + cursor.span.problem * self.n_vectors * self.width
        if not predict_span(cursor, coef, self.n_vectors, self.in_place, self.out):
            self.is_finite = False
        return 0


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


def predict_few(X, coef, double intercept):
    """X @ coef + intercept, to `Prediction`'s bits, if X is small, float64 and finite.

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
