"""Logistic and Poisson regression, and a Poisson additive model."""

from functools import partial

import numpy as np
from scipy.special import expit

import tamfast as tf

from .. import frames, linear
from ..case import Accuracy, Call, Case, Data, Speedup
from ..datasets import dense, smooth


def responses(scale: float, family: str, shape: tuple[int, int]) -> Data:
    data = dense(scale, shape)
    rng = np.random.default_rng(1)
    link = 0.2 + data.X @ rng.normal(scale=0.1, size=data.X.shape[1])
    y = rng.poisson(np.exp(link)) if family == "poisson" else rng.binomial(1, expit(link))
    return Data(X=data.X, y=y.astype(float), weight=None, ridge=0.0, family=family)


def negative_log_likelihood(data: Data, answer: np.ndarray) -> float:
    link = linear.fitted(data, answer.ravel())
    cumulant = np.exp(link) if data.family == "poisson" else np.logaddexp(0, link)
    return float(np.mean(cumulant - data.y * link))


def fit(data: Data) -> Call:
    return Call(lambda: tf.glm(data.X, data.y, data.family), linear.coefficients)


newton = partial(linear.estimator, linear.SKLEARN, solver="newton-cholesky")
SKLEARN_BY_FAMILY = {
    "binomial": newton("LogisticRegression", C=np.inf),
    "poisson": newton("PoissonRegressor", alpha=0),
}


def glm_case(family: str, shape: tuple[int, int]) -> Case:
    return Case(
        f"{family}-{shape[0]}x{shape[1]}", partial(responses, family=family, shape=shape), fit,
        Accuracy("loss", negative_log_likelihood, margin=1e-9),
        {"glum": linear.glum(family), "sklearn": SKLEARN_BY_FAMILY[family]}, (Speedup(2),),
    )  # fmt: skip


CASES = [
    *(glm_case(family, (1_000_000, 50)) for family in SKLEARN_BY_FAMILY),
    Case(
        "poisson-additive-1000000x8",
        partial(smooth, n_rows=1_000_000, n_inputs=8, family="poisson"), frames.fit,
        frames.NEAR_PEER, {"bam discrete": partial(frames.mgcv, fitter="discrete")}, (Speedup(20),),
    ),
]  # fmt: skip
