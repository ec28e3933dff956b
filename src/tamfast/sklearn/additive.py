"""AdditiveRegressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ..additive.design.formula import parse_formula
from ..additive.model import AdditiveModel
from ..data.arrays import as_numbers, check_weights, is_frame, is_sparse
from ..data.frames import Frame
from ..data.labels import holds_labels
from ..effects import Factor, Spline
from .base import as_matrix, as_targets, keep_parameters, match_features


class AdditiveRegressor(RegressorMixin, BaseEstimator):
    """`tamfast.AdditiveModel` with ``fit(X, y)``.

    Parameters
    ----------
    formula : str or list of `tamfast.effects`, optional
        Such as ``"s(age) + c(town)"``; a target before ``~`` is allowed and stands for y. Columns
        without names are x0, x1 and so on. By default each numeric column gets a smooth, and each
        text or categorical one a factor.
    group, smoothing, shared_smoothing, family, intercept_penalty
        As in `tamfast.AdditiveModel`.

    Attributes
    ----------
    model_ : AdditiveModel
        The fitted model, with its summary, plots and intervals.

    Examples
    --------
    >>> import numpy as np
    >>> from tamfast.sklearn import AdditiveRegressor
    >>> X = np.linspace(0, 3, 200)[:, None]
    >>> AdditiveRegressor().fit(X, np.sin(X[:, 0])).predict([[np.pi / 6]]).round(3)
    array([0.5])
    """

    formula: Any
    group: Any

    def __init__(
        self,
        formula: Any = None,
        *,
        group: Any = None,
        smoothing: str = "reml",
        shared_smoothing: bool = False,
        family: Any = "gaussian",
        intercept_penalty: float | str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit afresh, reading X's columns in place. Weights are precisions."""
        X, y = self._as_table(X), as_targets(self, y, False)
        names: list[Any] = Frame(X).names if is_frame(X) else [None]
        if not all(isinstance(name, str) for name in names):
            names = [f"x{j}" for j in range(X.shape[1])]
        columns, target = _columns(X, names), "y"
        while target in columns:
            target += "_"
        if sample_weight is not None:
            sample_weight = as_numbers(sample_weight, "sample_weight")
            check_weights(sample_weight)
        options = self.get_params(deep=False) | {"formula": self._terms(columns), "target": target}
        model = AdditiveModel(**options).fit(columns | {target: y}, sample_weight)
        match_features(self, X, reset=True)
        self.model_, self._names = model, names
        return self

    def predict(self, X: Any) -> np.ndarray:
        """One value for each row, on the scale of y."""
        check_is_fitted(self)
        X = self._as_table(X)
        match_features(self, X, reset=False)
        return self.model_.predict(_columns(X, self._names))

    def _as_table(self, X: Any) -> Any:
        if is_sparse(X):
            raise TypeError("AdditiveRegressor does not take sparse X; pass X.toarray()")
        return as_matrix(self, X)

    def _terms(self, columns: dict[str, Any]) -> Any:
        if isinstance(self.formula, str):
            return parse_formula(self.formula if "~" in self.formula else f"y ~ {self.formula}")[1]
        if self.formula is not None:
            return self.formula
        groups = [self.group] if isinstance(self.group, str) else self.group or []
        return [
            Factor(name) if holds_labels(column) else Spline(name)
            for name, column in columns.items()
            if name not in groups
        ]


def _columns(X: Any, names: list[str]) -> dict[str, Any]:
    """X's columns in order, under these names."""
    columns = [X[name] for name in Frame(X).names] if is_frame(X) else X.T
    return dict(zip(names, columns, strict=True))
