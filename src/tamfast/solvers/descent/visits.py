"""Which rows an epoch meets, how often, and in what order."""

import copy

import numpy as np

from ..._kernels.visits import shuffle
from ..._kernels.walker import Walker
from ...data.design import Design
from ...data.threads import Split

_FEW_VALUES = 2**21


class Visits:
    """At first, one to each of the `n_rows` rows that have weight."""

    def __init__(self, design: Design, n_rows: int) -> None:
        rows = design.rows
        if not design.is_sparse and rows.n_positions * rows.n_columns <= _FEW_VALUES:
            # A copy by rows costs less than gathering them in every epoch.
            design, X = copy.copy(design), design.X
            X = np.array(X).T if isinstance(X, list) else X
            design.X = np.ascontiguousarray(X, None if X.dtype == np.float32 else float)
            design.rows = design.rows_with(design.y, design.weights)
        self._design, self.rows, self.weights = design, design.rows, design.weights
        self._order = np.arange(n_rows, dtype=np.intp)
        self._visited = None  # The row of each visit, unless that is the visit's own number.
        if self.weights is not None and n_rows < len(self.weights):
            self._visited = np.flatnonzero(self.weights)

    def __len__(self) -> int:
        return len(self._order)

    def order(self) -> np.ndarray:
        return self._order if self._visited is None else self._visited[self._order]

    def shuffle(self, seed: int, n_rows_seen: int) -> None:
        shuffle(self._order, seed, n_rows_seen)

    def in_slices(self, batch_size: int = 1) -> Split:
        """The batches, in slices for one thread."""
        cost = len(self) * (20 + 2 * self.rows.read_cost)
        return Split(0, -(-len(self) // batch_size), cost, most_threads=1)

    def repeat_heavy_rows(self, walker: Walker, usual_load: float, has_level: bool) -> None:
        """Shares a heavy row's weight among several visits, so that no cap on a step cuts it.

        A row's load is its weight times its squared norm. The visits grow by half at most.
        """
        rows, loads = self.order(), np.empty(len(self))
        self.in_slices().run(lambda _, a, b: walker.squared_norms(self.rows, rows[a:b], loads[a:b]))
        weights = (
            np.ones(self._design.shape) if self.weights is None else self.weights.astype(float)
        )
        loads = (loads + has_level) * weights[rows]
        n_extra = (loads / (2.001 * max(usual_load, loads.mean()))).astype(np.intp)
        if n_extra.any():
            weights[rows] /= 1 + n_extra
            # Neighbouring visits are shuffled together, so a row's own must lie apart.
            extra = np.random.default_rng(0).permutation(rows.repeat(n_extra))
            self._visited = np.concatenate([rows, extra])
            self._order = np.arange(len(self._visited), dtype=np.intp)
            self.rows, self.weights = self._design.rows_with(self._design.y, weights), weights
