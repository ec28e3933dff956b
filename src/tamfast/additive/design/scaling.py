"""How each group's columns map to [-1, 1], and what effects may learn from a survey."""

from typing import Any

import numpy as np

from ...effects import Input
from ...effects.arguments import Period
from .sample import Sample
from .specification import Specification
from .survey import Survey, positions
from .table import Table

# Cells in half a range: wide enough that rounding all but never moves a value to the next one, and
# irrational, so that no regular spacing of values falls on their edges.
_CELLS = 2**22 * np.pi


class Scaling:
    """Implements `effects.Training`."""

    def __init__(self, spec: Specification, survey: Survey) -> None:
        self.spec, self.survey = spec, survey
        low, high = survey.ranges[..., 0], survey.ranges[..., 1]
        self._centres, half = low / 2 + high / 2, high / 2 - low / 2
        # A column that varies only in its last bits is constant, and must not be magnified.
        self.is_constant = half <= 1e-15 * np.abs(self._centres) + 1e-300
        self._scales = np.where(self.is_constant, 2.0 * (half == 0), 1 / np.maximum(half, 1e-300))

    def period_of(self, source: Input) -> Period | None:
        period = source.period
        if self.spec.rules.tam_compatible and period is None:
            # In tam-ml a column has one range, which a period on any of its terms sets.
            shared = (s.period for s in self.spec.inputs if s.column == source.column and s.period)
            period = next(shared, None)
        is_time = source.column in self.survey.times
        if isinstance(period, str):
            values = self.survey.distinct[source.column]
            gap = np.diff(values).min() if len(values) > 1 else 1.0
            gap = (round(gap, 10) or gap) if self.spec.rules.tam_compatible else gap
            return Period(values[0], values[-1] + gap, is_time)
        if period is not None and period.is_time != is_time:
            kind, example = ("times", "'24h' or '1Y'") if is_time else ("numbers", "24 or (0, 24)")
            raise ValueError(f"column {source.column!r} holds {kind}; give its period as {example}")
        return period

    def of(self, sources: list[Input]) -> tuple[np.ndarray, np.ndarray]:
        """Centres and scales, each (groups, inputs): an effect sees (x - centre) * scale."""
        shape = (len(self.survey.groups), len(sources))
        centres, scales = np.zeros(shape), np.ones(shape)
        for i, source in enumerate(sources):
            if source.kind != "scaled":
                continue
            if period := self.period_of(source):
                centres[:, i] = (period.start + period.stop) / 2
                scales[:, i] = 2 / (period.stop - period.start)
            else:
                j = self.survey.columns.index(source.column)
                centres[:, i], scales[:, i] = self._centres[:, j], self._scales[:, j]
        return centres, scales

    def holding_constants(self, sources: list[Input], scales: np.ndarray) -> np.ndarray:
        """The `scales` of predictions: a fit knows nothing of a change in a constant input."""
        if self.spec.rules.tam_compatible or not self.is_constant.any():
            return scales
        scales = scales.copy()
        for i, source in enumerate(sources):
            if source.kind == "scaled" and source.period is None:
                scales[self.is_constant[:, self.survey.columns.index(source.column)], i] = 0
        return scales

    def bounds(self, source: Input) -> tuple[float, float]:
        if not self.spec.rules.tam_compatible:
            return -1.0, 1.0
        centres, scales = self.of([source])
        ends = (self.survey.ranges_of(source.column) - centres) * scales
        return float(ends.min()), float(ends.max())

    def level_weights(self, column: Any) -> dict[Any, float]:
        totals = self.survey.level_weights[column].sum(axis=0).tolist()
        return dict(zip(self.survey.levels[column], totals, strict=True))

    def declared_order(self, column: Any) -> list[Any] | None:
        return self.survey.orders.get(column)

    def draw(self, table: Table) -> Sample:
        """A sample by each row's place in its group's ranges, which no change of units moves."""
        labels, group = table.group_labels, np.zeros(1, np.intp)
        if labels is not None:
            at = np.minimum(positions(labels.levels, self.survey.groups), len(self._centres) - 1)
            group = at[labels.codes]

        @np.errstate(all="ignore")  # A row that does not count may hold anything.
        def cells(column: Any) -> np.ndarray:
            j = self.survey.columns.index(column)
            centred = table.numbers[column] - self._centres[group, j]
            return np.rint(centred * self._scales[group, j] * _CELLS)

        return Sample.of(table, cells)

    def _sample(self) -> Sample:
        if self.survey.sample is None:
            raise ValueError(
                "an effect that samples the training rows must set needs_sample = True"
            )
        return self.survey.sample

    def sample(self, sources: list[Input]) -> np.ndarray:
        return self.weighted_sample(sources)[0]

    def weighted_sample(self, sources: list[Input]) -> tuple[np.ndarray, np.ndarray]:
        """A column of labels gives each row's position among its `level_weights`."""
        sample, keys = self._sample(), self.spec.group_columns
        group: Any = 0
        if keys:
            labels = list(zip(*(sample.labels[key] for key in keys), strict=True))
            group = positions(
                [key[0] for key in labels] if len(keys) == 1 else labels, self.survey.groups
            )
        raw = [
            positions(list(sample.labels[s.column]), self.survey.levels[s.column])
            if s.kind == "labels"
            else sample.numbers[s.column]
            for s in sources
        ]
        centres, scales = self.of(sources)
        values = (np.column_stack(raw) - centres[group]) * scales[group]
        # Rounded, so that a change of units cannot reorder or part rows that tie.
        is_scaled = [source.kind == "scaled" for source in sources]
        rounded = np.where(is_scaled, values.round(11), values)
        order = np.lexsort(rounded.T[::-1])
        firsts = np.append(0, 1 + np.flatnonzero(np.diff(rounded[order], axis=0).any(axis=1)))
        return values[order[firsts]], np.add.reduceat(sample.represented_weights()[order], firsts)

    def level_means(self, column: Any, sources: list[Input]) -> np.ndarray:
        sums, survey = self._sample().level_sums, self.survey
        raw = [
            [
                [sums.get((column, s.column, group, level), 0.0) for s in sources]
                for level in survey.levels[column]
            ]
            for group in survey.groups
        ]
        centres, scales = self.of(sources)
        weights = survey.level_weights[column][:, :, None]
        scaled = (np.array(raw) - weights * centres[:, None]) * scales[:, None]
        return scaled.sum(axis=0) / weights.sum(axis=0)
