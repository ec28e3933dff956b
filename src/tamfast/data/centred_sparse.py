"""A sparse matrix less its column means, as threaded products."""

from typing import Any

import numpy as np

from .._kernels.sparse import add_moments, add_product
from .threads import Split


def product_cost(n_entries: float, n_rows: int, n_columns: int) -> float:
    """Of one product and a solver's work around it, in the units of `Split`."""
    return 1.5 * n_entries + 4 * n_rows + 10 * n_columns + 30_000


class CentredSparse:
    """Z = X - `mean`, for canonical CSR rows of positive weight; `mean` is zero unless `centre`.

    `squares` is the diagonal of Z'WZ. It is not finite if X is not.
    """

    def __init__(self, X: Any, weights: np.ndarray, centre: bool) -> None:
        self._weights, self.total_weight = weights, float(weights.sum())
        self._centre = centre
        self.cost = product_cost(X.nnz, *X.shape)
        # Each thread has a vector of its own to fill and add up.
        most_threads = 1 + X.nnz // (4 * X.shape[1])
        self._split = Split(0, X.shape[0], self.cost, most_threads=most_threads)
        # The gap keeps one thread's last cache lines from being the next one's first.
        self._pairs = np.empty((self._split.n_threads, X.shape[1] + 8, 2))[:, :-8]
        self._read(X)
        # Products would cancel a mean far above the spread. Such a column is nearly full, so it
        # costs little to shift it in a copy; a row's own value leaves a constant exactly zero.
        far = np.flatnonzero(self.total_weight * self._offset**2 > 1e3 * self.squares)
        shift = np.zeros(X.shape[1])
        if len(far):
            n_rows = X.shape[0]
            shift[far] = X[[weights.argmax()]].toarray()[0, far]
            bounds = np.arange(n_rows + 1) * len(far)
            self._read(
                X - type(X)((np.tile(shift[far], n_rows), np.tile(far, n_rows), bounds), X.shape)
            )
        self.mean = shift + self._offset

    def _read(self, X: Any) -> None:
        index = np.promote_types(X.indptr.dtype, X.indices.dtype)
        self._arrays = arrays = (
            X.indptr.astype(index, copy=False),
            X.indices.astype(index, copy=False),
            X.data.astype(np.promote_types(X.dtype, np.float32), copy=False),
            self._weights,
        )
        self._pairs[:] = 0
        found: list[bool] = []
        self._split.run(
            lambda slot, a, b: found.append(add_moments(*arrays, a, b, self._pairs[slot]))
        )
        self._is_uniform = all(found)
        sums, squares = self._pairs.sum(axis=0).T
        self._offset = sums / self.total_weight * self._centre
        self.squares = (squares - sums * self._offset).clip(0)

    def product(
        self, vector: np.ndarray, targets: np.ndarray | None = None
    ) -> tuple[np.ndarray, float]:
        """Z'Wr and r'Wr for r = Z vector - targets, in one read of X."""
        pairs, level = self._pairs, -(self._offset @ vector)
        pairs[..., 0], pairs[..., 1] = vector, 0
        totals = np.zeros((len(pairs), 2))

        def work(slot: int, start: int, stop: int) -> None:
            totals[slot] += add_product(
                *self._arrays, targets, level, self._is_uniform, start, stop, pairs[slot]
            )

        self._split.run(work)
        total, squares = totals.sum(axis=0)
        return pairs[..., 1].sum(axis=0) - total * self._offset, squares
