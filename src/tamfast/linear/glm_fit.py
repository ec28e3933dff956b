"""The result of a generalized linear or robust fit, with its uncertainty."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.arrays import as_numbers, describe_nonfinite, describe_row, first_nonfinite
from ..data.design import Design
from ..solvers.families import Huber, Quantile
from ..solvers.inference.noise import Noise
from ..solvers.reweighting.ladder_step import LadderStep
from ..solvers.reweighting.loop import Outcome, conclude
from ..solvers.reweighting.losses import Loss
from .predict import predict_design
from .solution import Solution

if TYPE_CHECKING:
    from ..report.table import Table


class _LastStep(Solution):
    """The working model at the answer. Its inverse system is the covariance at unit dispersion."""

    squared_residuals: np.ndarray
    known_scale: float | None
    # If given, it stands in for the squared residuals per degree of freedom.
    dispersions: np.ndarray | None = None

    @cached_property
    def _noise(self) -> Noise:
        parts = self.squared_residuals, self._fits.counts(), self._inverses.edfs
        rss, counts, edfs = (part[:, None] for part in parts)
        if self.dispersions is not None:
            rss = self.dispersions[:, None] * (counts - edfs)
        return Noise(rss, counts, edfs, self.known_scale)


class GLMFit:
    """The result of `glm`. It keeps none of the rows.

    In a batch every attribute but `family`, `feature_names` and `groups` has a first axis of
    problems.

    Attributes
    ----------
    family : object of `tamfast.families`
    coef, intercept
        On the scale of the link.
    deviance
        The weighted sum of the rows' deviances, without the penalty.
    scale
        Huber's scale, stated or estimated; None for other families.
    n_iter
        Passes over all rows that the search took.
    converged, separated
        Whether the optimum was reached, and whether it was found to lie at infinity.
    feature_names, groups
        As in `Solution`.
    """

    def __init__(self, design: Design, loss: Loss, step: LadderStep, outcome: Outcome) -> None:
        model, family = conclude(loss, outcome), loss.family
        fits = step.fits(model)
        fits.thetas[:, 0] = outcome.thetas
        self._last = last = _LastStep(fits, True, design.names, design.levels, design.n_stacked > 0)
        last.squared_residuals, last.known_scale = model.squared_residuals(), family.known_scale
        if isinstance(family, Quantile):
            # The scores' variance is known. Those of the rows that the fit meets are only rounding.
            mean_weights = model.total_weights / model.counts.clip(1)
            densities = model.working_weights / model.total_weights
            last.dispersions = family.q * (1 - family.q) * mean_weights / densities
        self._thetas, self._has_offset = fits.thetas, loss.data.offset is not None
        self.family, self.feature_names, self.groups = family, design.names, design.levels
        self.coef, self.intercept = last.coef, last.intercept
        per_problem = last._per_problem
        self.deviance, self.n_iter = per_problem(outcome.deviances), per_problem(outcome.n_iter)
        self.converged = per_problem(outcome.converged)
        self.separated = per_problem(outcome.separated)
        self.scale = per_problem(loss.parameters / family.k) if isinstance(family, Huber) else None

    @property
    def rank(self) -> Any:
        """Of the penalized system, counting the intercept."""
        return self._last.rank

    @property
    def method(self) -> Any:
        """How the last step was solved, as in `Solution`."""
        return self._last.method

    @property
    def edf(self) -> Any:
        """Effective degrees of freedom, counting the intercept."""
        return self._factored.edf

    @property
    def _factored(self) -> _LastStep:
        if self._last._fits.attempt is None:
            raise ValueError(
                f"this fit of {self._thetas.shape[-1] - 1:,} columns was made without a d x d "
                "system, so it gives no edf, dispersion or standard errors"
            )
        return self._last

    @property
    def dispersion(self) -> Any:
        """What scales the inverse information: 1 for counts, or else Pearson's estimate."""
        return self._factored.noise_variance

    @property
    def covariance(self) -> np.ndarray:
        """Of `coef`, from the expected information; with a penalty, of the posterior."""
        return self._factored.covariance

    @property
    def stderr(self) -> np.ndarray:
        """The standard errors of `coef`."""
        return self._factored.stderr

    @property
    def intercept_stderr(self) -> Any:
        """Zero if no intercept was fitted."""
        return self._factored.intercept_stderr

    @property
    def p_values(self) -> np.ndarray:
        """Two-sided, of each of `coef` being zero: a z test, or t for an unknown dispersion."""
        return self._factored.p_values

    def summary(self, level: float = 0.95) -> "Table":
        """Each coefficient with its standard error, test and interval, on the link's scale."""
        from ..report.table import Table

        table = self._factored.summary(level)
        statistic = "t" if self.family.known_scale is None else "z"
        columns = {statistic if name == "t" else name: own for name, own in table.columns.items()}
        facts = {
            name: fact for name, fact in table.facts.items() if name not in ("residual sd", "R2")
        }
        if np.ndim(self.deviance) == 0:
            facts |= {"deviance": self.deviance, "dispersion": self.dispersion}
        notes = list(table.notes)
        if np.any(self.separated):
            notes.append(
                "Some data are separated: their diverging estimates and errors mean nothing."
            )
        if not np.all(self.converged | self.separated):
            notes.append("The search did not converge.")
        return Table(f"Regression with the family {self.family}", columns, facts, notes)

    def predict_link(self, X: Any, *, offset: Any = None, group: Any = None) -> np.ndarray:
        """``X @ coef + intercept + offset``. A fit that had an offset needs one here."""
        if offset is None and self._has_offset:
            raise ValueError("this fit had an offset, so pass the new rows' offset= (0 for none)")
        design = self._last._open(X, group=group)
        linear = predict_design(design, self._thetas)[..., 0]
        if offset is not None:
            linear += open_offset(offset, design)
        return linear

    def predict(self, X: Any, *, offset: Any = None, group: Any = None) -> np.ndarray:
        """On the scale of the response: a probability, a mean or a quantile for each row."""
        return self.family.inverse_link(self.predict_link(X, offset=offset, group=group))

    def __repr__(self) -> str:
        n_problems, _, width = self._thetas.shape
        return f"<GLMFit: {self.family}, {n_problems} problem(s), {width - 1} column(s)>"


def open_offset(offset: Any, design: Design) -> np.ndarray:
    values = as_numbers(offset, "offset")
    if values.shape not in ((), design.shape):
        raise ValueError(f"offset has the shape {values.shape} but must have {design.shape}")
    values = np.broadcast_to(values, design.shape)
    if row := first_nonfinite(values, None if design.weights is None else design.weights > 0):
        raise ValueError(f"offset has {describe_nonfinite(values[row])} in {describe_row(row)}")
    return values
