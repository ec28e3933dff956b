"""Contenders and error measures shared by the cases on arrays.

An answer holds the coefficients along its last axis, followed by the intercept.
"""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

import tamfast as tf

from .case import Accuracy, Call, Contender, Data, Work

OURS = "tamfast.sklearn"
SKLEARN = "sklearn.linear_model"
INTELEX = "sklearnex.linear_model"


def pack(coef: Any, intercept: Any) -> np.ndarray:
    coef = np.asarray(coef, dtype=float)
    return np.concatenate([coef, np.reshape(intercept, (*coef.shape[:-1], 1))], axis=-1)


def coefficients(fit: Any) -> np.ndarray:
    if hasattr(fit, "coef_"):
        return pack(fit.coef_, fit.intercept_)
    return pack(fit.coef, fit.intercept)


def fitted(data: Data, answer: np.ndarray) -> np.ndarray:
    return data.X @ answer[..., :-1].T + answer[..., -1]


def relative_gradient(data: Data, answer: np.ndarray) -> float:
    """The residual of the ridge normal equations, relative to their right-hand side."""
    weight = 1.0 if data.weight is None else data.weight
    residual = weight * (data.y - fitted(data, answer))
    gradient = pack((data.X.T @ residual).T - data.ridge * answer[..., :-1], residual.sum(axis=0))
    centred = weight * (data.y - data.y.mean(axis=0))
    return float(np.linalg.norm(gradient) / np.linalg.norm(data.X.T @ centred))


def mean_squared_error(data: Data, answer: np.ndarray) -> float:
    return float(np.mean((data.y - fitted(data, answer)) ** 2))


def elastic_net_objective(data: Data, answer: np.ndarray) -> float:
    """The objective at `data.alpha`, averaged over the alphas of a path."""
    answer = np.atleast_2d(answer)
    coef, l1_ratio = answer[:, :-1], getattr(data, "l1_ratio", 1.0)
    loss = np.mean((data.y[:, None] - fitted(data, answer)) ** 2, axis=0) / 2
    penalty = np.sum(l1_ratio * np.abs(coef) + (1 - l1_ratio) * coef**2 / 2, axis=1)
    return float(np.mean(loss + data.alpha * penalty))


def with_alpha(
    make_data: Callable[[float], Data], fraction: Any, l1_ratio: float = 1.0
) -> Callable[[float], Data]:
    """Add `alpha`, as a fraction (or a path of them) of the least that zeroes the Lasso."""

    def make(scale: float) -> Data:
        data = make_data(scale)
        largest = np.abs(data.X.T @ (data.y - data.y.mean())).max() / len(data.y)
        data.alpha, data.l1_ratio = fraction * float(largest), l1_ratio
        return data

    return make


SOLVED = Accuracy("gradient", relative_gradient, limit=1e-10, agreement=1e-8)
OBJECTIVE = Accuracy("objective", elastic_net_objective, margin=1e-8)


def gram_work(data: Data) -> Work:
    *_, n_columns = data.X.shape
    return Work(flops=data.X.size * (n_columns + 1), bytes_read=data.X.nbytes)


def solve_work(data: Data) -> Work:
    """With the factor, which counts for many columns, and y, which counts for few."""
    work = gram_work(data)
    return Work(work.flops + data.X.shape[-1] ** 3 / 3, work.bytes_read + data.y.nbytes)


def solve(data: Data) -> Call:
    penalty = data.ridge / len(data.y)
    return Call(lambda: tf.solve(data.X, data.y, penalty, sample_weight=data.weight), coefficients)


def lasso(data: Data) -> Call:
    return Call(lambda: tf.lasso(data.X, data.y, data.alpha, l1_ratio=data.l1_ratio), coefficients)


def estimator(module: str, name: str, alpha_from: str | None = None, **params: Any) -> Contender:
    """Fit a scikit-learn style estimator, taking its alpha from the named field of the data."""

    def prepare(data: Data) -> Call:
        alpha = {"alpha": getattr(data, alpha_from)} if alpha_from else {}
        model = getattr(importlib.import_module(module), name)(**alpha, **params)
        weights = {} if data.weight is None else {"sample_weight": data.weight}
        return Call(lambda: model.fit(data.X, data.y, **weights), coefficients)

    return prepare


def cholesky_solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    factor = scipy.linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, right, check_finite=False)


def numpy_solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Factor in NumPy's BLAS, since SciPy's threads would compete with its spinning ones."""
    if len(matrix) < 200:
        return np.linalg.solve(matrix, right)
    return scipy.linalg.cho_solve((np.linalg.cholesky(matrix).T, False), right, check_finite=False)


def normal_equations(data: Data, solver: Callable[..., np.ndarray] = numpy_solve) -> Call:
    """Hand-written ridge: no checks, and no copy of X unless weights or integers force one."""
    dtype = np.float32 if getattr(data.X, "dtype", None) == np.float32 else np.float64
    weight = np.ones(len(data.y), dtype) if data.weight is None else data.weight
    ridge = data.ridge * np.eye(data.X.shape[1], dtype=dtype)
    total = len(weight)

    def run() -> tuple[np.ndarray, np.ndarray]:
        X, y = np.asarray(data.X, dtype=dtype), data.y
        if not X.flags.forc:
            X = np.ascontiguousarray(X)
        x_mean, y_mean = weight @ X / total, weight @ y / total
        if data.weight is not None:
            root = np.sqrt(weight)
            X, y = X * root[:, None], y * root
        gram = X.T @ X - np.multiply.outer(total * x_mean, x_mean) + ridge
        coef = solver(gram, X.T @ y - np.multiply.outer(total * x_mean, y_mean))
        return coef.T, y_mean - x_mean @ coef

    return Call(run, lambda result: pack(*result))


def batched_least_squares(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Hand-written normal equations for a stack of problems."""
    n_rows = X.shape[1]
    sums = np.stack([y, np.ones_like(y)], axis=1) @ X
    x_mean, y_mean = sums[:, 1] / n_rows, y.mean(axis=1)
    gram = X.swapaxes(1, 2) @ X - sums[:, 1, :, None] * x_mean[:, None]
    right = sums[:, 0] - sums[:, 1] * y_mean[:, None]
    coef = np.linalg.solve(gram, right[..., None])[..., 0]
    return pack(coef, y_mean - np.sum(x_mean * coef, axis=1))


def glum(family: str) -> Contender:
    def prepare(data: Data) -> Call:
        contender = estimator(
            "glum", "GeneralizedLinearRegressor",
            family=family, alpha=data.ridge / len(data.y), l1_ratio=0,
        )  # fmt: skip
        return contender(data)

    return prepare


QUICKEST_RIDGE = {"numpy": normal_equations, "intelex": estimator(INTELEX, "Ridge", "ridge")}
