"""The lasting sums of rows that arrive in chunks and cannot be read again later."""

from dataclasses import replace

import numpy as np

from ..data import passes
from ..data.design import Design
from ..data.threads import single_threaded_blas
from .first_rung import attempt_sums
from .ladder import is_sound, lasting_sums, merge_lasting
from .sums import Sums


def sum_rows(design: Design) -> Sums:
    """The cross-products of one problem, which may have no rows with weight."""
    rows = design.rows
    shifts = passes.estimate_shifts(rows)
    crosses, counts = passes.cross_products(rows, shifts)
    if not np.isfinite(crosses[0].diagonal()).all():
        design.check_values()
    return Sums(shifts[0], crosses[0], rows.n_columns, float(counts[0]))


class RunningSums:
    """Each addition factors the total to test it, so short chunks are copied and added together."""

    def __init__(self, n_columns: int, width: int) -> None:
        self._total = Sums(np.zeros(width), np.zeros((width, width)), n_columns, 0.0)
        self._enough_rows = max(2 * width, 2**15 // width)
        self._waiting: list[np.ndarray] = []
        self._n_waiting = 0

    def add(self, design: Design) -> None:
        n_rows = design.shape[0]
        if n_rows >= self._enough_rows:
            self._add_now(design)
        elif n_rows and (design.weights is None or design.weights.any()):
            block = passes.dense_block(design.rows, 0, n_rows)
            if design.weights is not None:
                block[:, -1] = design.weights
            if not (np.isfinite(block).all() and block[:, -1].min() >= 0):
                design.check_values()
            self._waiting.append(block)
            self._n_waiting += n_rows
            if self._n_waiting >= self._enough_rows:
                self._flush()

    def total(self) -> Sums:
        self._flush()
        return self._total

    def _flush(self) -> None:
        if self._waiting:
            block, d = np.concatenate(self._waiting), self._total.n_columns
            self._waiting, self._n_waiting = [], 0
            self._add_now(Design(block[:, :d], block[:, d:-1], block[:, -1]))

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def _add_now(self, design: Design) -> None:
        """A chunk that is ill-conditioned by itself needs no factor if the total is sound."""
        added = sum_rows(design)
        total = replace(self._total, matrix=self._total.cross, is_factor=False).merged(added)
        if not is_sound(attempt_sums(total)):
            total = merge_lasting(self._total, lasting_sums(design.rows, added))
        self._total = total
