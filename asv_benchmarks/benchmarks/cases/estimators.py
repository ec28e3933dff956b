"""The scikit-learn estimators, called as their users call them."""

from dataclasses import replace
from functools import partial

import numpy as np

from .. import linear
from ..case import Accuracy, Case, Speedup
from ..datasets import correlated, dense
from ..linear import OURS, SKLEARN, estimator

ALPHAS = np.geomspace(0.1, 1e5, 20)
small = partial(correlated, shape=(200, 10))


def ridge_cv(name: str, shape: tuple[int, int], speedup: float, **params: int) -> Case:
    ours, theirs = (estimator(side, "RidgeCV", alphas=ALPHAS, **params) for side in (OURS, SKLEARN))
    accuracy = Accuracy("MSE", linear.mean_squared_error, agreement=1e-8)
    work = linear.gram_work if shape[0] > shape[1] else None
    data = partial(correlated, shape=shape)
    return Case(name, data, ours, accuracy, {"sklearn": theirs}, (Speedup(speedup),), work)


CASES = [
    ridge_cv("RidgeCV-200000x200", (200_000, 200), 15),
    ridge_cv("RidgeCV-1000000x10", (1_000_000, 10), 5),
    ridge_cv("RidgeCV-500x20000", (500, 20_000), 2),
    ridge_cv("RidgeCV-folds-50000x200", (50_000, 200), 15, cv=5),
    Case(
        "Ridge-200x10", small, estimator(OURS, "Ridge", "ridge"), linear.SOLVED,
        {"sklearn": estimator(SKLEARN, "Ridge", "ridge")}, (Speedup(10),),
    ),
    Case(
        "LinearRegression-200x10", small, estimator(OURS, "LinearRegression"),
        Accuracy("MSE", linear.mean_squared_error, agreement=1e-8),
        {"sklearn": estimator(SKLEARN, "LinearRegression")}, (Speedup(10),),
    ),
    Case(
        "Lasso-200x10", linear.with_alpha(small, 0.01), estimator(OURS, "Lasso", "alpha"),
        linear.OBJECTIVE, {"sklearn": estimator(SKLEARN, "Lasso", "alpha")}, (Speedup(10),),
    ),
    *(
        Case(
            f"Ridge-{shape[0]}x{shape[1]}", partial(dense, shape=shape),
            estimator(OURS, "Ridge", "ridge"), replace(linear.SOLVED, agreement=1e-11),
            linear.QUICKEST_RIDGE, (Speedup(1.8),), linear.gram_work,
        )
        for shape in [(100_000, 500), (20_000, 2000)]
    ),
]  # fmt: skip
