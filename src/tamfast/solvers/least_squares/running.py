"""The lasting sums of rows that arrive in chunks and cannot be read again later."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...data.arrays import is_sparse
from ...data.design import Design
from ...data.threads import single_threaded_blas
from ..sums import Sums
from .lasting import is_sound, lasting_sums, merge_lasting, sum_rows
from .sparse_offsets import offset_columns


class RunningSums:
    """Each addition factors the total to test it, so short chunks are copied and added together."""

    def __init__(self, n_columns: int, width: int) -> None:
        self._total = Sums(np.zeros(width), np.zeros((width, width)), n_columns, 0.0)
        self._enough_values = max(2 * width**2, 2**15)
        self._waiting: list[tuple[Any, np.ndarray, np.ndarray]] = []
        self._n_waiting = 0.0

    def add(self, design: Design) -> None:
        n_rows, weights = design.shape[0], design.weights
        n_values = n_rows * design.rows.n_nonzero
        if n_values >= self._enough_values:
            self._add_now(design)
        elif n_rows and (weights is None or weights.any()):
            design.check_values()
            X, y, weights = design.arrays_of(0)
            self._waiting.append((X.astype(float), y, weights))
            self._n_waiting += n_values
            if self._n_waiting >= self._enough_values:
                self._flush()

    def total(self) -> Sums:
        self._flush()
        return self._total

    def _flush(self) -> None:
        if not self._waiting:
            return
        blocks, ys, weights = zip(*self._waiting, strict=True)
        self._waiting, self._n_waiting = [], 0.0
        if any(map(is_sparse, blocks)):
            import scipy.sparse

            X = scipy.sparse.vstack([scipy.sparse.csr_array(block) for block in blocks])
        else:
            X = np.concatenate(blocks)
        self._add_now(Design(X, np.concatenate(ys), np.concatenate(weights)))

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def _add_now(self, design: Design) -> None:
        """A chunk that is ill-conditioned by itself needs no factor if the total is sound."""
        added = sum_rows(design)
        total = replace(self._total, matrix=self._total.cross, is_factor=False).merged(added)
        if len(offset_columns(design, added)) or not is_sound(total):
            total = merge_lasting(self._total, lasting_sums(design, added))
        self._total = total
