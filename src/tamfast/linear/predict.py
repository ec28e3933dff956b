"""Predictions of any linear fit."""

from typing import Any

import numpy as np

from .._kernels.predict import predict_few
from ..data import passes
from ..data.design import Design


def predict_design(design: Design, thetas: np.ndarray) -> np.ndarray:
    """X coef + intercept, (*rows, q), for `thetas` (problems, q, columns + 1), intercept last."""
    design.require_columns(thetas.shape[2] - 1)
    out = np.empty((*design.shape, thetas.shape[1]))
    if not passes.predict(design.rows, thetas, out):
        design.check_values()
        raise ValueError("the predictions overflow float64")
    return out


def predict_linear(
    X: Any, coef: np.ndarray, intercept: np.ndarray | float, names: list[Any] | None = None
) -> np.ndarray:
    """For `coef` of shape (..., d) and `intercept` of shape (...), an array (rows, ...)."""
    if coef.ndim == 1:
        out = predict_few(X, np.ascontiguousarray(coef, float), np.asarray(intercept).item())
        if out is not None:
            return out
    design = Design(X, names=names, allow_empty=True)
    design.require_one_problem("predict")
    thetas = np.concatenate([coef, np.reshape(intercept, (*coef.shape[:-1], 1))], axis=-1)
    out = predict_design(design, thetas.reshape(1, -1, thetas.shape[-1]))
    return out.reshape(*design.shape, *coef.shape[:-1])
