"""The matrix P of a quadratic penalty, as a number, a diagonal or a full matrix."""

from functools import cached_property
from typing import Any

import numpy as np

from ..data.arrays import as_numbers
from ..data.threads import single_threaded_blas
from .triangles import semidefinite_root

# A float, or one row for all problems or for each: 1, d or d * d values.
Packed = float | np.ndarray
_ROUNDING = 1e-10


def pack_penalty(penalty: Any, n_columns: int, n_problems: int) -> Packed:
    """Checks the user's `penalty` and copies it into the form that the kernel reads."""
    if type(penalty) is float and 0 <= penalty < np.inf:
        return penalty
    values = np.array(as_numbers(penalty, "penalty"), np.float64, order="C")
    if not np.isfinite(values).all():
        raise ValueError("penalty must be finite, but it holds NaN or infinity")
    d = n_columns
    is_batch = values.ndim == 3 and len(values) in (1, n_problems)
    if values.shape[is_batch:] not in (
        [(1, 1), (1, d), (d, d)] if is_batch else [(), (d,), (d, d)]
    ):
        raise ValueError(
            f"penalty has the shape {values.shape}; for {d} columns it must be a number, or have "
            f"the shape ({d},) or ({d}, {d}), or for one per problem ({n_problems}, 1, 1) or "
            f"({n_problems}, {d}, {d})"
        )
    diagonal = values
    if values.shape[-2:] == (d, d) and d > 1:
        diagonal = values.diagonal(axis1=-2, axis2=-1)
    if (diagonal < 0).any():
        raise ValueError(f"penalty must not be negative, but it holds {diagonal.min()}")
    if values.ndim == 0:
        return float(values)
    if np.count_nonzero(diagonal) < np.count_nonzero(values):
        diagonal = _semidefinite(values, diagonal)
    return np.ascontiguousarray(diagonal).reshape(len(values) if is_batch else 1, -1) if d else 0.0


@single_threaded_blas()
def _semidefinite(matrices: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """The matrices made exactly symmetric, if they are valid up to rounding."""
    sizes = np.sqrt(np.where(diagonal > 0, diagonal, diagonal.max() * _ROUNDING or 1e-300))
    with np.errstate(over="ignore"):
        scaled = (matrices / sizes[..., None] / sizes[..., None, :]).clip(-2, 2)
    if np.abs(scaled - scaled.swapaxes(-1, -2)).max() > _ROUNDING:
        raise ValueError("penalty must be a symmetric matrix, but it differs from its transpose")
    try:
        np.linalg.cholesky(scaled + _ROUNDING * np.eye(diagonal.shape[-1]))
    except np.linalg.LinAlgError:
        raise ValueError(
            "penalty must be positive semi-definite, but it has a negative eigenvalue"
        ) from None
    return matrices / 2 + matrices.swapaxes(-1, -2) / 2


def is_matrix(packed: Packed, n_columns: int) -> bool:
    """Whether P has entries off its diagonal, for more than one column."""
    return np.shape(packed)[-1:] == (n_columns**2,)


def read_penalties(penalties: Any, name: str) -> np.ndarray:
    """A checked, one-dimensional copy."""
    values = np.array(as_numbers(penalties, name), np.float64, ndmin=1)
    if values.ndim != 1 or len(values) == 0:
        raise ValueError(f"{name} must be a list of numbers, not of the shape {values.shape}")
    is_bad = ~((values >= 0) & (values < np.inf))
    if is_bad.any():
        raise ValueError(f"{name} must be finite and not negative, but holds {values[is_bad][0]}")
    return values


class Penalty:
    """One problem's nP, where n is its `total_weight`."""

    def __init__(self, packed: Packed, n_columns: int, total_weight: float, problem: int = 0):
        if not isinstance(packed, float):
            packed = packed[problem if len(packed) > 1 else 0]
        self._packed, self._total_weight = packed, total_weight
        self.is_diagonal = np.size(packed) in (1, n_columns)
        self.values = total_weight * (
            np.broadcast_to(packed, n_columns)
            if self.is_diagonal
            else np.reshape(packed, (n_columns, n_columns))
        )
        if not np.isfinite(self.values).all():
            raise ValueError("penalty times the sum of the weights overflows; use a smaller one")

    @cached_property
    def root(self) -> np.ndarray:
        """L with L'L = nP, and as many rows as the rank."""
        if not self.is_diagonal:
            # The product nP may have underflowed where its root does not.
            root = semidefinite_root(np.reshape(self._packed, self.values.shape))
            return np.sqrt(self._total_weight) * root
        penalized = np.flatnonzero(self.values)
        root = np.zeros((len(penalized), len(self.values)))
        root[np.arange(len(penalized)), penalized] = np.sqrt(self.values[penalized])
        return root

    def add_to(self, matrix: np.ndarray) -> None:
        """Adds nP to the leading block of `matrix`."""
        d = len(self.values)
        matrix[np.diag_indices(d) if self.is_diagonal else np.s_[:d, :d]] += self.values

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """nP v for each row v. By way of the root, so that P's null space stays free."""
        return vectors * self.values if self.is_diagonal else vectors @ self.root.T @ self.root

    def squares(self, vectors: np.ndarray) -> np.ndarray:
        """v'nPv for each row v."""
        rooted = vectors * np.sqrt(self.values) if self.is_diagonal else vectors @ self.root.T
        return (rooted**2).sum(axis=-1)
