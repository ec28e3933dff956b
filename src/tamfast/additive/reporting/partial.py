"""One term of a fitted model, evaluated on points of its own columns."""

from typing import Any

import numpy as np

from ..._kernels.terms import TermRows
from ...data import passes
from ...effects import Factor
from ...solvers.inference.noise import t_quantile
from ...solvers.inference.posterior import Posterior
from ..fitting.fitted import Fitted
from .uncertainty import Uncertainty


class PartialEffect:
    """A term in some of the groups, centred as `decompose` does unless `centred` is false.

    Points are a dict from each of the term's columns to values that broadcast to (groups, points):
    numbers, or for a factor positions in its `levels`. `share` keeps some of the coefficients.
    """

    def __init__(
        self, fitted: Fitted, term: int, groups: list[int], centred: bool = True, share: Any = 1
    ) -> None:
        layout = fitted.layout
        self._fitted, self._term, self.groups, self._share = fitted, term, groups, share
        self._margins = layout.spec.effects[term].margins()
        self._means = fitted.column_means[groups, layout.columns[term]] * centred
        self.levels = {m.columns[0]: m.levels for m in self._margins if isinstance(m, Factor)}

    def _rows(self, points: dict[Any, np.ndarray], shape: tuple[int, ...]) -> TermRows:
        layout = self._fitted.layout
        sources = [source for margin in self._margins for source in margin.inputs()]
        columns, lookups = [], []
        for source in sources:
            values = np.broadcast_to(points[source.column], shape).ravel()
            is_labels = source.kind == "labels"
            columns.append(values.astype(np.int32 if is_labels else float))
            lookups.append(np.arange(values.max() + 1.0)[None] if is_labels else None)
        centres, scales = (each[self.groups] for each in layout.scaling.of(sources))
        spans = (np.arange(shape[0] + 1) * shape[1], None)
        bases, size = [layout.bases[self._term]], len(columns[0])
        return TermRows(bases, columns, lookups, centres, scales, size, None, None, spans)

    def _centring(self, vectors: np.ndarray) -> np.ndarray:
        """From (all groups, q, design columns) to (groups, q, the term's columns and the ones)."""
        own = vectors[self.groups, :, self._fitted.layout.columns[self._term]] * self._share
        return np.ascontiguousarray(np.concatenate([own, -own @ self._means[..., None]], axis=2))

    def evaluate(
        self, points: dict[Any, np.ndarray], level: float | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The values, and with a `level` the half widths of their intervals.

        A value is NaN at a factor's level that the group lacks, unless a penalty stands in for it.
        """
        fitted, groups = self._fitted, self.groups
        shape = np.broadcast_shapes((len(groups), 1), *map(np.shape, points.values()))
        rows, values = self._rows(points, shape), np.empty(shape)
        passes.predict(rows, self._centring(fitted.smoothed.thetas[:, None]), values)
        values[~self._is_estimated(points, shape)] = np.nan
        if level is None:
            return values, None
        own = Uncertainty.of(fitted, "bands")
        posterior = Posterior(self._centring(own.posterior.roots), np.zeros((shape[0], rows.width)))
        multiples = (t_quantile(level, own.noise.df) * own.noise.sd)[groups, None]
        return values, multiples * np.sqrt(posterior.variances(rows, shape))

    def _is_estimated(self, points: dict[Any, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        layout, found = self._fitted.layout, np.ones(shape, bool)
        for margin in self._margins:
            if isinstance(margin, Factor) and layout.needs_rows(self._term, margin):
                column = margin.columns[0]
                seen = layout.survey.has_rows(column, margin.levels)[self.groups]
                found &= np.take_along_axis(seen, np.broadcast_to(points[column], shape), axis=1)
        return found
