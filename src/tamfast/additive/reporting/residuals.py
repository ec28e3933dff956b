"""An additive model on its fitted rows, given again."""

from functools import cached_property

import numpy as np

from ...solvers.inference.noise import log_weights
from ...solvers.inference.posterior import (
    Diagnostics,
    per_problem_sums,
    per_row,
    studentize,
    times_weights,
)
from ...solvers.inference.robust import Sandwich
from ...solvers.inference.same_rows import require_fitted_residuals, require_fitted_weights
from ..design.reader import Reader
from ..fitting.fitted import Fitted
from .uncertainty import Uncertainty


def _fitted_rss(fitted: Fitted) -> tuple[float, float]:
    """What the sums give at the coefficients, and the rounding of its root."""
    sums, crosses, shifts = fitted.sums, fitted.sums.crosses, fitted.sums.shifts
    residual = sums.residual_vectors(fitted.smoothed.thetas)
    parts = np.einsum("gi,gij,gj->g", residual, crosses, residual).clip(0)
    sizes = np.sqrt(crosses.diagonal(axis1=1, axis2=2) + crosses[:, -1, -1:] * (1e-7 * shifts) ** 2)
    errors = 1e-7 * np.abs(residual * sizes).sum(axis=1)
    for group in sums.factored:
        factor, roundings = sums.factor(group)
        parts[group] = np.sum((factor @ residual[group]) ** 2)
        errors[group] = np.abs(residual[group]) @ roundings
    # A reweighted family's sums may be those of the step before the last.
    lag = 0 if fitted.layout.spec.family.is_gaussian else 1e-4 * np.sqrt(parts.sum())
    return parts.sum(), lag + float(np.linalg.norm(errors))


class Residuals:
    """`reader` holds the target. Values in rows that do not count mean nothing."""

    def __init__(self, fitted: Fitted, uncertainty: Uncertainty, reader: Reader) -> None:
        table, self._family = reader.table, fitted.layout.spec.family
        require_fitted_weights(table.weights, table.n_rows, fitted.sums.total_weights.sum())
        self._uncertainty, self._reader, self._rows = uncertainty, reader, reader.rows()
        self._y, self._shape = table.target, (table.n_rows,)
        self._weights = np.ones(self._shape) if table.weights is None else table.weights
        self._mean = self._family.inverse_link(fitted.linear_predictor(reader))
        if not np.isfinite(self._y).all():
            table.check_values()
        rss, rounding = _fitted_rss(fitted)
        require_fitted_residuals(*self._working, rss, lambda: rounding)

    @cached_property
    @np.errstate(all="ignore")
    def _working(self) -> tuple[np.ndarray, np.ndarray]:
        """The residuals on the link scale, and their precisions."""
        if self._family.is_gaussian:
            return self._y - self._mean, self._weights
        slope, variance = np.maximum(self._family.slope_and_variance(self._mean), 1e-300)
        return (self._y - self._mean) / slope, times_weights(
            slope / variance * slope, self._weights
        )

    def _per_row(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(per_row(self._rows, values, self._shape))

    def diagnostics(self) -> Diagnostics:
        residuals, precisions = self._working
        variances = self._uncertainty.posterior.variances(self._rows, self._shape)
        leverage, sd = (
            times_weights(variances, precisions),
            self._per_row(self._uncertainty.noise.sd),
        )
        studentized = studentize(residuals, sd, leverage, precisions)
        return Diagnostics(self._mean, self._y - self._mean, studentized, leverage)

    def robust_stderr(self, kind: str) -> np.ndarray:
        """(groups, coefficients), as the posterior's columns."""
        (residuals, precisions), own = self._working, self._uncertainty
        sandwich = Sandwich(
            own.posterior,
            own.noise,
            lambda weights: self._reader.rows(None, weights),
            precisions,
            self._shape,
            kind,
        )
        errors = sandwich.stderr(residuals, own.posterior.coefficient_roots)
        return errors + np.where(own.is_aliased, np.inf, 0)

    @np.errstate(all="ignore")
    def log_likelihoods(self) -> np.ndarray:
        noise, weights = self._uncertainty.noise, self._weights
        if self._family.is_gaussian:
            return noise.log_likelihood(per_problem_sums(self._rows, log_weights(weights)))
        dispersion = self._per_row(noise.variance)
        logs = self._family.log_densities(self._y, self._mean, weights, dispersion)
        return per_problem_sums(self._rows, np.where(weights > 0, logs, 0))
