"""Users' arrays and frames as numbers that the kernels can read in place."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_READABLE = frozenset(np.dtype(code) for code in "dfqlihbQLIHB?")
_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "times"}


def as_numbers(values: Any, name: str) -> np.ndarray:
    """`values` as an array of real numbers, copied only if the kernels cannot read its type."""
    if type(values) is not np.ndarray:
        values = as_array(values, name)
    if values.dtype in _READABLE and values.flags.aligned:
        return values
    kind = values.dtype.kind
    if kind == "O":
        types = set(map(type, values.flat))
        if any(issubclass(found, str | bytes) for found in types):
            kind = "U"
        elif any(issubclass(found, complex | np.complexfloating) for found in types):
            kind = "c"
    if kind not in "fiubO":
        raise TypeError(f"{name} holds {_KINDS.get(kind, values.dtype)}; it must hold real numbers")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None


def as_array(values: Any, name: str) -> np.ndarray:
    """`values` as a plain array. Masked entries are refused, since `asarray` would unmask them."""
    if isinstance(values, np.ndarray) and np.any(getattr(values, "mask", False)):
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]  # type: ignore[attr-defined]
        raise ValueError(f"{name} has a masked value in row {row}; fill it or drop the row")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def is_frame(values: Any) -> bool:
    return hasattr(type(values), "columns") or isinstance(values, Mapping)


def is_sparse(values: Any) -> bool:
    return hasattr(values, "tocsr")


def as_csr(matrix: Any) -> Any:
    """A SciPy sparse matrix as canonical CSR: the caller's own if it already is, never altered."""
    if matrix.ndim != 2:
        raise ValueError(f"sparse X must have 2 dimensions, not {matrix.ndim}")
    rows = matrix.tocsr()
    data = as_numbers(rows.data, "X")
    parts = [np.ascontiguousarray(part) for part in (data, rows.indices, rows.indptr)]
    view = type(rows)(rows.shape, dtype=data.dtype)
    view.data, view.indices, view.indptr = parts
    if parts[2][0] < 0 or parts[2][-1] > min(len(data), len(parts[1])):
        raise ValueError("sparse X is corrupt: its row pointers lie outside its entries")
    if not rows.has_canonical_format:
        view = view.astype(np.float64)
        view.sum_duplicates()
    return view


def first_nonfinite(
    values: np.ndarray, counted: np.ndarray | None = None
) -> tuple[int, ...] | None:
    """The index of the first NaN or infinity, skipping leading indices where `counted` is False."""
    if values.dtype.kind != "f" or values.size == 0:
        return None
    step = max(1, 2**20 * len(values) // values.size)
    for start in range(0, len(values), step):
        bad = ~np.isfinite(values[start : start + step])
        if counted is not None:
            bad[~counted[start : start + step]] = False
        if bad.any():
            first, *rest = np.unravel_index(bad.argmax(), bad.shape)
            return (start + int(first), *map(int, rest))
    return None


def describe_nonfinite(value: float) -> str:
    return "a missing value (NaN)" if np.isnan(value) else f"an infinite value ({value})"


def check_weights(weights: np.ndarray) -> None:
    """Raises unless every weight is finite and not negative, and some are positive."""
    smallest, largest = weights.min(), weights.max()
    if not 0 <= smallest <= largest < np.inf:
        index = first_nonfinite(weights) or np.unravel_index(np.argmax(weights < 0), weights.shape)
        raise ValueError(
            f"sample_weight is {weights[index]} in {describe_row(index)}; "
            "weights must be finite and not negative"
        )
    if largest == 0:
        raise ValueError("every sample_weight is zero; at least one row must have weight")


def describe_row(index: tuple[Any, ...]) -> str:
    return f"row {index[0]}" if len(index) == 1 else f"row {index[1]} of problem {index[0]}"
