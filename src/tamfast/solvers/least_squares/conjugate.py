"""Conjugate gradients on normal equations, to a bound on the coefficients' error.

A small gradient is a small error only if no direction is flat. So the goal follows the least
eigenvalue of the system at a unit diagonal, which a penalty bounds or a probe finds.
"""

import numpy as np

from ...data.centred_sparse import CentredSparse

# The relative gradient is brought below the first, and below the second times the least eigenvalue.
# The third is the gradient's own rounding.
_TOLERANCE, _MOST_ERROR, _ROUNDING = 1e-10, 1e-6, 1e-15
# The least norm takes a scale that worsens the condition. Past this, rounding may decide the norm.
_SAFE_CONDITION = 1e12
# A share of the diagonal.
_FAINT = 1e-7


class IllConditioned(Exception):
    """Iteration cannot vouch for an answer."""


class NormalEquations:
    """(Z'WZ + diag(ridge)) coef = Z'Wy, with a limit on the products of each solve."""

    def __init__(self, columns: CentredSparse, ridge: np.ndarray, most_products: int) -> None:
        self.columns, self.ridge, self.most_products = columns, ridge, most_products
        self._flattest, self._is_delicate = 1.0, False
        diagonal = columns.squares + ridge
        self.is_seen = diagonal > 0
        self.unit_scale = np.where(self.is_seen, diagonal, np.inf) ** -0.5
        self.penalty_share = np.nanmin(ridge / diagonal, initial=1)

    def choose_scale(self, is_wide: bool) -> bool:
        """Prepares for `solve`, and returns whether the system is regular."""
        is_tied, self._least = np.zeros_like(self.is_seen), self.penalty_share
        self._scale, is_ridge = self.unit_scale, bool(self.ridge.all())
        if _MOST_ERROR * self._least < _ROUNDING:
            # Where a ridge on every column is faint it chooses among equal fits, as the scale can.
            is_faint = is_ridge & (is_wide | (self.ridge < _FAINT * self.columns.squares))
            probed = NormalEquations(self.columns, self.ridge * ~is_faint, self.most_products)
            is_tied, self._least = probed._probe()
        if is_tied.any():
            self._scale = self._norm_scale(is_tied)
            sizes = (self._scale / self.unit_scale)[is_tied]
            ratio = sizes.max() / sizes.min()
            self._is_delicate = not ratio**2 <= _SAFE_CONDITION * self._least
            self._least /= ratio
        elif is_wide and is_ridge:
            # With more columns than rows, a unit diagonal would spread the ridge's one eigenvalue.
            self._scale = self._norm_scale(self.is_seen)
        return is_ridge or not is_tied.any()

    def _norm_scale(self, is_tied: np.ndarray) -> np.ndarray:
        """Under this scaling every iterate has the least (penalized) norm.

        Only the columns that dependences tie together need give up their unit diagonal for that.
        """
        weights = self.ridge**-0.5 if self.ridge.all() else 1.0
        sizes = (weights / self.unit_scale)[is_tied]
        return np.where(is_tied, weights / sizes.mean(), self.unit_scale)

    def _step(self, right: np.ndarray, scale: np.ndarray, tolerance: float) -> np.ndarray:
        """Also lowers `_flattest` to the least curvature along its directions."""
        from scipy.sparse.linalg import LinearOperator, cg

        def scaled_product(vector: np.ndarray) -> np.ndarray:
            self._products_left -= 1
            if self._products_left < 0 or not np.isfinite(vector[0]):
                raise IllConditioned
            unscaled = scale * vector
            product = scale * (self.columns.product(unscaled)[0] + self.ridge * unscaled)
            self._flattest = min(self._flattest, vector @ product / (vector @ vector))
            return product

        system = LinearOperator((len(scale),) * 2, scaled_product, dtype=float)
        return scale * cg(system, scale * right, rtol=tolerance, maxiter=self.most_products + 1)[0]

    def solve(self, targets: np.ndarray) -> tuple[np.ndarray, float]:
        """The coefficients and RSS. In doubt, a solve that rounds differently must agree."""
        coef, rss = self._converge(targets)
        if self._is_delicate:
            other = self._converge(np.pi * targets)[0] / np.pi
            error, size = (abs(v * self.columns.squares**0.5).max() for v in (other - coef, coef))
            if not error <= 0.1 * _MOST_ERROR * size:
                raise IllConditioned
        return coef, rss

    def _converge(self, targets: np.ndarray) -> tuple[np.ndarray, float]:
        """The recurrence drifts, so the rows confirm the gradient."""
        self._products_left = self.most_products
        coef = np.zeros(len(self.ridge))
        gradient, rss = self.columns.product(coef, targets)
        units = np.stack([self.is_seen, self.unit_scale])
        tolerance = min(_TOLERANCE, _MOST_ERROR * self._least)
        goals = np.maximum(
            tolerance * np.linalg.norm(gradient * units, axis=1),
            _ROUNDING * np.sqrt(rss * (units**2 @ self.columns.squares)),
        )
        if not goals.all():
            return coef, rss
        for _ in range(6):
            excess = (np.linalg.norm(gradient * units, axis=1) / goals).max()
            if excess <= 1:
                return coef, rss
            coef -= self._step(gradient, self._scale, 1 / excess / 3)
            gradient, rss = self.columns.product(coef, targets)
            gradient += self.ridge * coef
        raise IllConditioned

    def _probe(self) -> tuple[np.ndarray, float]:
        """The columns that depend on each other, and about the least eigenvalue above zero.

        A random vector is recovered from its product. What is lost must be a null vector, by the
        rows: a direction that is only weak would be as much lost from the coefficients.
        """
        self._products_left, scale = self.most_products, self.unit_scale
        lost = np.random.default_rng(0).standard_normal(len(scale)) * scale
        for attempt in range(5):
            product, squares = self.columns.product(lost)
            length = np.sqrt(squares + self.ridge @ lost**2)
            sizes = np.abs(lost) / np.where(self.is_seen, scale, 1)
            null_length = 1e-13 * np.linalg.norm(sizes)
            if (is_regular := sizes.max() <= 1e-5) or length <= null_length:
                # Even a slight part ties a column, if it is more than this vector's own error.
                error = max(length, 0.01 * null_length) / np.sqrt(self._flattest)
                return (sizes > min(100 * error, 1e-10)) & ~is_regular, self._flattest
            tolerance = max(0.1 * null_length / length, 1e-8) if attempt else 1e-12
            lost -= self._step(product + self.ridge * lost, scale, tolerance)
            if _MOST_ERROR * self._flattest < _ROUNDING:
                break
        raise IllConditioned
