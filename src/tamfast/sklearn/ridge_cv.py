"""RidgeCV."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from ..data.design import Design
from ..data.folds import read_folds
from ..solvers.penalty import read_penalties
from ..solvers.ridge.problem import FoldFits, RidgeProblem
from ..solvers.ridge.spectrum import RidgeFits
from .base import LinearMixin, r_squared, result_type, route, splits_of
from .least_squares import Ridge

_MSE, _RMSE = "neg_mean_squared_error", "neg_root_mean_squared_error"


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer score ready predictions, passed as X."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


class RidgeCV(LinearMixin, linear_model.RidgeCV):
    """Ridge with alpha chosen by exact leave-one-out or by folds, as in `tamfast.ridge_path`.

    Parameters, scores and attributes are scikit-learn's. `gcv_mode` has no effect.

    Examples
    --------
    >>> from tamfast.sklearn import RidgeCV
    >>> RidgeCV(alphas=[0.1, 10]).fit([[1], [2], [3], [4]], [2, 3, 5, 6]).alpha_
    0.1
    """

    cv_results_: np.ndarray

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Score every alpha and keep the best fit. `params` go to the splitter and scorer."""
        X, design = self._open(X, y, sample_weight)
        alphas = read_penalties(self.alphas, "alphas")
        routed = route(self, sample_weight, params)
        to_scorer = {} if design.weights is None else {"sample_weight": design.weights}
        if routed is not None:
            to_scorer = routed.scorer.score
        results = None
        if self.cv is None:
            fits, scores, results = self._leave_one_out(design, alphas, to_scorer)
        else:
            cv = splits_of(self.cv, X, design.y, routed)
            fits, scores = self._cross_validate(X, design, alphas, cv, to_scorer)
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
        chosen, position = (best, 0) if len(best) == 1 else np.unique(best, return_inverse=True)
        self._keep(X, design, fits.thetas_at(chosen)[position, np.arange(design.rows.n_targets)])
        top = scores[best, np.arange(len(best))]
        self.alpha_ = alphas[best] if len(best) > 1 else float(alphas[best[0]])
        self.best_score_ = top if self.alpha_per_target and not design.single_target else top[0]
        self.__dict__.pop("cv_results_", None)
        if self.store_cv_results and results is not None:
            results = results[:, 0] if design.single_target else results
            self.cv_results_ = results.T.astype(result_type(X), copy=False)
        return self

    def _leave_one_out(
        self, design: Design, alphas: np.ndarray, to_scorer: dict[str, Any]
    ) -> tuple[RidgeFits, np.ndarray, np.ndarray | None]:
        """The fits, the scores (alphas, 1 or targets), and each row's error or prediction."""
        assert design.y is not None
        n_rows, n_targets = design.shape[0], design.rows.n_targets
        errors = None
        if self.store_cv_results or self.scoring is not None:
            errors = np.zeros((len(alphas), n_targets, n_rows))
        fits, squares = RidgeProblem(design, bool(self.fit_intercept)).leave_one_out(alphas, errors)
        if self.scoring is None or errors is None:
            scores = -squares / n_rows
            scores = scores if self.alpha_per_target else scores.mean(axis=1, keepdims=True)
            return fits, scores, None if errors is None else np.square(errors, out=errors)
        y = design.y.reshape(n_rows, n_targets)
        if design.weights is not None:
            errors /= np.sqrt(np.where(design.weights > 0, design.weights, 1), dtype=float)
        predictions = np.subtract(y.T, errors, out=errors)
        scorer = check_scoring(self, self.scoring)
        parts = range(n_targets) if self.alpha_per_target or design.single_target else [slice(None)]
        table = [
            [scorer(_Echo(), each[part].T, y[:, part], **to_scorer) for part in parts]
            for each in predictions
        ]
        return fits, np.array(table), predictions

    def _cross_validate(
        self,
        X: Any,
        design: Design,
        alphas: np.ndarray,
        cv: Any,
        to_scorer: dict[str, Any],
    ) -> tuple[RidgeFits, np.ndarray]:
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible")
        batches = read_folds(cv, X, design.y, design.shape[0])
        problem = RidgeProblem(design, bool(self.fit_intercept), batches)
        folds = problem.folds(lambda weight: alphas)
        scores = np.mean([self._score_fold(X, design, fold, to_scorer) for fold in folds], axis=0)
        return problem.fit(alphas), scores[:, None]

    def _score_fold(
        self, X: Any, design: Design, fold: FoldFits, to_scorer: dict[str, Any]
    ) -> np.ndarray:
        """Scores that follow from the squared error need no predictions."""
        assert design.y is not None
        rows = np.repeat(np.arange(design.shape[0]), fold.test_uses)
        y, mse = design.y[rows], fold.test_mse
        if list(to_scorer) == ["sample_weight"] * (design.weights is not None):
            if self.scoring in (_MSE, _RMSE):
                return -(mse if self.scoring == _MSE else np.sqrt(mse)).mean(axis=1)
            if self.scoring in (None, "r2") and len(rows) > 1:
                return r_squared(mse, y, None if design.weights is None else design.weights[rows])
        scorer = check_scoring(self, self.scoring)
        test = _safe_indexing(design.X if design.is_sparse else X, rows)
        params = {
            name: _safe_indexing(value, rows) if np.shape(value)[:1] == design.shape else value
            for name, value in to_scorer.items()
        }
        model, scores = Ridge(fit_intercept=self.fit_intercept), []
        for theta in fold.thetas:
            model._keep(test, design, theta)
            scores.append(scorer(model, test, y, **params))
        return np.array(scores)
