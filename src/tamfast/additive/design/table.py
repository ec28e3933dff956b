"""The columns of one frame that a model reads."""

import copy
from typing import Any

import numpy as np

from ...data.arrays import as_numbers, check_weights, describe_nonfinite, first_nonfinite
from ...data.frames import Frame, as_column, as_seconds, require_equal_lengths
from ...data.labels import Labels, code_labels, combine_labels, declared_order, read_labels
from ...effects import Factor
from .specification import Specification

_DROP = "; pass missing='drop' to skip such rows"


def _is_missing(labels: Labels) -> np.ndarray:
    return np.array([level is None for level in labels.levels])[labels.codes]


class Table:
    """Numbers are read in place and labels are encoded. `check_values` finds a bad number.

    `counted` marks the rows that have weight and were not dropped as missing; None means all.
    When fitting, `weights` is zero in the others, and is None if no row needs one.
    """

    def __init__(
        self, frame: Frame, spec: Specification, *, fitting: bool, sample_weight: Any = None
    ) -> None:
        self.frame, self.spec = frame, spec
        self.numbers: dict[Any, np.ndarray] = {}
        self.times: set[Any] = set()
        names = [*spec.numeric_columns, spec.target] if fitting else spec.numeric_inputs
        for name in names + spec.offsets:
            if name not in self.numbers:
                self._read_numbers(name)
        self.labels = {
            name: read_labels(frame[name], f"column {name!r}")
            for name in dict.fromkeys([*spec.label_columns, *spec.group_columns])
        }
        columns = self.numbers | {name: labels.codes for name, labels in self.labels.items()}
        require_equal_lengths(columns)
        self.n_rows = len(next(iter(columns.values()))) if columns else frame.n_rows
        self.group_labels: Labels | None = None
        if spec.group_columns:
            self.group_labels = combine_labels([self.labels[name] for name in spec.group_columns])
        self.weights = None if sample_weight is None else self._read_weights(sample_weight)
        self.counted = None if self.weights is None or self.weights.all() else self.weights > 0
        if spec.drops_missing:
            self._drop_missing(fitting)
            return
        for name, labels in self.labels.items():
            if None in labels.levels and (found := self._counted(_is_missing(labels))).any():
                raise ValueError(
                    f"column {name!r} has a missing value in row {found.argmax()}{_DROP}"
                )

    def _counted(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.counted is None else rows & self.counted

    def _read_numbers(self, name: Any) -> None:
        label = f"column {name!r}"
        column = as_column(self.frame[name], label)
        seconds = as_seconds(column)
        if seconds is not None:
            self.times.add(name)
        try:
            self.numbers[name] = as_numbers(column, label) if seconds is None else seconds
        except TypeError as error:
            hint = "" if name == self.spec.target else f", or be read as a factor, by c({name})"
            raise TypeError(f"{error}{hint}") from None

    def _read_weights(self, sample_weight: Any) -> np.ndarray:
        values = self.frame[sample_weight] if isinstance(sample_weight, str) else sample_weight
        weights = as_numbers(as_column(values, "sample_weight"), "sample_weight")
        if len(weights) != self.n_rows:
            raise ValueError(
                f"sample_weight has {len(weights)} entries but the data has {self.n_rows} rows"
            )
        if weights.any():
            check_weights(weights)
        return np.ascontiguousarray(weights, float)

    def _drop_missing(self, fitting: bool) -> None:
        missing = np.zeros(self.n_rows, bool)
        for column in self.numbers.values():
            missing |= np.isnan(column)
        for labels in self.labels.values():
            if None in labels.levels:
                missing |= _is_missing(labels)
        if missing.any():
            self.counted = self._counted(~missing)
            if fitting:
                self.weights = self.counted * (1.0 if self.weights is None else self.weights)

    @property
    def target(self) -> np.ndarray:
        return self.numbers[self.spec.target]

    @property
    def offset(self) -> np.ndarray | None:
        """The sum of the offset columns."""
        if not self.spec.offsets:
            return None
        return np.sum([self.numbers[name] for name in self.spec.offsets], axis=0, dtype=float)

    def declared_orders(self) -> dict[Any, list[Any] | None]:
        """For the factors whose levels have an order."""
        ordered = [m for m in self.spec.margins if isinstance(m, Factor) and m.is_ordered]
        return {m.columns[0]: declared_order(self.frame[m.columns[0]]) for m in ordered}

    def coded(self, labels: Labels, levels: list[Any], name: str, noun: str) -> Labels:
        """A copy of `labels` coded by `levels`; only a row that is not counted may lack a code."""
        own = Labels(labels.codes.copy(), labels.levels)
        return code_labels(own, levels, name, noun, counted=self.counted)

    def take(self, rows: np.ndarray) -> "Table":
        """A copy of these rows. Its `frame` is still the whole one."""

        def labels_of(labels: Labels) -> Labels:
            return Labels(labels.codes[rows], labels.levels)

        part = copy.copy(self)
        part.n_rows = len(rows)
        part.numbers = {name: column[rows] for name, column in self.numbers.items()}
        part.labels = {name: labels_of(labels) for name, labels in self.labels.items()}
        part.group_labels = self.group_labels and labels_of(self.group_labels)
        part.weights = None if self.weights is None else self.weights[rows]
        part.counted = None if self.counted is None else self.counted[rows]
        return part

    def check_values(self) -> None:
        """Raises for the first NaN or infinity in a counted row."""
        for name, column in self.numbers.items():
            if found := first_nonfinite(column, self.counted):
                hint = _DROP if np.isnan(column[found]) else ""
                value = describe_nonfinite(column[found])
                raise ValueError(f"column {name!r} has {value} in row {found[0]}{hint}")
