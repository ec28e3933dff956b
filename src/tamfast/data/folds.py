"""Cross-validation splits as cells: sets of rows that every split treats alike."""

import copy
import numbers
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.labels import sort_rows
from .._kernels.source import Rows
from .design import Design


@dataclass(frozen=True)
class Cells:
    """Cell c is the rows ``order[bounds[c]:bounds[c + 1]]``, or that range if `order` is None.

    `train` and `test` are (folds, cells): how many times a fold uses each row of a cell.
    """

    bounds: np.ndarray
    order: np.ndarray | None
    train: np.ndarray
    test: np.ndarray

    def rows_of(self, design: Design) -> Rows:
        """The design with one problem for each cell."""
        grouped = copy.copy(design)
        grouped.groups = (self.bounds, self.order)
        return grouped.rows_with(design.y, design.weights)

    def per_row(self, uses: np.ndarray) -> np.ndarray:
        """A row of `train` or `test`, spread over the rows of the data."""
        spread = np.repeat(uses, np.diff(self.bounds))
        if self.order is not None:
            spread[self.order] = spread.copy()
        return spread


def read_folds(cv: Any, X: Any, y: Any, n_rows: int) -> list[Cells]:
    """The folds of `cv`, in order: a count, a splitter, or an iterable of (train, test).

    Folds share one `Cells` unless they cut across each other so much, as random splits do, that
    the cells would far outnumber them. `X` and `y` are only handed to a splitter.
    """
    if isinstance(cv, numbers.Integral):
        return [_contiguous(int(cv), n_rows)]
    if isinstance(cv, str | bytes) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(
            f"cv must be a number of folds, a splitter or (train, test) pairs, not {cv!r}"
        )
    batches = list(_cut(cv.split(X, y) if hasattr(cv, "split") else cv, n_rows))
    if not batches:
        raise ValueError("cv gave no splits; a generator can be used only once")
    return batches


def require_weight(fold: int, train_weight: float, test_weight: float) -> None:
    if not (train_weight > 0 and test_weight > 0):
        part = "test" if train_weight > 0 else "training"
        raise ValueError(f"fold {fold} has no {part} rows with weight; use other folds")


def _contiguous(n_folds: int, n_rows: int) -> Cells:
    if not 2 <= n_folds <= n_rows:
        raise ValueError(f"cv must be between 2 and the {n_rows} rows (samples), not {n_folds}")
    size, n_larger = divmod(n_rows, n_folds)
    steps = np.arange(n_folds + 1, dtype=np.intp)
    test = np.eye(n_folds, dtype=np.int8)
    return Cells(steps * size + np.minimum(steps, n_larger), None, 1 - test, test)


def _uses(rows: Any, n_rows: int, fold: int) -> np.ndarray:
    """How many times these indices, or this mask, name each row."""
    rows = np.asarray(rows)
    if rows.dtype.kind == "b" and rows.shape == (n_rows,):
        return rows.astype(np.intp)
    if rows.size == 0:
        return np.zeros(n_rows, np.intp)
    if rows.dtype.kind not in "iu" or rows.ndim != 1:
        raise ValueError(f"fold {fold} must give row numbers, or a mask of {n_rows} booleans")
    lowest, highest = int(rows.min()), int(rows.max())
    if lowest < -n_rows or highest >= n_rows:
        row = highest if highest >= n_rows else lowest
        raise ValueError(f"fold {fold} names row {row} but X has {n_rows} rows")
    rows = rows.astype(np.intp, copy=False)
    return np.bincount(rows % n_rows if lowest < 0 else rows, minlength=n_rows)


def _refine(codes: np.ndarray, train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, Any]:
    """Each row's new cell, and each new cell's (old cell, uses in training, uses in testing)."""
    shape = (codes.max() + 1, train.max() + 1, test.max() + 1)
    keys = np.ravel_multi_index((codes, train, test), shape)
    distinct = np.unique(keys)
    return np.searchsorted(distinct, keys), np.unravel_index(distinct, shape)


def _cut(splits: Iterable[Any], n_rows: int) -> Iterator[Cells]:
    codes = whole = np.zeros(n_rows, np.intp)
    cuts: list[Any] = []
    for fold, split in enumerate(splits):
        train, test = (_uses(rows, n_rows, fold) for rows in split)
        finer, cut = _refine(codes, train, test)
        if cuts and len(cut[0]) > 3 * len(cuts) + 8:
            yield _assemble(codes, cuts)
            cuts = []
            finer, cut = _refine(whole, train, test)
        codes = finer
        cuts.append(cut)
    if cuts:
        yield _assemble(codes, cuts)


def _assemble(codes: np.ndarray, cuts: list[Any]) -> Cells:
    n_cells = len(cuts[-1][0])
    # Numbered by their first rows, contiguous cells need no index.
    firsts = np.full(n_cells, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    ancestors = np.argsort(firsts)
    bounds, order = sort_rows(np.argsort(ancestors).astype(np.int32)[codes], n_cells)
    train, test = np.empty((2, len(cuts), n_cells), np.int32)
    for fold, (parents, in_train, in_test) in reversed(list(enumerate(cuts))):
        train[fold], test[fold] = in_train[ancestors], in_test[ancestors]
        ancestors = parents[ancestors]
    return Cells(bounds, order, train, test)
