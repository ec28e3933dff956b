"""A fitted additive model's whole state, and what follows from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data import passes
from ...solvers.smoothing import GramStack, Smoothed, coordinate_edfs
from ..design.layout import Layout
from ..design.reader import Reader


@dataclass(frozen=True)
class Fitted:
    """Never changed, so that a model is updated by replacing it, or not at all.

    For a reweighted family, `sums` are those of the last working model, so it also keeps the
    `row_means` of the design under the user's weights.
    """

    layout: Layout
    sums: GramStack
    smoothed: Smoothed
    row_means: np.ndarray | None = None

    @cached_property
    def edfs(self) -> np.ndarray:
        """(groups, 1 + terms): of the intercept, then of each term."""
        plan = self.layout.plan
        edfs = coordinate_edfs(plan, self.sums, self.smoothed)
        return np.add.reduceat(edfs, [own.start for own in plan.coordinates], axis=1)[:, :-1]

    @cached_property
    def column_means(self) -> np.ndarray:
        """(groups, design columns), over the training rows."""
        if self.row_means is not None:
            return self.row_means
        ones = self.sums.crosses[:, -1]
        return (self.sums.shifts + ones / np.where(ones[:, -1:] > 0, ones[:, -1:], 1))[:, :-2]

    @cached_property
    def term_means(self) -> np.ndarray:
        """(groups, terms): what centring takes from each term and gives to the intercept."""
        parts = self.column_means * self.smoothed.thetas[:, :-1]
        means = [parts[:, columns].sum(axis=1) for columns in self.layout.columns]
        return np.reshape(means, (len(means), len(parts))).T

    def weights(self) -> list[np.ndarray]:
        """(groups, penalties), stated or chosen: of the intercept, then of each term."""
        plan, chosen = self.layout.plan, np.exp(self.smoothed.log_weights)
        weights = []
        for (_, spectrum), own in zip(plan.terms, plan.chosen, strict=False):
            values = np.tile(np.array(spectrum.weights, float), (len(chosen), 1))
            values[:, [weight is None for weight in spectrum.weights]] = chosen[:, own]
            weights.append(values)
        return weights

    def degenerate(self) -> np.ndarray:
        """For each group: no rows to spare, a constant input, or fewer directions than another."""
        n_free, is_constant = self.smoothed.n_free, self.layout.scaling.is_constant.any(axis=1)
        return (self.sums.counts <= n_free) | (n_free < n_free.max()) | is_constant

    def evaluate(self, reader: Reader, terms: list[int], thetas: np.ndarray) -> np.ndarray:
        """These terms' columns and a 1, times each group's row of `thetas`. NaN in dropped rows."""
        table, rows = reader.table, reader.rows(terms=terms, predicting=True)
        out = np.empty(table.n_rows) if table.counted is None else np.zeros(table.n_rows)
        finite = passes.predict(rows, thetas[:, None], out)
        if rows.saw_nonfinite or not finite:
            table.check_values()
            bad = ~np.isfinite(out) & (True if table.counted is None else table.counted)
            if bad.any():
                raise ValueError(f"the prediction for row {bad.argmax()} is not finite")
        if table.counted is not None:
            out[~table.counted] = np.nan
        return out

    def linear_predictor(self, reader: Reader) -> np.ndarray:
        out = self.evaluate(reader, self.layout.placed, self.smoothed.thetas)
        offset = reader.table.offset
        if offset is None:
            return out
        if not np.isfinite(offset).all():
            reader.table.check_values()
        return out + offset

    def decompose(self, reader: Reader) -> dict[str, np.ndarray]:
        """The intercept, each centred term and each offset: they sum to the linear predictor."""
        thetas, means, table = self.smoothed.thetas, self.term_means, reader.table
        level = thetas[:, -1] + means.sum(axis=1)
        parts = {"intercept": self.evaluate(reader, [], level[:, None])}
        for term, name in enumerate(self.layout.names):
            own = np.column_stack([thetas[:, self.layout.columns[term]], -means[:, term]])
            parts[name] = self.evaluate(reader, [term], own)
        for column in self.layout.spec.offsets:
            name = f"offset({column})"
            parts[name] = parts.get(name, 0 * parts["intercept"]) + table.numbers[column]
            if not np.isfinite(parts[name]).all():
                table.check_values()
        return parts
