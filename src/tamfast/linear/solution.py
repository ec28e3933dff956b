"""The result of a least squares fit, with its uncertainty."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import passes
from ..data.arrays import check_weights
from ..data.design import Design
from ..solvers.inference.noise import Noise, log_weights, t_quantile, t_test
from ..solvers.inference.posterior import (
    Diagnostics,
    bounds,
    interval_spreads,
    per_problem_sums,
    per_row,
    square,
    studentize,
    times_noise,
    times_weights,
)
from ..solvers.inference.robust import Sandwich
from ..solvers.inference.same_rows import require_fitted_residuals, require_fitted_weights
from .estimates import Estimates
from .predict import predict_design

if TYPE_CHECKING:
    from ..report.table import Table


class Solution(Estimates):
    """A fitted penalized least squares problem, or a batch of them. It keeps none of the rows.

    In a batch every attribute has a first axis of problems; with a two-dimensional y, those that
    depend on y have an axis of targets next. Each is computed on first use.

    Inference takes row i to have Gaussian noise of variance ``noise_variance / weight[i]``. With
    a penalty it describes the posterior under the matching Gaussian prior. What needs the noise
    is NaN for a problem with no residual degrees of freedom. Where columns depend on each other,
    errors and intervals are infinite for the coefficients and rows that the data leave open.

    Attributes
    ----------
    feature_names : list or None
        X's column names, if it was a frame. A frame given to `predict` is read by these names.
    groups : list or None
        With ``group=``, the label of each problem, in ascending order.

    Examples
    --------
    >>> import tamfast as tf
    >>> fit = tf.solve([[1], [2], [3], [4]], [2, 3, 5, 6])
    >>> fit.stderr.round(4), fit.predict_interval([[5]], level=0.9).round(2)
    (array([0.1414]), array([[6.04, 8.96]]))
    """

    @cached_property
    def _noise(self) -> Noise:
        return Noise(self._fits.rss, self._fits.counts()[:, None], self._inverses.edfs[:, None])

    @property
    def residual_df(self) -> Any:
        """The rows of positive weight less `edf`."""
        return self._per_problem(np.nan_to_num(self._noise.df[:, 0]))

    @property
    def noise_variance(self) -> Any:
        """``rss / residual_df``, which is unbiased without a penalty."""
        return self._per_target(self._noise.variance)

    @property
    def ml_noise_variance(self) -> Any:
        """The maximum-likelihood estimate: `rss` over the rows of positive weight."""
        return self._per_target(self._noise.ml_variance)

    @property
    def residual_sd(self) -> Any:
        """The square root of `noise_variance`."""
        return self._per_target(self._noise.sd)

    def log_likelihood(
        self, X: Any, y: Any, sample_weight: Any = None, *, group: Any = None
    ) -> Any:
        """Of the fitted rows: Gaussian, at `coef` and `ml_noise_variance`."""
        return self._per_target(self._log_likelihoods(self._open(X, y, sample_weight, group)))

    def aic(self, X: Any, y: Any, sample_weight: Any = None, *, group: Any = None) -> Any:
        """``2 (edf + 1) - 2 log_likelihood``: the noise variance counts as a parameter."""
        likelihoods = self._log_likelihoods(self._open(X, y, sample_weight, group))
        return self._per_target(2 * (self._noise.edf + 1 - likelihoods))

    def _log_likelihoods(self, design: Design) -> np.ndarray:
        self._fitted_residuals(design)
        if design.weights is None:
            return self._noise.log_likelihood(0.0)
        logs = per_problem_sums(design.rows, log_weights(design.weights))
        return self._noise.log_likelihood(logs[:, None])

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of `coef`: ``noise_variance (X'WX + nP)^-1``, for X centred if there is an intercept.

        A singular system gives its pseudo-inverse, which holds for the determined contrasts.
        """
        roots = self._inverses.posterior.roots[:, None, :-1, :-1]
        return self._per_target(square(roots * self._noise.sd[..., None, None]))

    @cached_property
    def _stderrs(self) -> np.ndarray:
        """Laid out as the fit's `thetas`."""
        spreads = self._inverses.posterior.coefficient_spreads
        return times_noise(spreads[:, None], self._noise.sd[..., None])

    @cached_property
    def _tests(self) -> tuple[np.ndarray, ...]:
        return t_test(self._fits.thetas, self._stderrs, self._noise.df[..., None])

    def _bounds(self, level: float) -> np.ndarray:
        half_width = t_quantile(level, self._noise.df)[..., None] * self._stderrs
        return bounds(self._fits.thetas, half_width)

    @cached_property
    def stderr(self) -> np.ndarray:
        """The standard errors of `coef`."""
        return self._per_target(self._stderrs[..., :-1].copy())

    @cached_property
    def intercept_stderr(self) -> Any:
        """Zero if no intercept was fitted."""
        return self._per_target(self._stderrs[..., -1].copy())

    @cached_property
    def t_values(self) -> np.ndarray:
        """``coef / stderr``."""
        return self._per_target(self._tests[0][..., :-1].copy())

    @cached_property
    def p_values(self) -> np.ndarray:
        """Two-sided, of each of `coef` being zero."""
        return self._per_target(self._tests[1][..., :-1].copy())

    def coef_interval(self, level: float = 0.95) -> np.ndarray:
        """Confidence intervals of `coef`, with lower and upper ends on a new last axis."""
        return self._per_target(self._bounds(level)[:, :, :-1])

    def _variances(self, design: Design) -> np.ndarray:
        if design.weights is not None and design.weights.any():
            check_weights(design.weights)
        rows = design.rows if design.y is None else design.rows_with(None, None)
        variances = self._inverses.posterior.variances(rows, design.shape)
        if not np.isfinite(variances).all():
            design.check_values()
        return variances

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        sample_weight: Any = None,
        *,
        kind: str = "prediction",
        group: Any = None,
    ) -> np.ndarray:
        """Intervals around `predict`, with lower and upper ends on a new last axis.

        Time is O(n d^2), in threads and with no copy of X.

        Parameters
        ----------
        sample_weight : array (n,), optional
            The precisions of the new rows, on the scale of the fit's weights.
        kind : {"prediction", "confidence"}
            Whether to cover a new observation, or its mean.
        """
        design = self._open(X, None, sample_weight, group)
        multiples = t_quantile(level, self._noise.df) * self._noise.sd
        spreads = interval_spreads(self._variances(design), kind, design.weights)
        half_widths = [
            times_noise(spreads, per_row(design.rows, each, design.shape)) for each in multiples.T
        ]
        out = bounds(predict_design(design, self._fits.thetas), np.stack(half_widths, axis=-1))
        return out[..., 0, :] if self._single_target else out

    def leverage(self, X: Any, sample_weight: Any = None, *, group: Any = None) -> np.ndarray:
        """For the fitted rows, the diagonal of the hat matrix, which sums to `edf`.

        Time is O(n d^2), in threads and with no copy of X.
        """
        design = self._open(X, None, sample_weight, group)
        return times_weights(self._variances(design), design.weights)

    def _fitted_residuals(self, design: Design) -> np.ndarray:
        """(*rows, targets), of rows that must be the fit's own. Anything in one of zero weight."""
        fits, n_targets = self._fits, self._fits.thetas.shape[1]
        if design.y is None or design.rows.n_targets != n_targets:
            raise ValueError(f"y has {design.rows.n_targets} target(s) but the fit has {n_targets}")
        total = self._inverses.total_weights.sum()
        require_fitted_weights(design.weights, math.prod(design.shape), total)
        out = np.empty((*design.shape, n_targets))
        passes.predict(design.rows_with(None, None), fits.thetas, out)
        with np.errstate(invalid="ignore"):
            np.subtract(design.y.reshape(out.shape), out, out=out)
        if not np.isfinite(out).all():
            design.check_values()
        weights = None if design.weights is None else design.weights[..., None]
        require_fitted_residuals(out, weights, fits.rss.sum(), lambda: self._rounding(design))
        return out

    def _rounding(self, design: Design) -> float:
        """Of the root of the RSS: from the columns' offsets, their conditioning, and the Gram."""
        fits, means = self._fits, passes.estimate_shifts(design.rows_with(None, design.weights))
        means[:, -1] = 1
        levels = np.sqrt(self._inverses.total_weights) @ np.abs(fits.thetas * means[:, None]).sum(2)
        spread = np.sqrt(fits.total_squares().clip(0).sum())
        return 1e-14 * levels.sum() + (1e-14 * np.max(self.condition) + 1e-7) * spread

    def robust_stderr(
        self, X: Any, y: Any, sample_weight: Any = None, *, kind: str = "HC3", group: Any = None
    ) -> np.ndarray:
        """Standard errors of `coef` that hold under heteroscedasticity, from the fitted rows.

        Time is O(n d^2) for each target, in threads and with no copy of X.

        Parameters
        ----------
        kind : {"HC3", "HC2", "HC1", "HC0"}
            Squared residuals are divided by (1 - leverage)^2, by 1 - leverage, by
            ``residual_df / n``, or left as they are (MacKinnon and White, 1985).
        """
        design = self._open(X, y, sample_weight, group)
        residuals, posterior = self._fitted_residuals(design), self._inverses.posterior
        sandwich = Sandwich(
            posterior,
            self._noise,
            lambda weights: design.rows_with(None, weights),
            design.weights,
            design.shape,
            kind,
        )
        maps = posterior.roots[..., :-1]
        errors = [sandwich.stderr(each, maps) for each in np.moveaxis(residuals, -1, 0)]
        unbounded = np.where(posterior.is_undetermined[:, None, :-1], np.inf, 0)
        return self._per_target(np.stack(errors, axis=1) + unbounded)

    def diagnostics(
        self, X: Any, y: Any, sample_weight: Any = None, *, group: Any = None
    ) -> Diagnostics:
        """Each fitted row's fitted value, residual, studentized residual and leverage."""
        design = self._open(X, y, sample_weight, group)
        residuals = self._fitted_residuals(design)
        leverage = times_weights(self._variances(design), design.weights)
        sds = [per_row(design.rows, each, design.shape) for each in self._noise.sd.T]
        shape = (*design.shape, *self._noise.sd.shape[1:] * (not self._single_target))
        studentized = [
            studentize(each, sd, leverage, design.weights)
            for each, sd in zip(np.moveaxis(residuals, -1, 0), sds, strict=True)
        ]
        residuals = residuals.reshape(shape)
        fitted = np.asarray(design.y).reshape(shape) - residuals
        return Diagnostics(fitted, residuals, np.stack(studentized, -1).reshape(shape), leverage)

    def summary(self, level: float = 0.95) -> "Table":
        """Each coefficient with its standard error, t and p values and confidence interval."""
        from .summary import summarize

        return summarize(self, level)
