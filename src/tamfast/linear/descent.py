"""What the descent functions share: their input and their result."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.design import Design
from .predict import predict_linear
from .solve import open_problem


@dataclass(frozen=True, eq=False)
class DescentFit:
    """A linear model reached by descent. It keeps none of the rows.

    Attributes
    ----------
    coef : array (d,)
    intercept : float
    history : array
        The objective along the way.
    n_iter : int
        The epochs or steps that this call took.
    converged : bool
        Whether the stopping rule ended the call.
    feature_names : list or None
        X's column names, if it was a frame. A later frame is read by these names.
    """

    coef: np.ndarray
    intercept: float
    history: np.ndarray
    n_iter: int
    converged: bool
    feature_names: list[Any] | None

    def predict(self, X: Any) -> np.ndarray:
        """``X @ coef + intercept``, block by block."""
        return predict_linear(X, self.coef, self.intercept, self.feature_names)


def open_single_target(
    function: str, X: Any, y: Any, sample_weight: Any, names: list[Any] | None = None
) -> Design:
    design = open_problem(X, y, sample_weight, names=names)
    design.require_one_problem(function)
    if not design.single_target:
        raise ValueError(f"{function} fits one target, so y must have 1 dimension, not 2")
    return design
