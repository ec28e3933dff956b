"""LassoCV and ElasticNetCV."""

import numbers
import warnings
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from ..linear.lasso import open_design
from ..linear.lasso_cv import lasso_cv
from ..solvers import convergence
from .base import LinearMixin, keep_parameters, route, splits_of, target_variance
from .lasso import TOL_MARGIN

_CONSTRAINTS = {"penalty_factor": ["array-like", None]}
_PASSED_ON = (
    "alphas",
    "eps",
    "fit_intercept",
    "l1_ratio",
    "penalty_factor",
    "positive",
    "max_iter",
)


class _LassoCVMixin(LinearMixin):
    alphas: Any
    l1_ratio: Any
    cv: Any
    tol: float
    _multi_output = False

    def _design(self, X: Any, y: Any, sample_weight: Any) -> Any:
        return open_design(X, y, sample_weight)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose by the folds' mean squared error, then refit. `params` go to the splitter."""
        X, design = self._open(X, y, sample_weight)
        cv = splits_of(
            5 if self.cv is None else self.cv, X, design.y, route(self, sample_weight, params)
        )
        options = {name: getattr(self, name) for name in _PASSED_ON}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", convergence.ConvergenceWarning)
            fit = lasso_cv(
                X, design.y, cv, sample_weight=design.weights, tol=self.tol * TOL_MARGIN, **options
            )
        # Users filter scikit-learn's class of warning.
        for each in caught:
            is_ours = each.category is convergence.ConvergenceWarning
            warnings.warn(str(each.message), ConvergenceWarning if is_ours else each.category, 2)
        self._keep(X, design, np.append(fit.coef, fit.intercept)[None])
        self.alpha_, self.alpha_1se_ = np.float64(fit.alpha), np.float64(fit.alpha_1se)
        grids = np.atleast_2d(fit.alphas)
        self.alphas_ = (
            grids if len(grids) > 1 and isinstance(self.alphas, numbers.Integral) else grids[0]
        )
        self.mse_path_, self.n_iter_ = fit.mse_path.squeeze(), fit.n_iter
        self.dual_gap_ = (
            fit.gap * target_variance(design.y, design.weights, self.fit_intercept)[0] / 2
        )
        if isinstance(self, linear_model.ElasticNetCV):
            self.l1_ratio_ = fit.l1_ratio
        return self


class ElasticNetCV(_LassoCVMixin, linear_model.ElasticNetCV):
    """`tamfast.lasso_cv`, with scikit-learn's parameters and attributes, and ``alpha_1se_``.

    Parameters
    ----------
    l1_ratio, eps, alphas, fit_intercept, max_iter, tol, cv, positive
        As in scikit-learn.
    precompute, copy_X, verbose, n_jobs, random_state, selection
        These have no effect; `tamfast.set_num_threads` sets the threads.
    penalty_factor : array (d,), optional
        Multiplies each coefficient's penalty; 0 leaves it free.
    """

    _parameter_constraints = linear_model.ElasticNetCV._parameter_constraints | _CONSTRAINTS

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
    ) -> None:
        keep_parameters(self, locals())


class LassoCV(_LassoCVMixin, linear_model.LassoCV):
    """`ElasticNetCV` with ``l1_ratio=1``.

    Examples
    --------
    >>> import numpy as np
    >>> from tamfast.sklearn import LassoCV
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> LassoCV().fit(X, 2 * X[:, 0]).coef_.round(1)
    array([2., 0., 0.])
    """

    _parameter_constraints = linear_model.LassoCV._parameter_constraints | _CONSTRAINTS
    l1_ratio = 1.0

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
    ) -> None:
        keep_parameters(self, locals())
