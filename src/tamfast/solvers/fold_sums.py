"""Every fold's training and test sums, from one pass over rows grouped into cells.

A fold is always a sum of cells: subtracting a test set would leave its rounding errors behind.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..data import passes
from ..data.design import Design
from ..data.folds import Cells, require_weight
from ..data.threads import single_threaded_blas
from .sums import TOO_LARGE, Sums

# A residual sum below this share of its terms has fewer than nine digits left.
_CANCELLED = 1e-7


class _CellSums:
    """Each cell's cross-products about its own mean."""

    def __init__(self, design: Design, cells: Cells) -> None:
        self.design, self.cells, self.rows = design, cells, cells.rows_of(design)
        self.shifts = passes.estimate_shifts(self.rows)
        self.crosses, self.counts = passes.cross_products(self.rows, self.shifts)
        self.weights = self.crosses[:, -1, -1].copy()
        self.squares = self.crosses.diagonal(0, 1, 2).copy()
        if not (np.isfinite(self.squares).all() and self.counts.any()):
            design.check_values()
            raise ValueError(TOO_LARGE)
        roots = np.sqrt(np.where(self.weights > 0, self.weights, 1))[:, None]
        sums = self.crosses[:, -1] / roots
        self.offsets = sums / roots
        self.offsets[:, -1] = 0
        for cross, row in zip(self.crosses, sums, strict=True):
            cross -= np.outer(row, row)
            cross[-1] = cross[:, -1] = 0

    @single_threaded_blas()
    def combine(self, uses: np.ndarray) -> Sums:
        """Of the cells, each taken `uses` times: the scatter within them plus that between them."""
        weights = uses * self.weights
        # Stepping from one cell's shift leaves a constant column's shift exact.
        origin = self.shifts[weights.argmax()]
        shift = origin + weights / weights.sum() @ (self.shifts - origin + self.offsets)
        # A pass that reads these rows again could not shift the sparse columns.
        shift[: self.rows.width - self.rows.n_dense] = 0
        means = self.shifts - shift + self.offsets
        means[:, -1] = 1
        means *= np.sqrt(weights)[:, None]
        used = np.flatnonzero(uses)
        span = slice(used[0], used[-1] + 1)
        matrix = np.tensordot(uses[span].astype(float), self.crosses[span], 1) + means.T @ means
        return Sums(shift, matrix, self.rows.n_columns, float(uses @ self.counts))


@dataclass(frozen=True)
class Fold:
    """One split. Its sums are added up on each request, so that many folds take little memory."""

    _cells: _CellSums
    _train: np.ndarray
    _test: np.ndarray

    def train(self) -> Sums:
        return self._cells.combine(self._train)

    def train_design(self) -> Design:
        return self._cells.design.reweighted(self._cells.cells.per_row(self._train))

    def test(self) -> Sums:
        return self._cells.combine(self._test)

    @single_threaded_blas()
    def test_mse(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """The weighted mean squared test error (..., k) of `coef` (..., k, d) for the k targets."""
        sums = self.test()
        d = sums.n_columns
        vectors = np.zeros((*coef.shape[:-1], len(sums.shift)))
        vectors[..., :d] = -coef
        vectors[..., d:-1] = np.eye(coef.shape[-2])
        vectors[..., -1] = sums.shift[d:-1] - coef @ sums.shift[:d] - intercept
        vectors = vectors.reshape(-1, len(sums.shift))
        rss = np.einsum("ij,ij->i", vectors @ sums.matrix, vectors)
        squares = np.maximum(sums.matrix.diagonal(), self._test @ self._cells.squares)
        cancelled = rss < _CANCELLED * np.sum((vectors * np.sqrt(squares)) ** 2, axis=1)
        if cancelled.any():
            rss[cancelled] = sum(
                self._test[cell]
                * passes.product(self._cells.rows, vectors[cancelled], sums.shift, cell)[1]
                for cell in np.flatnonzero(self._test).tolist()
            )
        return rss.reshape(coef.shape[:-1]) / sums.total_weight


def row_uses(batches: list[Cells]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """How many times each fold trains on each row, and tests it."""
    for cells in batches:
        for train, test in zip(cells.train, cells.test, strict=True):
            yield cells.per_row(train), cells.per_row(test)


def sum_folds(design: Design, batches: list[Cells]) -> tuple[Sums, list[Fold]]:
    """The sums of all rows, and the folds of `read_folds`. Raises for bad values in the design."""
    folds: list[Fold] = []
    for cells in batches:
        sums = _CellSums(design, cells)
        for train, test in zip(cells.train, cells.test, strict=True):
            require_weight(len(folds), train @ sums.counts, test @ sums.counts)
            folds.append(Fold(sums, train, test))
    return sums.combine(np.ones(len(sums.counts))), folds
