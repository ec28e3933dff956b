"""Ridge fits at many strengths when the rows are no more than the coefficients.

Everything follows from the eigenvectors of ZZ', where Z is sqrt(W) X with the intercept's
direction removed. Residuals and 1 - leverage are then products, not differences.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ...data import passes
from ...data.design import Design
from ...data.memory import require_memory
from ..least_squares.factorization import noise_levels
from ..least_squares.wide import row_products
from ..sums import Sums
from ..triangles import column_norms
from .spectrum import RidgeFits

# Beyond this condition number, ZZ' + strength I keeps fewer than nine digits.
_MOST_CONDITION = 1e7

# Eigenvalues, eigenvectors U, the columns' means, and the map from rows c to (Z'Uc)'.
_Spectrum = tuple[np.ndarray, np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]]


class _Contrasts:
    """An orthonormal basis H of the directions that the intercept leaves, as a reflection."""

    def __init__(self, weights: np.ndarray, fit_intercept: bool) -> None:
        self.roots, self.n_removed = np.sqrt(weights)[:, None], int(fit_intercept)
        self.shares = weights / weights.sum() * fit_intercept
        self._normal = np.sqrt(self.shares)
        self._normal[0] += fit_intercept
        self._normal /= np.sqrt(self._normal[0] or 1)

    def _reflect(self, matrix: np.ndarray) -> np.ndarray:
        return matrix - np.outer(self._normal, self._normal @ matrix)

    def reduce(self, matrix: np.ndarray) -> np.ndarray:
        """H' sqrt(W) matrix."""
        return self._reflect(matrix * self.roots)[self.n_removed :]

    def expand(self, matrix: np.ndarray) -> np.ndarray:
        """H matrix."""
        return self._reflect(np.pad(matrix, [(self.n_removed, 0), (0, 0)]))


def fit_dual(
    design: Design, strengths: np.ndarray, fit_intercept: bool
) -> tuple[RidgeFits, np.ndarray]:
    """The fits, and sqrt(W) times the leave-one-out residuals, (strengths, k, rows with weight).

    The weights must be valid.
    """
    X, y, weights = design.arrays_of(0)
    (n, d), k = X.shape, y.shape[1]
    require_memory(48.0 * n * n, f"a ridge path on {n:,} rows of {d:,} columns", "use fewer rows")
    contrasts = _Contrasts(weights, fit_intercept)
    spectrum = _by_kernel(X, contrasts, strengths.min()) if np.isfinite(y).all() else None
    if spectrum is None:
        design.check_values()
        spectrum = _by_jacobi(X, contrasts)
    values, vectors, mean, to_coef = spectrum

    origin = y[0] * fit_intercept
    targets = contrasts.reduce(y - origin).T @ vectors
    is_null = values == 0
    # The floor gives a strength of zero its limit, the fit of least norm.
    floored = np.maximum(strengths, 1e-40 * values[~is_null].min(initial=1e40))[:, None]
    left = floored / (values + floored)
    duals = targets * np.where(is_null, 0, 1 / (values + floored))[:, None]
    coef = to_coef(duals.reshape(len(strengths) * k, -1)).reshape(len(strengths), k, d)
    intercept = origin + contrasts.shares @ (y - origin) - coef @ mean
    residuals = targets * left[:, None]
    on_rows = contrasts.expand(vectors)
    # Rounding must not tie a row to directions that only other rows have.
    on_rows[np.ix_((on_rows[:, is_null] ** 2).sum(axis=1) < 1e-22, is_null)] = 0
    errors = residuals @ on_rows.T / (left @ on_rows.T**2)[:, None]
    edf = fit_intercept + (values / (values + floored)).sum(axis=1)
    return RidgeFits(np.dstack([coef, intercept]), (residuals**2).sum(axis=2), edf), errors


def _by_kernel(X: Any, contrasts: _Contrasts, least_strength: float) -> _Spectrum | None:
    """From XX', with X read in place. None if that would lose digits."""
    columns, origin, kernel = row_products(X, contrasts.roots, bool(contrasts.n_removed))
    size = (kernel.diagonal() * contrasts.roots[:, 0] ** 2).max()
    if not 1e-240 < size < 1e240:
        return None
    values, vectors = np.linalg.eigh(contrasts.reduce(contrasts.reduce(kernel).T))
    if values.max(initial=size) > _MOST_CONDITION * (values.min(initial=size) + least_strength):
        return None

    def combine_rows(multiples: np.ndarray) -> np.ndarray:
        out = np.empty((len(origin), multiples.shape[1]))
        passes.predict(columns, np.pad(multiples.T, [(0, 0), (0, 1)])[None], out)
        return out.T

    mean = origin + combine_rows(contrasts.shares[:, None])[0]
    on_rows = contrasts.expand(vectors) * contrasts.roots
    return values.clip(0), vectors, mean, lambda duals: combine_rows(on_rows @ duals.T)


def _by_jacobi(X: Any, contrasts: _Contrasts) -> _Spectrum:
    """From a Jacobi SVD, whose small singular values are accurate whatever the columns' units."""
    n, d = X.shape
    what = f"an ill-conditioned design of {n:,} x {d:,}"
    require_memory(40.0 * n * d, what, "use larger penalties")
    dense = np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)
    origin = dense[contrasts.roots.argmax()] * contrasts.n_removed
    dense = dense - origin
    mean, reduced = origin + contrasts.shares @ dense, contrasts.reduce(dense)
    if len(reduced) == 0:
        return np.empty(0), np.empty((0, 0)), mean, lambda duals: duals @ reduced
    # joba=2 asks for pivoting of both rows and columns.
    values, right, vectors, scale, _, failed = lapack.dgejsv(reduced.T, joba=2, jobr=0, jobp=0)
    values *= scale[0] / scale[1]
    about_origin = Sums(origin, np.array([[(contrasts.roots**2).sum()]]), d, n)
    noise = noise_levels(column_norms(reduced), about_origin)
    values[values <= column_norms(right * noise[:, None])] = 0
    if failed or not ((values == 0) | ((values > 1e-130) & (values < 1e150))).all():
        raise ValueError(
            "X is too large or too small to square in float64; rescale it or the weights"
        )
    return values**2, vectors, mean, lambda duals: (duals * values) @ right.T
