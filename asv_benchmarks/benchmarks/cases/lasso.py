"""Lasso fits, paths and cross-validation. All contenders get the same alphas."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import tamfast as tf

from .. import linear
from ..case import Accuracy, Call, Case, Data, Script, Speedup
from ..datasets import N_TRUE_COEFS, correlated, scattered

tall = partial(correlated, shape=(200_000, 200))
# Column-major is what every coordinate descent peer wants.
wide = partial(correlated, shape=(500, 20_000), order="F")
wide_sparse = partial(
    scattered, shape=(20_000, 100_000), per_row=100, n_true=N_TRUE_COEFS, form="csc"
)


def path(data: Data) -> Call:
    return Call(lambda: tf.lasso_path(data.X, data.y, data.alpha), linear.coefficients)


def centred_path(data: Data, solver: Any) -> Call:
    """For a path function with no intercept, which needs its dense X centred."""

    def run() -> np.ndarray:
        x_mean, y_mean = data.X.mean(axis=0), data.y.mean()
        coef = solver(data.X - x_mean, data.y - y_mean, alphas=data.alpha)[1].T
        return linear.pack(coef, y_mean - coef @ x_mean)

    return Call(run)


def sklearn_path(data: Data) -> Call:
    from sklearn.linear_model import lasso_path

    return centred_path(data, lasso_path)


def celer_path(data: Data) -> Call:
    import celer

    solver = partial(celer.celer_path, pb="lasso", tol=1e-4, prune=True)
    if not sparse.issparse(data.X):
        return centred_path(data, solver)

    def run() -> np.ndarray:
        x_mean, y_mean = np.asarray(data.X.mean(axis=0)).ravel(), data.y.mean()
        centring = {"X_offset": x_mean, "X_scale": np.ones_like(x_mean)}
        coef = solver(data.X, data.y - y_mean, alphas=data.alpha, **centring)[1].T
        return linear.pack(coef, y_mean - coef @ x_mean)

    return Call(run)


def skglm_path(data: Data) -> Call:
    import skglm

    # Its tolerance is on the gradient, so it has the units of alpha.
    model = skglm.Lasso(tol=1e-4 * data.alpha[0])
    model.path(data.X, data.y, data.alpha[:5])  # Compiles, which must not be timed.
    return Call(lambda: model.path(data.X, data.y, data.alpha), lambda result: result[1].T)


def external_path(data: Data, file: str) -> Script:
    X = data.X
    design = {"X": X}
    if sparse.issparse(X):
        design = {"values": X.data, "indices": X.indices, "starts": X.indptr}
    return Script(file, design | {"y": data.y, "alpha": data.alpha})


def cross_validate(data: Data) -> Call:
    return Call(lambda: tf.lasso_cv(data.X, data.y, cv=5), linear.coefficients)


glmnet_path = partial(external_path, file="glmnet.R")
adelie_path = partial(external_path, file="adelie_path.py")

CASES = [
    Case(
        "fit-200000x200", linear.with_alpha(tall, 0.01), linear.lasso, linear.OBJECTIVE,
        {
            "sklearn": linear.estimator(linear.SKLEARN, "Lasso", "alpha"),
            "sklearn Gram": linear.estimator(linear.SKLEARN, "Lasso", "alpha", precompute=True),
        },
        (Speedup(4),), linear.gram_work,
    ),
    *(
        Case(
            f"fit-{n}x{d}", linear.with_alpha(partial(correlated, shape=(n, d)), 0.05),
            linear.lasso, linear.OBJECTIVE,
            {"sklearn": linear.estimator(linear.SKLEARN, "Lasso", "alpha")}, (Speedup(2),),
        )
        for n, d in [(3000, 301), (20_000, 1500)]
    ),
    Case(
        "path-200000x200", linear.with_alpha(tall, np.geomspace(1, 1e-3, 100)), path,
        linear.OBJECTIVE, {"sklearn": sklearn_path}, (Speedup(4),), linear.gram_work,
    ),
    Case(
        "cv-200000x200", tall, cross_validate,
        Accuracy("MSE", linear.mean_squared_error, agreement=1e-3),
        {"sklearn": linear.estimator(linear.SKLEARN, "LassoCV", cv=5, n_jobs=-1)},
        (Speedup(20),), linear.gram_work,
    ),
    Case(
        "path-500x20000", linear.with_alpha(wide, np.geomspace(1, 0.01, 100)), path,
        linear.OBJECTIVE, {"glmnet": glmnet_path, "adelie": adelie_path, "celer": celer_path},
        (Speedup(3),),
    ),
    Case(
        "path-sparse-20000x100000", linear.with_alpha(wide_sparse, np.geomspace(1, 0.01, 100)),
        path, linear.OBJECTIVE, {"glmnet": glmnet_path, "celer": celer_path, "skglm": skglm_path},
        (Speedup(2),),
    ),
]  # fmt: skip
