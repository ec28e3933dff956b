"""A draw of training rows that does not depend on their order or on how they were chunked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .table import Table

SAMPLE_ROWS = 10_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Sample:
    """The rows whose numbers hash lowest: all of them, up to SAMPLE_ROWS."""

    keys: np.ndarray
    numbers: dict[Any, np.ndarray]
    labels: dict[Any, np.ndarray]  # Object arrays, of the factors' and the groups' columns.

    @classmethod
    def of(cls, table: Table) -> "Sample":
        keys = np.zeros(table.n_rows, np.uint64)
        for column in table.numbers.values():
            keys ^= np.add(column, 0.0, dtype=float).view(np.uint64)
            keys ^= keys >> np.uint64(32)
            keys *= _MIXER
        counted = None if table.counted is None else np.flatnonzero(table.counted)
        rows = _lowest(keys) if counted is None else counted[_lowest(keys[counted])]
        return cls(
            keys[rows],
            {name: column[rows].astype(float) for name, column in table.numbers.items()},
            {
                name: np.fromiter(labels.levels, object, len(labels.levels))[labels.codes[rows]]
                for name, labels in table.labels.items()
            },
        )

    def merged(self, other: "Sample") -> "Sample":
        keys = np.concatenate([self.keys, other.keys])
        rows = _lowest(keys)

        def joined(own: dict[Any, np.ndarray], added: dict[Any, np.ndarray]) -> dict[Any, Any]:
            return {name: np.concatenate([own[name], added[name]])[rows] for name in own}

        return Sample(
            keys[rows], joined(self.numbers, other.numbers), joined(self.labels, other.labels)
        )


def _lowest(keys: np.ndarray) -> np.ndarray:
    if len(keys) <= SAMPLE_ROWS:
        return np.arange(len(keys))
    return np.argpartition(keys, SAMPLE_ROWS)[:SAMPLE_ROWS]
