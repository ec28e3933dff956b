"""A first look at the rows: groups, ranges and levels. Surveys of chunks merge."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._kernels.ranges import tally, widen_ranges
from ..._kernels.source import DenseRows
from ...data.labels import sort_levels
from ...data.memory import require_memory
from ...data.threads import Split
from .sample import Sample
from .table import Table

# The one group of a model without groups.
EVERY_ROW = ()


def positions(labels: list[Any], among: list[Any]) -> list[int]:
    """Where each label stands in `among`; past its end for a label that is not there."""
    position = {label: i for i, label in enumerate(among)}
    return [position.get(label, len(among)) for label in labels]


@dataclass(frozen=True)
class Survey:
    """Of the rows with weight. `groups` and each column's `levels` are in ascending order."""

    groups: list[Any]
    columns: list[Any]  # The numeric ones.
    ranges: np.ndarray  # (groups, columns, 2)
    levels: dict[Any, list[Any]]
    level_weights: dict[Any, np.ndarray]  # (groups, levels)
    times: frozenset[Any]  # The columns that hold dates or times, which are read as seconds.
    orders: dict[Any, list[Any] | None]
    distinct: dict[Any, np.ndarray]  # Of the columns whose period is "auto".
    sample: Sample | None

    def over(self, groups: list[Any], levels: dict[Any, list[Any]]) -> "Survey":
        """With just these groups and levels: repeated ones are joined, and new ones empty."""
        at = np.array(positions(self.groups, groups), np.intp)
        ranges = np.empty((len(groups) + 1, len(self.columns), 2))
        ranges[...] = np.inf, -np.inf
        np.minimum.at(ranges[..., 0], at, self.ranges[..., 0])
        np.maximum.at(ranges[..., 1], at, self.ranges[..., 1])
        weights = {}
        for column, own in self.levels.items():
            totals = np.zeros((len(groups) + 1, len(levels[column]) + 1))
            cells = at[:, None], np.array(positions(own, levels[column]), np.intp)
            np.add.at(totals, cells, self.level_weights[column])
            weights[column] = totals[:-1, :-1]
        return replace(
            self, groups=groups, ranges=ranges[:-1], levels=levels, level_weights=weights
        )

    def merged(self, other: "Survey") -> "Survey":
        """The survey of both sets of rows."""
        if not (self.groups and other.groups):
            return self if self.groups else other
        require_same_times(self.times, other.times, self.columns)
        groups = _union(self.groups, other.groups)
        levels = {column: _union(own, other.levels[column]) for column, own in self.levels.items()}
        first, second = self.over(groups, levels), other.over(groups, levels)
        return replace(
            first,
            ranges=_pooled(np.stack([first.ranges, second.ranges])),
            level_weights={c: w + second.level_weights[c] for c, w in first.level_weights.items()},
            distinct={c: np.union1d(own, other.distinct[c]) for c, own in self.distinct.items()},
            sample=self.sample and other.sample and self.sample.merged(other.sample),
        )

    def extended(self, other: "Survey") -> "Survey":
        """With the other's rows, on the same levels, and ranges that scale the old rows alike.

        A new group gets the pooled ranges, and a constant that starts to vary a range around it.
        """
        groups = _union(self.groups, other.groups)
        first, second = self.over(groups, self.levels), other.over(groups, self.levels)
        ranges = np.where(np.isfinite(first.ranges), first.ranges, _pooled(self.ranges))
        low, high = ranges[..., 0], ranges[..., 1]
        if (low == high).any():
            varies = (low == high) & ((second.ranges[..., 0] < low) | (second.ranges[..., 1] > low))
            ranges[varies] = _around(low[varies])
        weights = {c: w + second.level_weights[c] for c, w in first.level_weights.items()}
        return replace(first, ranges=ranges, level_weights=weights)

    def ranges_of(self, column: Any) -> np.ndarray:
        return self.ranges[:, self.columns.index(column)]

    def has_rows(self, column: Any, labels: list[Any]) -> np.ndarray:
        """(groups, labels), for any labels of a column."""
        weights = np.pad(self.level_weights[column], [(0, 0), (0, 1)])
        return weights[:, positions(labels, self.levels[column])] > 0


def _around(values: np.ndarray) -> np.ndarray:
    """Ranges of width 1, or as near to that as rounding lets their centres be these values."""
    sizes = np.where(values == 0, 1, np.abs(values))
    return values[:, None] + np.clip(0.5, 1e-9 * sizes, sizes)[:, None] * [-1, 1]


def _pooled(ranges: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    return np.stack([ranges[..., 0].min(axis=0), ranges[..., 1].max(axis=0)], axis=-1)


def _union(first: list[Any], second: list[Any]) -> list[Any]:
    return sort_levels(list(dict.fromkeys(first + second)))


def require_same_times(known: frozenset[Any], found: Any, columns: list[Any]) -> None:
    for column in columns:
        if (column in known) != (column in found):
            was, now = ("times", "numbers") if column in known else ("numbers", "times")
            raise ValueError(f"column {column!r} holds {now} here, but {was} in the earlier rows")


def _ranges(table: Table, codes: np.ndarray | None, n_groups: int) -> np.ndarray:
    """(groups, numeric columns and the rest of the table's, 2). Raises for a bad value."""
    columns = list(table.numbers.values())
    rows = DenseRows(columns, table.n_rows, None, table.weights)
    cost = table.n_rows * len(columns) * (0.3 if codes is None else 1.0)
    split, finite = Split(0, table.n_rows, cost, grain=256), []
    parts = np.empty((split.n_threads, len(columns), n_groups, 2))
    parts[...] = np.inf, -np.inf
    split.run(lambda slot, a, b: finite.append(widen_ranges(rows, a, b, codes, parts[slot])))
    if not all(finite):
        table.check_values()
    parts[0, ..., 0], parts[0, ..., 1] = parts[..., 0].min(axis=0), parts[..., 1].max(axis=0)
    return parts[0].swapaxes(0, 1)


def survey_of(table: Table) -> Survey:
    """Of a table read for fitting. With no row of weight, it has no groups."""
    spec, labels = table.spec, table.group_labels
    groups, codes = ([EVERY_ROW], None) if labels is None else (labels.levels, labels.codes)
    ranges = _ranges(table, codes, len(groups))
    weights, levels, present = {}, {}, {}
    for column in spec.label_columns:
        own = table.labels[column]
        require_memory(
            16 * len(groups) * len(own.levels),
            f"counting the {len(own.levels):,} levels of {column!r} in {len(groups):,} groups",
            "use fewer levels",
        )
        weights[column], levels[column] = np.zeros((len(groups), len(own.levels))), own.levels
        tally(own.codes, codes, table.weights, weights[column])
        present[column] = _present(own.levels, weights[column].any(axis=0))
    counted = slice(None) if table.counted is None else table.counted
    found = Survey(
        groups,
        spec.numeric_columns,
        ranges[:, : len(spec.numeric_columns)],
        levels,
        weights,
        frozenset(table.times),
        table.declared_orders(),
        {
            source.column: np.unique(table.numbers[source.column][counted]).astype(float)
            for source in spec.inputs
            if source.period == "auto"
        },
        Sample.of(table) if any(margin.needs_sample for margin in spec.margins) else None,
    )
    # At least the target is read, and a group with rows has a range in every column.
    kept = _present(groups, np.isfinite(ranges[:, -1, 0]))
    return found if (kept, present) == (groups, levels) else found.over(kept, present)


def _present(labels: list[Any], has_rows: Any) -> list[Any]:
    return _union([label for label, has in zip(labels, has_rows.tolist(), strict=True) if has], [])
