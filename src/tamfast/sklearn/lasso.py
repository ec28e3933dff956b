"""Lasso and ElasticNet."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from ..data.design import Design
from ..linear.gram import Gram
from ..linear.lasso import choose_problem, open_design, read_start
from ..solvers.lasso.gram import GramProblem
from ..solvers.lasso.problem import (
    GAP,
    INTERCEPT,
    N_ITER,
    Problem,
    read_settings,
    solve_paths,
)
from .base import keep_parameters, target_variance
from .incremental import IncrementalMixin

# scikit-learn also waits for its steps to fall below `tol`, which leaves a gap this much smaller.
TOL_MARGIN = 1e-2
_CONSTRAINTS = {"penalty_factor": ["array-like", None], "incremental": ["boolean"]}


class _LassoMixin(IncrementalMixin):
    alpha: float
    l1_ratio: float
    penalty_factor: Any
    positive: bool
    tol: float
    max_iter: int
    warm_start: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to these rows alone. Checking them costs nothing, so `check_input` has no effect."""
        return super().fit(X, y, sample_weight)

    def _design(self, X: Any, y: Any, sample_weight: Any) -> Design:
        return (Design if self.incremental else open_design)(X, y, sample_weight)

    def _fit(self, X: Any, design: Design, gram: Gram | None) -> None:
        problem: Problem
        if gram is None:
            problem = choose_problem(X, design, bool(self.fit_intercept), is_one_alpha=True)
        else:
            problem = GramProblem.of_sums(gram._sums_to_fit(), bool(self.fit_intercept))
        d, tol = problem.n_columns, self.tol * TOL_MARGIN
        settings = read_settings(
            d, self.l1_ratio, self.penalty_factor, self.positive, tol, self.max_iter
        )
        start = getattr(self, "coef_", None) if self.warm_start else None
        coefs, reports, *_ = solve_paths(
            problem, settings, np.array([float(self.alpha)]), read_start(start, problem, settings)
        )
        gaps, n_iters = reports[:, 0, GAP], reports[:, 0, N_ITER]
        # scikit-learn's `tol` is relative to twice the objective with no coefficients.
        if not all(gap <= max(2 * self.tol, settings.tol) for gap in gaps.tolist()):
            message = (
                f"Objective did not converge: the relative duality gap is {gaps.max():.1e} after "
                f"{self.max_iter} sweeps; raise max_iter"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        self._keep(X, design, np.concatenate([coefs[:, 0], reports[:, :, INTERCEPT]], axis=1))
        if isinstance(problem, GramProblem):
            variances = problem.moments.diagonal()[d:-1]
        else:
            variances = target_variance(design.y, design.weights, self.fit_intercept)
        if len(gaps) == 1:
            self.dual_gap_, self.n_iter_ = gaps[0] * variances[0] / 2, int(n_iters[0])
        else:
            self.dual_gap_, self.n_iter_ = gaps * variances / 2, n_iters.astype(int).tolist()


class ElasticNet(_LassoMixin, linear_model.ElasticNet):
    """The elastic net by `tamfast.lasso`, with scikit-learn's parameters and attributes.

    Parameters
    ----------
    alpha, l1_ratio, fit_intercept, max_iter, tol, warm_start, positive
        As in scikit-learn.
    precompute, copy_X, random_state, selection
        These only choose among scikit-learn's algorithms, and have no effect.
    penalty_factor : array (d,), optional
        Multiplies each coefficient's penalty; 0 leaves it free.
    incremental : bool
        Keep the `Gram` of the rows as ``gram_``, which gives an exact `partial_fit`.
    """

    _parameter_constraints = linear_model.ElasticNet._parameter_constraints | _CONSTRAINTS

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
        incremental: bool = False,
    ) -> None:
        keep_parameters(self, locals())


class Lasso(_LassoMixin, linear_model.Lasso):
    """`ElasticNet` with ``l1_ratio=1``.

    Examples
    --------
    >>> from tamfast.sklearn import Lasso
    >>> X = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    >>> Lasso(alpha=0.5).fit(X, [2.1, 1.9, -1.9, -2.1]).coef_.round(6)
    array([1.5, 0. ])
    """

    _parameter_constraints = linear_model.Lasso._parameter_constraints | _CONSTRAINTS
    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
        incremental: bool = False,
    ) -> None:
        keep_parameters(self, locals())
