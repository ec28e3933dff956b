"""Ridge fits at many strengths when the rows are no more than the coefficients.

Everything follows from the inverse of ZZ' + strength I, where Z is sqrt(W) X with the intercept's
direction removed. Residuals and 1 - leverage are then products, not differences.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas

from ...data import passes
from ...data.design import Design
from ...data.memory import require_memory
from ...data.threads import single_threaded_blas
from ..least_squares.wide import row_products
from ..sums import Sums
from ..triangles import column_norms, power_of_two_near
from .graded import graded_svd
from .separate import are_few, solve_each
from .spectrum import RidgeFits

# Beyond this condition number, ZZ' + strength I keeps fewer than nine digits.
_MOST_CONDITION = 1e7

# From rows of multiples of some directions, the coefficients; and the columns' means.
Combine = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class _Spectrum(NamedTuple):
    """Z's singular values and left vectors U. `combine` maps rows ``c * gains`` to (Z'Uc)'."""

    values: np.ndarray
    vectors: np.ndarray
    gains: np.ndarray | float
    combine: Combine
    blur: float = 0.0  # The error of the vectors whose values are zero.


class _Contrasts:
    """An orthonormal basis H of the directions that the intercept leaves.

    It is the first `rank` columns of a reflection.
    """

    def __init__(self, weights: np.ndarray, fit_intercept: bool) -> None:
        self.roots, self.fit_intercept = np.sqrt(weights)[:, None], fit_intercept
        self.shares = weights / weights.sum() * fit_intercept
        self.rank, self._normal = len(weights) - fit_intercept, np.sqrt(self.shares)
        self._normal[-1] += fit_intercept
        self._normal /= np.sqrt(self._normal[-1] or 1)

    def reflect(self, matrix: np.ndarray) -> np.ndarray:
        """Each column, overwriting `matrix` if it is contiguous."""
        if not (self.fit_intercept and matrix.size):
            return matrix
        along = self._normal @ matrix
        if matrix.flags.f_contiguous:
            return blas.dger(-1, self._normal, along, a=matrix, overwrite_a=True)
        return blas.dger(-1, along, self._normal, a=matrix.T, overwrite_a=True).T

    def reduce(self, matrix: np.ndarray) -> np.ndarray:
        """H' sqrt(W) matrix."""
        return self.reflect(matrix * self.roots)[: self.rank]

    def expand(self, matrix: np.ndarray) -> np.ndarray:
        """H matrix."""
        padded = np.zeros((len(self.roots), matrix.shape[1]))
        padded[: self.rank] = matrix
        return self.reflect(padded)


class _Kernel(NamedTuple):
    """ZZ', the largest product that went into it, and a `Combine` for rows of dual coefficients."""

    matrix: np.ndarray
    size: float
    combine: Combine


class _Duals(NamedTuple):
    """At each strength: what `combine` takes (k, m), the RSS, the edf and the LOO errors."""

    values: np.ndarray
    combine: Combine
    rss: np.ndarray
    edf: np.ndarray
    errors: np.ndarray


def fit_dual(
    design: Design, strengths: np.ndarray, fit_intercept: bool
) -> tuple[RidgeFits, np.ndarray]:
    """The fits, and sqrt(W) times the leave-one-out residuals, (strengths, k, rows with weight).

    The weights must be valid.
    """
    X, y, weights = design.arrays_of(0)
    (n, d), k = X.shape, y.shape[1]
    require_memory(48.0 * n * n, f"a ridge path on {n:,} rows of {d:,} columns", "use fewer rows")
    contrasts, origin = _Contrasts(weights, fit_intercept), y[0] * fit_intercept
    kernel = _kernel(X, contrasts) if np.isfinite(y).all() else None
    targets = contrasts.reduce(y - origin).T
    units = power_of_two_near(column_norms(targets.T))[:, None]
    duals = kernel and _by_cholesky(kernel, contrasts, targets / units, strengths)
    if duals is None:
        spectrum = kernel and _by_eigenvectors(kernel, strengths.min())
        if spectrum is None:
            design.check_values()
            spectrum = _by_svd(X, contrasts)
        duals = _by_spectrum(spectrum, contrasts, targets / units, strengths)

    @single_threaded_blas()
    def thetas_at(which: Any) -> np.ndarray:
        chosen = duals.values[which]
        coef, mean = duals.combine(chosen.reshape(len(chosen) * k, -1))
        coef = coef.reshape(len(chosen), k, d) * units
        return np.dstack([coef, origin + contrasts.shares @ (y - origin) - coef @ mean])

    rss = duals.rss * units.T * units.T
    return RidgeFits(thetas_at, rss, fit_intercept + duals.edf), duals.errors * units


def _kernel(X: Any, contrasts: _Contrasts) -> _Kernel | None:
    """With X read in place. None if the products are out of range."""
    columns, origin, products = row_products(X, contrasts.roots, contrasts.fit_intercept)
    size = (products.diagonal() * contrasts.roots[:, 0] ** 2).max()
    if not 1e-240 < size < 1e240:
        return None

    def combine(duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        vectors = np.zeros((1, len(duals) + 1, len(products) + 1))
        vectors[0, :-1, :-1] = (contrasts.expand(duals.T) * contrasts.roots).T
        vectors[0, -1, :-1] = contrasts.shares
        out = np.empty((len(origin), len(duals) + 1))
        passes.predict(columns, vectors, out)
        return out.T[:-1], origin + out[:, -1]

    return _Kernel(contrasts.reduce(contrasts.reduce(products).T), size, combine)


def _by_cholesky(
    kernel: _Kernel, contrasts: _Contrasts, targets: np.ndarray, strengths: np.ndarray
) -> _Duals | None:
    """Each strength on its own. None if one spectrum is quicker, or if digits would be lost."""
    m, n = contrasts.rank, len(contrasts.roots)
    if not (8 * len(strengths) <= m and are_few(len(strengths), m)):
        return None
    # The kernel stands as the cross-products of m columns with no targets and a weight of 1.
    cross = np.zeros((m + 1, m + 1))
    cross[:m, :m], cross[m, m] = kernel.matrix, 1
    if not (solved := solve_each(Sums(np.zeros(m + 1), cross, m, m), strengths, False)):
        return None
    roots = solved[1]
    duals = targets @ roots[:, :m, :m].swapaxes(1, 2) @ roots[:, :m, :m]
    on_rows = (contrasts.reflect(root.T[:n]) for root in roots)
    diagonals = np.array([np.einsum("ij,ij->i", own, own) for own in on_rows])
    traces = diagonals.sum(axis=1)
    if not kernel.size * traces.max() < _MOST_CONDITION:
        return None
    rss = ((strengths[:, None, None] * duals) ** 2).sum(axis=2)
    errors = contrasts.expand(duals.reshape(-1, m).T).T.reshape(len(duals), -1, n)
    edf = (m - strengths * traces).clip(0)
    return _Duals(duals, kernel.combine, rss, edf, errors / diagonals[:, None])


def _by_spectrum(
    spectrum: _Spectrum, contrasts: _Contrasts, targets: np.ndarray, strengths: np.ndarray
) -> _Duals:
    values, vectors, gains, combine, blur = spectrum
    targets, is_null = targets @ vectors, values == 0
    # The floor gives a strength of zero its limit, the fit of least norm.
    roots = np.maximum(np.sqrt(strengths), 1e-20 * values[~is_null].min(initial=1e100))[:, None]
    sizes = np.hypot(values, roots)
    rss = ((targets * ((roots / sizes) ** 2)[:, None]) ** 2).sum(axis=2)
    edf = ((values / sizes) ** 2).sum(axis=1)
    on_rows = contrasts.expand(vectors)
    # Rounding must not tie a row to directions that only other rows have.
    on_rows[np.ix_((on_rows[:, is_null] ** 2).sum(axis=1) < max(blur, 1e-11) ** 2, is_null)] = 0
    # Only the ratios of the unfitted shares count, so they are kept clear of underflow.
    left = (sizes.min(axis=1, keepdims=True, initial=np.inf) / sizes * 1e75) ** 2
    errors = targets * left[:, None] @ on_rows.T / (left @ on_rows.T**2)[:, None]
    return _Duals(targets * (gains / sizes / sizes)[:, None], combine, rss, edf, errors)


def _by_eigenvectors(kernel: _Kernel, least_strength: float) -> _Spectrum | None:
    """None if that would lose digits."""
    values, vectors = np.linalg.eigh(kernel.matrix)
    most, least = values.max(initial=kernel.size), values.min(initial=kernel.size)
    if most > _MOST_CONDITION * (least + least_strength):
        return None
    return _Spectrum(
        np.sqrt(values.clip(0)), vectors, 1.0, lambda duals: kernel.combine(duals @ vectors.T)
    )


def _by_svd(X: Any, contrasts: _Contrasts) -> _Spectrum:
    """From a dense copy of X."""
    n, d = X.shape
    what = f"an ill-conditioned design of {n:,} x {d:,}"
    require_memory(56.0 * n * d, what, "use larger penalties")
    dense = np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)
    origin = dense[contrasts.roots.argmax()] * contrasts.fit_intercept
    dense = dense - origin
    mean = origin + contrasts.shares @ dense
    weight = (contrasts.roots**2).sum()
    vectors, values, right, blur = graded_svd(contrasts.reduce(dense), origin, weight)
    return _Spectrum(values, vectors, values, lambda duals: (duals @ right.T, mean), blur)
