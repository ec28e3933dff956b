"""The arguments of an array function, checked and opened as a row source."""

import copy
from typing import Any

import numpy as np

from .._kernels.source import DenseRows, Rows, SparseRows
from .arrays import (
    as_csr,
    as_numbers,
    check_weights,
    describe_nonfinite,
    describe_row,
    first_nonfinite,
    is_frame,
    is_sparse,
)
from .frames import Frame, as_column, is_series
from .labels import code_labels, combine_labels, read_labels, sort_levels


class Design:
    """X, y, weights and groups, read in place.

    Shapes and types are checked here. Values are not: a bad one shows in a pass's results at no
    cost, and only then does the caller ask `check_values` to find it.

    `X` is an array (2-D, or 3-D for a stack of problems), a list of columns or a CSR matrix.
    Pass a fit's `names` and `levels` to read new rows for it: columns are matched by name.
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        group: Any = None,
        *,
        names: list[Any] | None = None,
        levels: list[Any] | None = None,
        allow_empty: bool = False,
    ) -> None:
        self.names: list[Any] | None = None
        self.levels: list[Any] | None = None
        self.groups: tuple[np.ndarray, np.ndarray | None] | None = None
        self.n_stacked, self.is_sparse = 0, False
        self.X: Any
        self.shape: tuple[int, ...]  # Of one target: (rows,) or (problems, rows).
        if type(X) is np.ndarray or not (is_frame(X) or is_sparse(X)):
            X = as_numbers(X, "X")
            self.X = X = X if X.ndim == 2 else self._with_columns(X)
            self.shape = X.shape[:-1]
        elif is_sparse(X):
            self.X, self.shape, self.is_sparse = as_csr(X), X.shape[:1], True
        else:
            self._open_frame(Frame(X), names)
        if 0 in self.shape and not allow_empty:
            raise ValueError("X has no rows")
        self.y = None if y is None else self._open_targets(y)
        self.weights = None if sample_weight is None else self._open_weights(sample_weight)
        if group is not None:
            self._open_groups(group, levels)
        self.rows = self.rows_with(self.y, self.weights)

    def rows_with(self, targets: np.ndarray | None, weights: np.ndarray | None) -> Rows:
        """This X with other targets and weights, which must have the right shapes."""
        if self.is_sparse:
            return SparseRows(self.X, targets, weights, self.groups)
        return DenseRows(self.X, self.shape[-1], targets, weights, self.groups, self.n_stacked)

    @property
    def single_target(self) -> bool:
        """Whether y has no axis of targets."""
        return self.y is not None and self.y.ndim == len(self.shape)

    def count_rows(self) -> int:
        """Of one problem, those that have weight."""
        return self.shape[0] if self.weights is None else int(np.count_nonzero(self.weights))

    def arrays_of(self, problem: int) -> tuple[Any, np.ndarray, np.ndarray]:
        """One problem's X, y (n, k) and weights, without its rows of zero weight."""
        assert self.y is not None
        X = np.column_stack(self.X) if isinstance(self.X, list) else self.X
        parts = [X, self.y, np.ones(self.shape) if self.weights is None else self.weights]
        if self.n_stacked:
            parts = [part[problem] for part in parts]
        elif self.groups is not None:
            span, order = slice(*self.rows.span(problem)), self.groups[1]
            parts = [part[span if order is None else order[span]] for part in parts]
        if not parts[2].all():
            parts = [part[np.flatnonzero(parts[2])] for part in parts]
        X, y, weights = parts
        return X, y.reshape(len(y), self.rows.n_targets).astype(float), weights.astype(float)

    def reweighted(self, multiples: np.ndarray) -> "Design":
        """The design with each row's weight multiplied."""
        result = copy.copy(self)
        result.weights = np.multiply(
            multiples, 1 if self.weights is None else self.weights, dtype=float
        )
        result.rows = result.rows_with(self.y, result.weights)
        return result

    def _with_columns(self, X: np.ndarray) -> np.ndarray:
        if X.ndim == 1:
            return X[:, None]
        if X.ndim != 3:
            raise ValueError(f"X must have 2 dimensions (3 for a batch), not the shape {X.shape}")
        self.n_stacked = len(X)
        return X

    def _open_frame(self, frame: Frame, names: list[Any] | None) -> None:
        self.names = frame.names if names is None else names
        if not self.names:
            raise ValueError("X has no columns")
        self.X = frame.matrix(self.names)
        self.shape = self.X[0].shape if isinstance(self.X, list) else self.X.shape[:1]

    def _open_targets(self, y: Any) -> np.ndarray:
        if type(y) is np.ndarray:
            y = as_numbers(y, "y")
        elif is_frame(y):
            frame = Frame(y)
            y = np.column_stack(frame.numbers(frame.names))
        else:
            y = _numbers(y, "y")
        if y.shape != self.shape:
            if y.shape[:-1] != self.shape:
                raise ValueError(self._mismatch("y", y.shape))
            if y.shape[-1] == 0:
                raise ValueError("y has no columns")
        return y

    def _open_weights(self, sample_weight: Any) -> np.ndarray:
        weights = _numbers(sample_weight, "sample_weight")
        if weights.shape == self.shape:
            return weights
        if weights.shape not in ((), self.shape[-1:]):
            raise ValueError(self._mismatch("sample_weight", weights.shape))
        return np.broadcast_to(weights, self.shape)

    def _open_groups(self, group: Any, levels: list[Any] | None) -> None:
        if self.n_stacked:
            raise ValueError("pass either a 3-dimensional X or group=, not both")
        keys = Frame(group) if is_frame(group) else None
        columns = [group] if keys is None else [keys[name] for name in keys.names]
        labels = combine_labels([read_labels(column, "group") for column in columns])
        if labels.codes.shape != self.shape:
            raise ValueError(self._mismatch("group", labels.codes.shape))
        counted = None
        if self.weights is not None and self.weights.size:
            check_weights(self.weights)
            counted = self.weights > 0
        if levels is None:
            levels = sort_levels(labels.present(counted))
        self.levels = levels
        self.groups = code_labels(labels, levels, "group", "label", counted=counted).groups()

    def _mismatch(self, name: str, shape: tuple[int, ...]) -> str:
        if len(shape) == len(self.shape) == 1:
            return f"{name} has {shape[0]} entries but X has {self.shape[0]} rows"
        rows = " problems of ".join(map(str, self.shape))
        return f"{name} has the shape {shape} but X has {rows} rows"

    def require_one_problem(self, function: str) -> None:
        if self.n_stacked:
            raise ValueError(f"{function} takes one problem, so X must have 2 dimensions, not 3")

    def require_columns(self, n_columns: int) -> None:
        if self.rows.n_columns != n_columns:
            raise ValueError(f"X has {self.rows.n_columns} columns but the fit has {n_columns}")

    def check_values(self) -> None:
        """Raises for the first bad weight, or NaN or infinity in a row that has weight."""
        counted = None
        if self.weights is not None:
            check_weights(self.weights)
            counted = self.weights > 0
        if self.is_sparse:
            rows = np.repeat(np.arange(self.shape[0]), np.diff(self.X.indptr))
            values = self.X.data[: len(rows)]
            if found := first_nonfinite(values, None if counted is None else counted[rows]):
                _refuse("X", values[found], (rows[found],), int(self.X.indices[found]))
        elif isinstance(self.X, list):
            for name, column in zip(self.names or [], self.X, strict=True):
                if found := first_nonfinite(column, counted):
                    _refuse("X", column[found], found, name)
        elif found := first_nonfinite(self.X, counted):
            _refuse(
                "X", self.X[found], found[:-1], self.names[found[-1]] if self.names else found[-1]
            )
        if self.y is not None and (found := first_nonfinite(self.y, counted)):
            column = None if self.single_target else found[-1]
            _refuse("y", self.y[found], found[: len(self.shape)], column)


def _numbers(values: Any, name: str) -> np.ndarray:
    if type(values) is not np.ndarray and is_series(values):
        values = as_column(values, name)
    return as_numbers(values, name)


def _refuse(name: str, value: float, row: tuple[Any, ...], column: Any) -> None:
    place = describe_row(row) if column is None else f"column {column!r}, {describe_row(row)}"
    raise ValueError(f"{name} has {describe_nonfinite(value)} in {place}")
