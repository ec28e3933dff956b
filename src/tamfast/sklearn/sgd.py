"""SGDRegressor."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.model_selection import ShuffleSplit
from sklearn.utils import _safe_indexing, check_array, check_random_state

from ..data.arrays import check_weights, is_sparse
from ..data.design import Design
from ..linear.predict import predict_linear
from ..solvers.descent.options import Objective, Plan, Schedule
from ..solvers.descent.state import State
from ..solvers.descent.stochastic import Descent
from ..solvers.sums import total_weight
from .base import LinearMixin, match_features

_DEFAULT_SCHEDULE = ("invscaling", 0.01, 0.25)


class SGDRegressor(LinearMixin, linear_model.SGDRegressor):
    """A linear model by `tamfast.sgd`, with scikit-learn's parameters and attributes.

    No step overshoots its row, so the fit cannot diverge. With `learning_rate`, `eta0` and
    `power_t` at their defaults, the steps are chosen from the data and do not depend on its
    units; any other schedule acts as stated on the columns as they are.
    The learning rates ``"pa1"`` and ``"pa2"`` are refused.

    Examples
    --------
    >>> import numpy as np
    >>> from tamfast.sklearn import SGDRegressor
    >>> X = np.random.default_rng(0).uniform(0, 1000, (200, 2))
    >>> SGDRegressor(random_state=0).fit(X, X @ [0.5, -0.2]).coef_.round(2)
    array([ 0.5, -0.2])
    """

    _multi_output = False
    _state: State

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Run up to `max_iter` epochs, from the start of the schedule."""
        X, design = self._open(X, y, sample_weight)
        if self.warm_start and hasattr(self, "coef_"):
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        start, monitor = _state_at(coef_init, intercept_init, design), None
        if self.early_stopping:
            design, monitor = self._hold_out(X, design)
        descent = self._descent(design, start)
        converged = descent.run(
            self.max_iter,
            self.tol,
            self.n_iter_no_change,
            monitor=monitor,
            progress=self.verbose > 0,
        )
        if self.tol is not None and not converged:
            message = "Maximum number of iteration reached before convergence; raise max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self._keep_descent(X, design, descent, 1.0)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch on these rows, going on with the schedule and the average."""
        X, design = self._open(X, y, sample_weight)
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit")
        start, names = None, getattr(self, "feature_names_in_", None)
        if hasattr(self, "coef_"):
            match_features(self, X, reset=False)
            # Coefficients that the user has assigned since the last call take precedence.
            coef = self.coef_.toarray().ravel() if is_sparse(self.coef_) else self.coef_
            if np.array_equal(coef, getattr(self, "_reported", [])):
                start = self._state
            else:
                start = _state_at(coef, self.intercept_, design)
        descent = self._descent(design, start)
        descent.epoch()
        self._keep_descent(X, design, descent, getattr(self, "t_", 1.0))
        if names is not None:
            self.feature_names_in_ = names
        return self

    def _keep_descent(self, X: Any, design: Design, descent: Descent, t: float) -> Self:
        self._keep(X, design, np.append(*descent.estimate())[None])
        self.intercept_ = np.array([self.intercept_], float)
        self._state, self._reported = descent.state, self.coef_.copy()
        self.n_iter_ = len(descent.history)
        self.t_ = t + self.n_iter_ * design.shape[0]
        return self

    def _descent(self, design: Design, start: State | None) -> Descent:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")
        # scikit-learn takes weights as they are, while `Descent` divides them by their mean.
        mean_weight = _mean_weight(design, start)
        objective = Objective(
            self.loss.removesuffix("_error"),
            self.epsilon,
            0.0 if self.penalty is None else self.alpha / mean_weight,
            {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty, 0.0),
            bool(self.fit_intercept),
        )
        draw = _seed_of_number if type(self.random_state) is int else _draw_seed
        seed = draw(self.random_state) if self.shuffle else 0
        schedule = self._schedule(design.rows.n_columns, mean_weight)
        plan = Plan(schedule, 1, int(self.average) or False, bool(self.shuffle), seed)
        return Descent(design, objective, plan, start)

    def _schedule(self, n_columns: int, mean_weight: float) -> Schedule:
        rate, step = self.learning_rate, self.eta0 * mean_weight
        if (rate, self.eta0, self.power_t) == _DEFAULT_SCHEDULE:
            # The step falls sooner than in `tamfast.sgd`, since the last iterate is the answer.
            return Schedule(horizon=n_columns + 1)
        if rate == "invscaling":
            return Schedule(step, self.power_t, 1, standardize=False)
        if rate in ("constant", "adaptive"):
            return Schedule(step, 0, standardize=False, slowdown=5 if rate == "adaptive" else None)
        if rate != "optimal":
            raise ValueError(f"learning_rate={rate!r} is not supported; use scikit-learn's class")
        if self.alpha == 0:
            raise ValueError("alpha must be > 0 since learning_rate is 'optimal'")
        return Schedule(self.alpha**-0.25 * mean_weight, 1, self.alpha**-0.75, standardize=False)

    def _hold_out(self, X: Any, design: Design) -> tuple[Design, Callable[[Any, float], float]]:
        """The design without its validation rows, and minus their R2 as a function of the fit."""
        assert design.y is not None
        design.check_values()
        splitter = ShuffleSplit(
            1, test_size=self.validation_fraction, random_state=self.random_state
        )
        _, held = next(splitter.split(design.y))
        weights = None
        if design.weights is not None:
            held = held[design.weights[held] > 0]
            weights = design.weights[held]
            if len(held) == 0:
                raise ValueError("the sample weights of the validation set are all zero")
        X_held, y_held = _safe_indexing(design.X if design.is_sparse else X, held), design.y[held]

        def monitor(coef: np.ndarray, intercept: float) -> float:
            return -r2_score(y_held, predict_linear(X_held, coef, intercept), sample_weight=weights)

        return design.reweighted(~np.isin(np.arange(design.shape[0]), held)), monitor


def _draw_seed(random_state: Any) -> int:
    return check_random_state(random_state).randint(2**31 - 1)


# Seeding a generator costs as much as a small fit.
_seed_of_number = functools.lru_cache(_draw_seed)


def _mean_weight(design: Design, start: State | None) -> float:
    """Of the rows with weight, here and in earlier calls."""
    if design.weights is not None:
        check_weights(design.weights)
    weight, count = total_weight(design), design.count_rows()
    if start is not None and start.moments is not None:
        weight, count = weight + start.moments.weight, count + start.moments.count
    return weight / count


def _state_at(coef: Any, intercept: Any, design: Design) -> State | None:
    if coef is None and intercept is None:
        return None
    n_columns = design.rows.n_columns
    coef = np.zeros(n_columns) if coef is None else coef.toarray() if is_sparse(coef) else coef
    coef = check_array(np.ravel(coef), ensure_2d=False, input_name="coef_init")
    intercept = np.ravel(0.0 if intercept is None else intercept)
    if len(coef) != n_columns:
        raise ValueError(f"Provided coef_init does not match dataset: X has {n_columns} columns")
    if len(intercept) != 1 or not np.isfinite(intercept[0]):
        raise ValueError("Provided intercept_init does not match dataset: pass one finite number")
    return State.at(coef, float(intercept[0]))
