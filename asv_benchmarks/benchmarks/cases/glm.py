"""Each family's linear model, and a Poisson additive model."""

from functools import partial

import numpy as np
from scipy.special import expit, huber

import tamfast as tf

from .. import frames, linear
from ..case import Accuracy, Call, Case, Data, Speedup
from ..datasets import dense, smooth


def responses(scale: float, family: str, shape: tuple[int, int]) -> Data:
    data = dense(scale, shape)
    rng = np.random.default_rng(1)
    link = 0.2 + data.X @ rng.normal(scale=0.1, size=data.X.shape[1])
    y = {
        "binomial": lambda: rng.binomial(1, expit(link)),
        "poisson": lambda: rng.poisson(np.exp(link)),
        "gamma": lambda: rng.gamma(2, np.exp(link) / 2),
    }.get(family, lambda: link + rng.standard_t(3, len(link)))()
    return Data(X=data.X, y=y.astype(float), weight=None, ridge=0.0, family=family)


def huber_loss(y: np.ndarray, link: np.ndarray) -> np.ndarray:
    """At the fit's own scale, which scikit-learn estimates in another way."""
    return huber(1.345 * np.median(np.abs(y - link)) / 0.6745, y - link)


LOSSES = {
    "binomial": lambda y, link: np.logaddexp(0, link) - y * link,
    "poisson": lambda y, link: np.exp(link) - y * link,
    "gamma": lambda y, link: y * np.exp(-link) + link,
    "huber": huber_loss,
    "quantile": lambda y, link: np.abs(y - link),
}


def mean_loss(data: Data, answer: np.ndarray) -> float:
    return float(np.mean(LOSSES[data.family](data.y, linear.fitted(data, answer.ravel()))))


def fit(data: Data) -> Call:
    return Call(lambda: tf.glm(data.X, data.y, data.family), linear.coefficients)


sklearn = partial(linear.estimator, linear.SKLEARN)
newton = partial(sklearn, solver="newton-cholesky")
PEERS = {
    "binomial": {
        "glum": linear.glum("binomial"),
        "sklearn": newton("LogisticRegression", C=np.inf),
    },
    "poisson": {"glum": linear.glum("poisson"), "sklearn": newton("PoissonRegressor", alpha=0)},
    "gamma": {"glum": linear.glum("gamma"), "sklearn": newton("GammaRegressor", alpha=0)},
    "huber": {"sklearn": sklearn("HuberRegressor", epsilon=1.345, alpha=0)},
    "quantile": {"sklearn": sklearn("QuantileRegressor", alpha=0, solver="highs-ipm")},
}


def glm_case(family: str, shape: tuple[int, int], margin: float = 1e-9) -> Case:
    return Case(
        f"{family}-{shape[0]}x{shape[1]}", partial(responses, family=family, shape=shape), fit,
        Accuracy("loss", mean_loss, margin=margin), PEERS[family], (Speedup(2),),
    )  # fmt: skip


CASES = [
    *(glm_case(family, (1_000_000, 50)) for family in ("binomial", "poisson", "gamma")),
    glm_case("binomial", (500, 7)),
    glm_case("huber", (200_000, 20), margin=1e-2),
    glm_case("quantile", (10_000, 10)),
    Case(
        "poisson-additive-1000000x8",
        partial(smooth, n_rows=1_000_000, n_inputs=8, family="poisson"), frames.fit,
        frames.NEAR_PEER, {"bam discrete": partial(frames.mgcv, fitter="discrete")}, (Speedup(20),),
    ),
]  # fmt: skip
