"""What the estimators share: scikit-learn's checks, without their cost, and its conventions."""

import functools
import numbers
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import r2_score
from sklearn.utils import check_array, column_or_1d
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted, validate_data

from ..data.arrays import as_array, is_frame, is_sparse
from ..data.design import Design
from ..data.frames import Frame, as_column, is_series
from ..linear.predict import predict_linear

_SCALARS = frozenset({bool, int, float, str, type(None), np.float64, np.int64})
_FRAMES = ("DataFrame", "Table")
_FLOAT32 = np.dtype(np.float32)


def keep_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    """Stores the ``locals()`` of an `__init__` unchanged, as `clone` requires."""
    for name, value in arguments.items():
        if value is not estimator:
            setattr(estimator, name, value)


def check_parameters(estimator: Any) -> None:
    """scikit-learn's check costs more than a small fit, so a valid scalar is checked only once."""
    kind, values = estimator.__class__, estimator.__dict__
    for name in kind._parameter_constraints:
        if name in values:
            value = values[name]
            (_check_scalar if type(value) in _SCALARS else _check_parameter)(kind, name, value)


def _check_parameter(kind: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


_check_scalar = functools.lru_cache(1024, typed=True)(_check_parameter)


def as_matrix(estimator: Any, X: Any) -> Any:
    """X in a form that `Design` reads in place. Its values are left to the pass that reads them."""
    if type(X) is np.ndarray:
        if X.ndim == 2 and X.size and X.dtype.kind in "fiub":
            return X
    elif (is_sparse(X) or is_frame(X)) and len(X.shape) == 2 and all(X.shape):
        return X
    elif isinstance(X, np.ndarray):
        X = as_array(X, "X")
    return check_array(X, True, ensure_all_finite=False, estimator=estimator, input_name="X")


def as_targets(estimator: Any, y: Any, multi_output: bool) -> Any:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    if type(y) is not np.ndarray or y.dtype.kind not in "fiub":
        if is_series(y):
            return y
        y = as_array(y, "y") if isinstance(y, np.ndarray) else y
        y = check_array(y, ensure_2d=False, ensure_all_finite=False, input_name="y")
    return y if multi_output or y.ndim == 1 else column_or_1d(y, warn=True)


def match_features(estimator: Any, X: Any, *, reset: bool, names: list[Any] | None = None) -> None:
    """Records X's width and column names, or checks them against the record.

    Pass a frame's `names` if they are at hand.
    """
    record = estimator.__dict__
    if type(X) is np.ndarray and "feature_names_in_" not in record:
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if record.get("n_features_in_") == X.shape[1]:
            return
    elif type(X).__name__ in _FRAMES and {*map(type, found := names or Frame(X).names)} == {str}:
        if reset:
            estimator.n_features_in_ = len(found)
            estimator.feature_names_in_ = np.array(found, object)
        if reset or np.asarray(record.get("feature_names_in_", ())).tolist() == found:
            return
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def route(estimator: Any, sample_weight: Any, params: dict[str, Any]) -> Any:
    """The metadata for a splitter and a scorer, or None if routing is off."""
    if get_config()["enable_metadata_routing"]:
        if sample_weight is not None:
            params = params | {"sample_weight": sample_weight}
        return process_routing(estimator, "fit", **params)
    if params:
        raise ValueError(
            f"passing extra keyword arguments ({', '.join(params)}) to fit is only supported if "
            "enable_metadata_routing=True, which sklearn.set_config sets"
        )
    return None


def splits_of(cv: Any, X: Any, y: Any, routed: Any) -> Any:
    """`cv` as `read_folds` takes it."""
    if hasattr(cv, "split"):
        return cv.split(X, y, **({} if routed is None else routed.splitter.split))
    if isinstance(cv, numbers.Integral) and int(cv) > len(y):
        raise ValueError(f"cannot make {cv} folds of n_samples={len(y)}")
    return cv


def target_variance(y: Any, weights: np.ndarray | None, centred: bool = True) -> np.ndarray:
    """Each target's weighted mean square about its mean, or about zero. Exact for a constant."""
    y = y.reshape(len(y), -1).astype(float)
    if weights is not None:
        y, weights = y[weights > 0], weights[weights > 0]
    if centred:
        y -= y[0]
        y -= np.average(y, 0, weights)
    return _mean_squares(y, weights)


def _mean_squares(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if weights is None:
        return np.einsum("ij,ij->j", values, values) / len(values)
    return np.average(values**2, 0, weights)


def r_squared(mse: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """From `mse` (..., targets), averaged over them. A constant scores 1 if met, and else 0."""
    variance = target_variance(y, weights)
    return 1 - np.divide(mse, variance, (mse > 0) * 1.0, where=variance > 0).mean(axis=-1)


def result_type(X: Any) -> type:
    """Sums are always float64, but scikit-learn's users expect float32 back for float32."""
    if hasattr(X, "dtype"):
        return np.float32 if X.dtype == _FLOAT32 else np.float64
    is_narrow = all(str(dtype).lower() == "float32" for dtype in getattr(X, "dtypes", [None]))
    return np.float32 if is_narrow else np.float64


class LinearMixin:
    """Goes before the scikit-learn class whose parameters, tags and routing an estimator keeps."""

    coef_: Any
    intercept_: Any
    fit_intercept: bool
    _multi_output = True
    # For y of shape (n, 1), only LinearRegression keeps the axis of targets in `coef_`.
    _squeezes_one_target = True

    def _open(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Design]:
        check_parameters(self)
        X = as_matrix(self, X)
        return X, self._design(X, as_targets(self, y, self._multi_output), sample_weight)

    def _design(self, X: Any, y: Any, sample_weight: Any) -> Design:
        return Design(X, y, sample_weight)

    def _keep(self, X: Any, design: Design, theta: np.ndarray) -> None:
        """Stores `theta`, (targets, columns + 1). Call it last, so a failed fit changes nothing."""
        match_features(self, X, reset=True, names=design.names)
        theta, is_single = theta.astype(result_type(X), copy=False), design.single_target
        is_flat = is_single or (len(theta) == 1 and self._squeezes_one_target)
        self.coef_ = theta[0, :-1] if is_flat else theta[:, :-1].copy()
        intercept = theta[0, -1] if is_single else theta[:, -1].copy()
        self.intercept_ = intercept if self.fit_intercept else 0.0

    def predict(self, X: Any) -> np.ndarray:
        """``X @ coef_.T + intercept_``, threaded and with no copy of X."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        X = as_matrix(self, X)
        match_features(self, X, reset=False)
        coef = self.coef_.toarray().ravel() if is_sparse(self.coef_) else np.asarray(self.coef_)
        intercept = np.zeros(coef.shape[:-1]) + self.intercept_
        predictions = predict_linear(X, coef.astype(np.float64, copy=False), intercept)
        return (
            predictions.astype(result_type(X), copy=False)
            if coef.dtype == _FLOAT32
            else predictions
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared, as `sklearn.metrics.r2_score` gives it."""
        predictions = self.predict(X)
        values = as_column(y, "y") if is_series(y) else y
        # The usual case, without checks that cost many times the prediction.
        if sample_weight is None and type(values) is np.ndarray and values.dtype == float:
            with np.errstate(all="ignore"):
                if values.shape == predictions.shape and len(values) > 1:
                    mse = _mean_squares((values - predictions).reshape(len(values), -1), None)
                    if np.isfinite(mse).all():
                        return float(r_squared(mse, values, None))
        return r2_score(y, predictions, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags
