"""A wide or sparse X, read by column."""

from typing import Any

import numpy as np

from ..._kernels.lasso import BATCH_SIZE, correlate_dense, correlate_sparse
from ...data.arrays import as_csr
from ...data.threads import Split


class DenseColumns:
    """An array, read in place whatever its order and type."""

    def __init__(self, X: np.ndarray) -> None:
        self.X = X
        self.origin = np.zeros(X.shape[1])

    def take(self, index: np.ndarray) -> np.ndarray:
        """A float64 copy of these columns less their `origin`, as rows."""
        return np.ascontiguousarray(self.X.T[index], float)

    def clear_rows(self, unwanted: np.ndarray) -> None:
        self.X = np.where(unwanted[:, None], 0, self.X)

    def correlate(self, residuals: np.ndarray, out: np.ndarray) -> None:
        """Writes X' residuals, for `residuals` (n, BATCH_SIZE)."""
        X = self.X
        n_rows, n_columns = X.shape
        is_float = X.dtype.kind == "f"
        # Integers are converted in pieces that stay in cache.
        step = n_columns if is_float else max(2**16 // n_rows, BATCH_SIZE)

        def work(slot: int, start: int, stop: int) -> None:
            out[start:stop] = 0
            for first in range(start, stop, step):
                span = slice(first, min(first + step, stop))
                piece = X[:, span] if is_float else X[:, span].astype(float)
                correlate_dense(piece, residuals, out[span])

        Split(0, n_columns, 0.5 * X.size, grain=BATCH_SIZE).run(work)


class SparseColumns:
    """A sparse matrix as compressed columns, with the same methods.

    Columns with no zeros are stored less their value in `origin_row`, unless that is None.
    """

    def __init__(self, X: Any, origin_row: int | None) -> None:
        n_rows = X.shape[0]
        self.columns = columns = as_csr(X.T)
        self.bounds = columns.indptr.astype(np.intp)
        rows = columns.indices[: self.bounds[-1]]
        if n_rows >= 2**31:
            raise ValueError(f"sparse X has {n_rows:,} rows; the limit is {2**31 - 1:,}")
        if rows.size and not 0 <= rows.min() <= rows.max() < n_rows:
            raise ValueError(f"sparse X has a row index outside 0..{n_rows - 1}")
        self.rows = rows.astype(np.int32, copy=False)
        columns.data = columns.data[: len(rows)].astype(float, copy=False)
        columns.indices = rows
        self.origin = np.zeros(X.shape[1])
        # Only a column with no zeros can have a mean far above its spread.
        counts = np.diff(self.bounds)
        if origin_row is not None and (is_full := counts == n_rows).any():
            self.origin[is_full] = columns.data[self.bounds[:-1][is_full] + origin_row]
            columns.data = columns.data - np.repeat(self.origin, counts)

    def take(self, index: np.ndarray) -> Any:
        return self.columns[index]

    def clear_rows(self, unwanted: np.ndarray) -> None:
        self.columns.data = np.where(unwanted[self.rows], 0, self.columns.data)

    def correlate(self, residuals: np.ndarray, out: np.ndarray) -> None:
        def work(slot: int, start: int, stop: int) -> None:
            out[start:stop] = 0
            bounds = self.bounds[start : stop + 1]
            correlate_sparse(bounds, self.rows, self.columns.data, residuals, out[start:stop])

        Split(0, len(out), 2 * len(self.rows) + 5 * len(out)).run(work)


Columns = DenseColumns | SparseColumns
