"""Uncertainty and summaries of an additive model."""

from typing import Any

import numpy as np

from ..report.table import Table
from ..solvers.inference.noise import t_quantile
from ..solvers.inference.posterior import (
    Diagnostics,
    bounds,
    interval_spreads,
    per_row,
    square,
    times_noise,
)
from .base import ModelBase
from .reporting.residuals import Residuals
from .reporting.selection import select_groups
from .reporting.summary import summarize
from .reporting.uncertainty import Uncertainty


class Inference(ModelBase):
    """Each group has its own noise. Errors are those of the posterior at the fitted smoothing."""

    def _uncertainty(self, wanted: str) -> Uncertainty:
        return Uncertainty.of(self._fitted, wanted)

    def _require_gaussian(self, wanted: str, remedy: str) -> None:
        if not self._spec.family.is_gaussian:
            raise ValueError(f"the {self._spec.family.name} family gives no {wanted}; {remedy}")

    @property
    def residual_df_(self) -> Any:
        """The rows of positive weight less `total_edf_`."""
        noise = self._uncertainty("residual degrees of freedom").noise
        return self._per_group(np.nan_to_num(noise.residual_df))

    @property
    def noise_variance_(self) -> Any:
        """The weighted RSS over `residual_df_`; for another family, its dispersion."""
        return self._per_group(self._uncertainty("noise variance").noise.variance)

    @property
    def ml_noise_variance_(self) -> Any:
        """The weighted RSS over the rows of positive weight."""
        noise = self._uncertainty("noise variance").noise
        self._require_gaussian("maximum-likelihood noise variance", "see noise_variance_")
        return self._per_group(noise.ml_variance)

    @property
    def residual_sd_(self) -> Any:
        """The square root of `noise_variance_`."""
        return self._per_group(self._uncertainty("noise variance").noise.sd)

    @property
    def covariance_(self) -> np.ndarray:
        """Of the values of `coef_`, joined in its order."""
        own = self._uncertainty("covariance")
        roots, columns = own.posterior.coefficient_roots, self._fitted.layout.columns
        roots = np.concatenate([roots[..., -1:], *(roots[..., each] for each in columns)], axis=2)
        return self._per_group(square(roots * own.noise.sd[:, None, None]))

    @property
    def stderr_(self) -> dict[str, Any]:
        """The standard errors of `coef_`."""
        return self._by_coefficient(self._uncertainty("standard errors").stderrs)

    @property
    def p_values_(self) -> dict[str, Any]:
        """For each term, of its being zero given the others. Choosing its penalty biases none."""
        p_values = self._uncertainty("p values").p_values
        return dict(zip(self._fitted.layout.names, map(self._per_group, p_values.T), strict=True))

    def predict_interval(
        self,
        frame: Any,
        level: float = 0.95,
        sample_weight: Any = None,
        *,
        kind: str = "prediction",
    ) -> np.ndarray:
        """(rows, 2): lower and upper ends around `predict`, in one more pass over the rows.

        Parameters
        ----------
        sample_weight : array or column name, optional
            The precisions of the new rows, on the scale of the fit's weights.
        kind : {"prediction", "confidence"}
            Whether to cover a new observation, or its mean. Only a Gaussian model has the first.

        Examples
        --------
        >>> import tamfast as tf
        >>> model = tf.AdditiveModel("y ~ l(x)").fit({"x": [1, 2, 3, 4], "y": [2, 3, 5, 6]})
        >>> model.predict_interval({"x": [5]}, level=0.9).round(2)
        array([[6.04, 8.96]])
        """
        own = self._uncertainty("intervals")
        if kind == "prediction":
            self._require_gaussian("prediction intervals", "pass kind='confidence' for the mean")
        multiples = t_quantile(level, own.noise.df) * own.noise.sd
        reader = self._open(frame, sample_weight=sample_weight)
        centre, rows = self._fitted.linear_predictor(reader), reader.rows()
        variances = own.posterior.variances(rows, centre.shape)
        spreads = interval_spreads(variances, kind, reader.table.weights)
        half_widths = times_noise(spreads, per_row(rows, multiples, centre.shape))
        with np.errstate(over="ignore"):
            return self._spec.family.inverse_link(bounds(centre, half_widths))

    def _residuals(self, frame: Any, sample_weight: Any, wanted: str) -> Residuals:
        own = self._uncertainty(wanted)
        reader = self._open(frame, with_target=True, sample_weight=sample_weight)
        return Residuals(self._fitted, own, reader)

    def diagnostics(self, frame: Any, sample_weight: Any = None) -> Diagnostics:
        """Each fitted row's fitted value, residual, studentized (Pearson) residual and leverage."""
        return self._residuals(frame, sample_weight, "studentized residuals").diagnostics()

    def leverage(self, frame: Any, sample_weight: Any = None) -> np.ndarray:
        """For the fitted rows, the diagonal of the hat matrix, which sums to `total_edf_`."""
        return self._residuals(frame, sample_weight, "leverage").diagnostics().leverage

    def robust_stderr(
        self, frame: Any, sample_weight: Any = None, *, kind: str = "HC3"
    ) -> dict[str, Any]:
        """Standard errors of `coef_` that hold under heteroscedasticity, from the fitted rows.

        `kind` is as in `Solution.robust_stderr`.
        """
        residuals = self._residuals(frame, sample_weight, "standard errors")
        return self._by_coefficient(residuals.robust_stderr(kind))

    def log_likelihood(self, frame: Any, sample_weight: Any = None) -> Any:
        """Of the fitted rows: at `ml_noise_variance_` if Gaussian, else at `noise_variance_`."""
        return self._per_group(
            self._residuals(frame, sample_weight, "likelihood").log_likelihoods()
        )

    def aic(self, frame: Any, sample_weight: Any = None) -> Any:
        """``2 total_edf_ - 2 log_likelihood``, plus 2 if the noise variance is estimated."""
        noise = self._uncertainty("likelihood").noise
        n_parameters = self._per_group(noise.edf + (noise.known_variance is None))
        return 2 * (n_parameters - self.log_likelihood(frame, sample_weight))

    def summary(self, group: Any = None) -> Table:
        """Each term's edf, penalty and p value, and each straight line's slope in its own units.

        `group` is a label or a list of labels; by default the table has every group.
        """
        return summarize(self._fitted, select_groups(self._fitted.layout, group))
