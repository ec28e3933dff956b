"""The Lasso on a working set too large for a Gram: sweeps that keep a residual."""

import numpy as np

from ..._kernels.lasso import ColumnDescent
from .problem import Settings

# A Newton step is tried whenever this many sweeps have shrunk the squared steps by less than this.
_PATIENCE, _PROGRESS = 10, 1e-3
_MOST_CG_STEPS = 100


class ResidualSolver:
    """Solves for one centred, weighted `target` on the columns of `kernel`."""

    def __init__(
        self,
        kernel: ColumnDescent,
        target: np.ndarray,
        squares: np.ndarray,
        factors: np.ndarray,
        settings: Settings,
    ) -> None:
        self.kernel, self.target, self.settings = kernel, target, settings
        self.squares, self.factors = squares, factors
        self.total = target @ target
        # Steps this short, squared, make the gap worth computing. Each gap refines it.
        self.short = 100 * settings.tol**2 * self.total

    def residual(self, coef: np.ndarray) -> np.ndarray:
        residual = self.target.copy()
        self.kernel.subtract_fit(coef, residual)
        return residual

    def _correlations(self, residual: np.ndarray) -> np.ndarray:
        correlations = np.empty(len(self.squares))
        self.kernel.correlate(residual, correlations)
        return correlations

    def solve(
        self, alpha: float, coef: np.ndarray, max_iter: int, gives_up: bool = False
    ) -> tuple[float, int]:
        """Improves `coef` in place, and returns its gap and the number of sweeps.

        If sweeps are slow it takes Newton steps, or `gives_up` with an infinite gap.
        """
        l1_ratio, tol = self.settings.l1_ratio, self.settings.tol
        l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
        self.kernel.set_penalty(l1, l2)
        residual, earlier, next_full = self.residual(coef), 0.0, 2
        for n_iter in range(1, max_iter + 1):
            moved = self.kernel.sweep(coef, residual, n_iter > next_full and n_iter % 4 != 0)
            is_due = n_iter % _PATIENCE == 0
            is_slow = is_due and moved > _PROGRESS * earlier
            if is_slow and gives_up:
                return np.inf, n_iter
            if is_slow:
                residual = self._newton(l1 * self.factors, l2 * self.factors, coef, residual)
            if n_iter % _PATIENCE == 1:
                earlier = moved
            if moved <= self.short or is_slow or n_iter == max_iter:
                correlations = self._correlations(residual)
                gap = self.kernel.gap(coef, correlations, residual @ residual, self.total)
                # The gap is proportional to the steps' length.
                if moved > 0 and not is_slow:
                    self.short = moved * min(max(tol / max(gap, 1e-300), 0.03), 3) ** 2 / 2
                if gap <= tol:
                    break
                next_full = n_iter + 1
        return gap, n_iter

    def _newton(
        self, l1: np.ndarray, l2: np.ndarray, coef: np.ndarray, residual: np.ndarray
    ) -> np.ndarray:
        """Conjugate gradients on the non-zero coefficients, then a search that keeps the signs."""
        from scipy.sparse.linalg import LinearOperator, cg

        def objective(coef: np.ndarray, residual: np.ndarray) -> float:
            return residual @ residual / 2 + l1 @ np.abs(coef) + l2 @ coef**2 / 2

        def curvature(direction: np.ndarray) -> np.ndarray:
            direction, fitted = direction * scales, np.zeros(len(residual))
            self.kernel.subtract_fit(direction, fitted)
            return (ridge * direction - self._correlations(fitted)) * scales

        # Damping keeps the step finite along dependent columns.
        ridge = l2 + 1e-12 * self.squares
        scales = 1 / np.sqrt(np.where(coef != 0, self.squares + l2, np.inf))
        slope = self._correlations(residual) - l1 * np.sign(coef) - l2 * coef
        system = LinearOperator((len(coef), len(coef)), curvature, dtype=float)
        step = scales * cg(system, slope * scales, rtol=1e-6, maxiter=_MOST_CG_STEPS)[0]
        is_signed = (l1 > 0) | self.settings.positive
        current = objective(coef, residual)
        for length in 0.25 ** np.arange(25):
            trial = coef + length * step
            trial[is_signed & (np.sign(trial) != np.sign(coef))] = 0
            trial_residual = self.residual(trial)
            if objective(trial, trial_residual) <= current * (1 + 1e-14):
                coef[:] = trial
                return trial_residual
        return residual
