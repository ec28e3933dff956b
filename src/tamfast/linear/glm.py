"""Generalized linear models and robust regression on arrays."""

import operator
from functools import cached_property
from typing import Any

import numpy as np

from ..data.arrays import (
    as_numbers,
    check_weights,
    describe_nonfinite,
    describe_row,
    first_nonfinite,
)
from ..data.design import Design
from ..data.threads import single_threaded_blas
from ..solvers.families import Huber, as_family
from ..solvers.inference.noise import Noise, t_test
from ..solvers.inference.posterior import root_norms, square
from ..solvers.penalty import pack_penalty
from ..solvers.reweighting.ladder_step import LadderStep
from ..solvers.reweighting.loop import Outcome, conclude, reweight
from ..solvers.reweighting.losses import Loss, open_loss
from ..solvers.reweighting.working import Observations
from .estimates import Estimates
from .predict import predict_design
from .solve import open_problem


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
    feature_names, groups, rank, method
        As in `Solution`.
    """

    def __init__(self, design: Design, loss: Loss, step: LadderStep, outcome: Outcome) -> None:
        model = conclude(loss, outcome)
        fits = step.fits(model)
        fits.thetas[:, 0] = outcome.thetas
        # The last working model, whose inverse system is the covariance at unit dispersion.
        self._working = Estimates(fits, True, design.names, design.levels, design.n_stacked > 0)
        self._thetas, self._counts = fits.thetas, model.counts
        self._squared_residuals = model.squared_residuals()
        self._has_offset = loss.data.offset is not None
        self.family, self.feature_names, self.groups = loss.family, design.names, design.levels
        self.coef, self.intercept = self._working.coef, self._working.intercept
        self.rank, self.method = self._working.rank, self._working.method
        per_problem = self._working._per_problem
        self.deviance, self.n_iter = per_problem(outcome.deviances), per_problem(outcome.n_iter)
        self.converged = per_problem(outcome.converged)
        self.separated = per_problem(outcome.separated)
        family = loss.family
        self.scale = per_problem(loss.parameters / family.k) if isinstance(family, Huber) else None

    @property
    def edf(self) -> Any:
        """Effective degrees of freedom, counting the intercept."""
        return self._working.edf

    @cached_property
    def _noise(self) -> Noise:
        return Noise(self._squared_residuals, self._counts, self._working._inverses.edfs)

    @cached_property
    def _dispersions(self) -> np.ndarray:
        known = self.family.known_scale
        return self._noise.variance if known is None else np.full(len(self._counts), known)

    @property
    def dispersion(self) -> Any:
        """What scales the inverse information: 1 for counts, or else Pearson's estimate."""
        return self._working._per_problem(self._dispersions)

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of `coef`, from the expected information; with a penalty, of the posterior."""
        roots = self._working._inverses.posterior.roots[:, :-1, :-1]
        return self._working._per_problem(square(roots) * self._dispersions[:, None, None])

    @cached_property
    def _stderrs(self) -> np.ndarray:
        norms = root_norms(self._working._inverses.posterior.coefficient_roots)
        return norms * np.sqrt(self._dispersions)[:, None]

    @property
    def stderr(self) -> np.ndarray:
        """The standard errors of `coef`."""
        return self._working._per_problem(self._stderrs[:, :-1].copy())

    @property
    def intercept_stderr(self) -> Any:
        """Zero if no intercept was fitted."""
        return self._working._per_problem(self._stderrs[:, -1].copy())

    @property
    def p_values(self) -> np.ndarray:
        """Two-sided, of each of `coef` being zero: a z test, or t for an unknown dispersion."""
        df = self._noise.df[:, None] if self.family.known_scale is None else np.array(np.inf)
        p_values = t_test(self._thetas[:, 0], self._stderrs, df)[1]
        return self._working._per_problem(p_values[:, :-1])

    def predict_link(self, X: Any, *, offset: Any = None, group: Any = None) -> np.ndarray:
        """``X @ coef + intercept + offset``. A fit that had an offset needs one here."""
        if offset is None and self._has_offset:
            raise ValueError("this fit had an offset, so pass the new rows' offset= (0 for none)")
        design = self._working._open(X, group=group)
        linear = predict_design(design, self._thetas)[..., 0]
        if offset is not None:
            linear += _open_offset(offset, design)
        return linear

    def predict(self, X: Any, *, offset: Any = None, group: Any = None) -> np.ndarray:
        """On the scale of the response: a probability, a mean or a quantile for each row."""
        return self.family.inverse_link(self.predict_link(X, offset=offset, group=group))

    def __repr__(self) -> str:
        n_problems, _, width = self._thetas.shape
        return f"<GLMFit: {self.family}, {n_problems} problem(s), {width - 1} column(s)>"


def glm(
    X: Any,
    y: Any,
    family: Any,
    penalty: Any = 0.0,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    group: Any = None,
    tol: float = 1e-10,
    max_iter: int = 300,
) -> GLMFit:
    """Minimise ``deviance / n + coef' P coef``, where n is the sum of the weights.

    Each Newton step is one pass over the rows in O(n d^2), solved as `solve` would, and shortened
    if it raises the objective. Extra memory is O(d^2), and O(n) for the Huber and quantile losses.
    A `ConvergenceWarning` reports separated data, or a search that ran out of passes.

    Parameters
    ----------
    X : array (n, d), numeric frame, SciPy sparse matrix, or array (g, n, d) of g problems
    y : array (n,), or (g, n) for g problems
    family : str or object of `tamfast.families`
        "gaussian", "binomial", "poisson", "gamma", "huber" or "quantile" (the median).
    penalty, sample_weight, fit_intercept, group
        As in `solve`. scikit-learn's logistic ``C`` is ``1 / (n * penalty)``.
    offset : array of y's shape, optional
        A known addend of the linear predictor, such as the logarithm of an exposure.
    tol : float
        The last step is the first that promises to lower the objective by less than `tol` times
        the deviance. The quantile loss always runs to ten digits of a typical residual.
    max_iter : int
        The most passes over the rows.

    Examples
    --------
    >>> import tamfast as tf
    >>> fit = tf.glm([[0], [0], [1], [1]], [1, 3, 5, 7], "poisson")
    >>> fit.predict([[0], [1]]).round(6)
    array([2., 6.])
    """
    family = as_family(family)
    if not 0 < tol < 1 or operator.index(max_iter) < 1:
        raise ValueError(f"tol must be in (0, 1) and max_iter positive, not {tol} and {max_iter}")
    design = open_problem(X, y, sample_weight, group)
    assert design.y is not None
    if design.rows.n_targets != 1:
        raise ValueError(f"glm fits one target, but y has the shape {design.y.shape}")
    if design.weights is not None:
        check_weights(design.weights)
    data = Observations(
        design.rows,
        design.y.reshape(design.shape),
        design.weights,
        None if offset is None else _open_offset(offset, design),
        design.groups,
        bool(fit_intercept),
        design.check_values,
    )
    data.check_response(family)
    packed = pack_penalty(penalty, design.rows.n_columns, design.rows.n_problems)
    loss, step = open_loss(data, family), LadderStep(packed, data.fit_intercept)
    with single_threaded_blas():
        outcome = reweight(loss, step, tol, max_iter)
        outcome.warn(design.levels, stacklevel=2)
        return GLMFit(design, loss, step, outcome)


def _open_offset(offset: Any, design: Design) -> np.ndarray:
    values = as_numbers(offset, "offset")
    if values.shape not in ((), design.shape):
        raise ValueError(f"offset has the shape {values.shape} but must have {design.shape}")
    values = np.broadcast_to(values, design.shape)
    if row := first_nonfinite(values, None if design.weights is None else design.weights > 0):
        raise ValueError(f"offset has {describe_nonfinite(values[row])} in {describe_row(row)}")
    return values
