"""Ridge fits at many strengths when the rows are no more than the coefficients.

Everything follows from the eigenvectors of ZZ', where Z is sqrt(W) X with the intercept's
direction removed. Residuals and 1 - leverage are then products, not differences.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...data import passes
from ...data.design import Design
from ...data.memory import require_memory
from ...data.threads import single_threaded_blas
from ..least_squares.wide import row_products
from ..triangles import column_norms, power_of_two_near
from .graded import graded_svd
from .spectrum import RidgeFits

# Beyond this condition number, ZZ' + strength I keeps fewer than nine digits.
_MOST_CONDITION = 1e7


class _Spectrum(NamedTuple):
    """Z's singular values and left vectors U. `combine` maps rows ``c * gains`` to (Z'Uc)'.

    It also returns the columns' means.
    """

    values: np.ndarray
    vectors: np.ndarray
    gains: np.ndarray | float
    combine: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    blur: float = 0.0  # The error of the vectors whose values are zero.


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
        spectrum = _by_svd(X, contrasts)
    values, vectors, gains, combine, blur = spectrum

    origin = y[0] * fit_intercept
    targets = contrasts.reduce(y - origin).T @ vectors
    is_null = values == 0
    # The floor gives a strength of zero its limit, the fit of least norm.
    roots = np.maximum(np.sqrt(strengths), 1e-20 * values[~is_null].min(initial=1e100))[:, None]
    sizes = np.hypot(values, roots)

    @single_threaded_blas()
    def thetas_at(which: Any) -> np.ndarray:
        units = power_of_two_near(column_norms(targets.T))[:, None]
        duals = targets / units * (gains / sizes / sizes)[which, None]
        coef, mean = combine(duals.reshape(len(duals) * k, -1))
        coef = coef.reshape(len(duals), k, d) * units
        return np.dstack([coef, origin + contrasts.shares @ (y - origin) - coef @ mean])

    rss = ((targets * ((roots / sizes) ** 2)[:, None]) ** 2).sum(axis=2)
    edf = fit_intercept + ((values / sizes) ** 2).sum(axis=1)
    on_rows = contrasts.expand(vectors)
    # Rounding must not tie a row to directions that only other rows have.
    on_rows[np.ix_((on_rows[:, is_null] ** 2).sum(axis=1) < max(blur, 1e-11) ** 2, is_null)] = 0
    # Only the ratios of the unfitted shares count, so they are kept clear of underflow.
    left = (sizes.min(axis=1, keepdims=True, initial=np.inf) / sizes * 1e75) ** 2
    errors = targets * left[:, None] @ on_rows.T / (left @ on_rows.T**2)[:, None]
    return RidgeFits(thetas_at, rss, edf), errors


def _by_kernel(X: Any, contrasts: _Contrasts, least_strength: float) -> _Spectrum | None:
    """From XX', with X read in place. None if that would lose digits."""
    columns, origin, kernel = row_products(X, contrasts.roots, bool(contrasts.n_removed))
    size = (kernel.diagonal() * contrasts.roots[:, 0] ** 2).max()
    if not 1e-240 < size < 1e240:
        return None
    values, vectors = np.linalg.eigh(contrasts.reduce(contrasts.reduce(kernel).T))
    if values.max(initial=size) > _MOST_CONDITION * (values.min(initial=size) + least_strength):
        return None

    def combine(duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        multiples = contrasts.expand(vectors @ duals.T) * contrasts.roots
        multiples = np.vstack([multiples.T, contrasts.shares])
        out = np.empty((len(origin), len(multiples)))
        passes.predict(columns, np.pad(multiples, [(0, 0), (0, 1)])[None], out)
        return out.T[:-1], origin + out[:, -1]

    return _Spectrum(np.sqrt(values.clip(0)), vectors, 1.0, combine)


def _by_svd(X: Any, contrasts: _Contrasts) -> _Spectrum:
    """From a dense copy of X."""
    n, d = X.shape
    what = f"an ill-conditioned design of {n:,} x {d:,}"
    require_memory(56.0 * n * d, what, "use larger penalties")
    dense = np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)
    origin = dense[contrasts.roots.argmax()] * contrasts.n_removed
    dense = dense - origin
    mean = origin + contrasts.shares @ dense
    weight = (contrasts.roots**2).sum()
    vectors, values, right, blur = graded_svd(contrasts.reduce(dense), origin, weight)
    return _Spectrum(values, vectors, values, lambda duals: (duals @ right.T, mean), blur)
