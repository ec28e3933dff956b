"""A draw of training rows that does not depend on their order or on how they were chunked."""

import numbers
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._kernels.ranges import tally
from ...effects import Factor
from ...effects.base import SAMPLE_ROWS
from .table import Table

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Sample:
    """The distinct rows that hash lowest: all of them, up to SAMPLE_ROWS.

    A row is its group and the inputs of the effects that sample, so the target has no say.
    """

    keys: np.ndarray
    weights: np.ndarray  # Of all the copies of each row.
    total_weight: float  # Of every row, drawn or not.
    numbers: dict[Any, np.ndarray]
    labels: dict[Any, np.ndarray]  # Object arrays.
    # Over every row, for a factor with coordinates: weighted sums by (factor, coordinate, group,
    # level). A draw would miss the rare levels.
    level_sums: dict[tuple[Any, ...], float]

    @classmethod
    def of(cls, table: Table, cells: Callable[[Any], np.ndarray] | None = None) -> "Sample":
        """Rows count as one if they are equal, or else if each numeric column's `cells` are."""
        margins = [margin for margin in table.spec.margins if margin.needs_sample]
        placed = [margin for margin in margins if isinstance(margin, Factor) and margin.coords]
        sources = [source for m in margins if m not in placed for source in m.inputs()]
        counted = slice(None) if table.counted is None else table.counted
        weights = np.ones(table.n_rows) if table.weights is None else table.weights
        numeric = {s.column: table.numbers[s.column] for s in sources if s.kind != "labels"}
        names = [*table.spec.group_columns, *(s.column for s in sources if s.kind == "labels")]
        coded = {name: table.labels[name] for name in names}
        hashed = [np.array([_number_for(v) for v in c.levels])[c.codes] for c in coded.values()]
        places = [cells(name) if cells else column for name, column in numeric.items()]
        keys = _hash(places + hashed, table.n_rows)[counted]
        numeric = {name: column[counted] for name, column in numeric.items()}
        rows, totals, numeric = _lowest(keys if sources else keys[:0], weights[counted], numeric)
        at = rows if table.counted is None else np.flatnonzero(table.counted)[rows]
        return cls(
            keys[rows],
            totals,
            float(weights.sum()),
            numeric,
            {
                n: np.fromiter(c.levels, object, len(c.levels))[c.codes[at]]
                for n, c in coded.items()
            },
            {key: total for factor in placed for key, total in _level_sums(table, factor, weights)},
        )

    def merged(self, other: "Sample") -> "Sample":
        def joined(own: dict[Any, np.ndarray], added: dict[Any, np.ndarray]) -> dict[Any, Any]:
            return {name: np.concatenate([own[name], added[name]]) for name in own}

        keys, weights = np.append(self.keys, other.keys), np.append(self.weights, other.weights)
        rows, totals, numeric = _lowest(keys, weights, joined(self.numbers, other.numbers))
        level_sums = Counter(self.level_sums)
        level_sums.update(other.level_sums)
        return Sample(
            keys[rows],
            totals,
            self.total_weight + other.total_weight,
            numeric,
            {name: column[rows] for name, column in joined(self.labels, other.labels).items()},
            dict(level_sums),
        )

    @property
    def is_partial(self) -> bool:
        """Whether some distinct rows were not drawn."""
        is_whole = np.isclose(self.weights.sum(), self.total_weight, 1e-9, 0)
        return len(self.keys) == SAMPLE_ROWS and not is_whole

    def represented_weights(self) -> np.ndarray:
        """Each row's own weight if all rows were drawn, and otherwise an equal share.

        A much repeated row that happened to be drawn would outweigh the rest of a partial draw.
        """
        if not self.is_partial:
            return self.weights
        return np.full(SAMPLE_ROWS, self.total_weight / SAMPLE_ROWS)


def _number_for(label: Any) -> float:
    """The same for equal labels in every process, which `hash` is not for text."""
    return float(
        hash(label) if isinstance(label, numbers.Real) else zlib.crc32(ascii(label).encode())
    )


def _hash(columns: list[np.ndarray], n_rows: int) -> np.ndarray:
    keys = np.full(n_rows, _MIXER)
    for column in columns:
        keys ^= np.add(column, 0.0, dtype=float).view(np.uint64)
        for _ in range(2):
            keys ^= keys >> np.uint64(32)
            keys *= _MIXER
    return keys


def _lowest(
    keys: np.ndarray, weights: np.ndarray, numeric: dict[Any, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, dict[Any, np.ndarray]]:
    """For each of the lowest distinct keys: a row, the total weight and each column's least."""
    # Keys are uniform, so unless most repeat, those below this limit are enough to sort.
    share = 1.25 * SAMPLE_ROWS / max(len(keys), 1)
    rows = np.flatnonzero(keys < np.uint64(share * 2.0**64)) if share < 1 else np.arange(0)
    distinct, which = np.unique(keys[rows], return_inverse=True)
    if len(distinct) < SAMPLE_ROWS:
        rows = np.arange(len(keys))
        distinct, which = np.unique(keys, return_inverse=True)
    rows, which = rows[which < SAMPLE_ROWS], which[which < SAMPLE_ROWS]
    chosen = np.empty(min(len(distinct), SAMPLE_ROWS), np.intp)
    chosen[which] = rows
    least = {name: np.full(len(chosen), np.inf) for name in numeric}
    for name, column in numeric.items():
        np.minimum.at(least[name], which, column[rows].astype(float))
    return chosen, np.bincount(which, weights[rows]), least


def _level_sums(table: Table, factor: Factor, weights: np.ndarray) -> list[tuple[Any, float]]:
    column, groups = factor.columns[0], table.group_labels
    labels, names = table.labels[column], [()] if groups is None else groups.levels
    found = []
    for coordinate in factor.coords:
        totals = np.zeros((len(names), len(labels.levels)))
        weighted = weights * np.where(weights > 0, table.numbers[coordinate], 0)
        tally(labels.codes, None if groups is None else groups.codes, weighted, totals)
        found += [
            ((column, coordinate, names[group], labels.levels[level]), float(totals[group, level]))
            for group, level in np.argwhere(totals).tolist()
        ]
    return found
