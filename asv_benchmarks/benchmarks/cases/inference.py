"""Leverage, intervals and robust errors of a ready fit, and standard errors of many small fits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import tamfast as tf

from ..case import Accuracy, Call, Case, Data, Speedup
from ..datasets import dense
from .arrays import batch


def unsound_share(data: Data, answer: np.ndarray) -> float:
    return float(np.mean(~np.isfinite(answer)))


AGREES = Accuracy("not finite", unsound_share, limit=0, agreement=1e-9)


def ours(data: Data, compute: Callable[[tf.Solution, Data], np.ndarray]) -> Call:
    fit = tf.solve(data.X, data.y)
    return Call(lambda: compute(fit, data))


def statsmodels(data: Data, compute: Callable[[Any], np.ndarray]) -> Call:
    import statsmodels.api as sm

    model = sm.OLS(data.y, sm.add_constant(data.X, prepend=False))
    fit = model.fit()
    # A result caches its answers, so each repeat asks a new one.
    fresh = partial(type(fit._results), model, fit.params, fit.normalized_cov_params)
    return Call(lambda: compute(fresh()))


JOBS = {
    "leverage": (
        lambda fit, data: fit.leverage(data.X),
        lambda result: result.get_influence().hat_matrix_diag,
    ),
    "intervals": (
        lambda fit, data: fit.predict_interval(data.X),
        lambda result: result.get_prediction().conf_int(obs=True),
    ),
    "hc1": (
        lambda fit, data: fit.robust_stderr(data.X, data.y, kind="HC1"),
        lambda result: result.HC1_se[:-1],
    ),
    "hc3": (
        lambda fit, data: fit.robust_stderr(data.X, data.y),
        lambda result: result.HC3_se[:-1],
    ),
}


def statsmodels_loop(data: Data) -> Call:
    import statsmodels.api as sm

    pairs = [(y, sm.add_constant(X)) for X, y in zip(data.X, data.y, strict=True)]
    return Call(lambda: np.array([sm.OLS(*pair).fit().bse[1:] for pair in pairs]))


CASES = [
    *(
        Case(
            f"{name}-{shape[0]}x{shape[1]}", partial(dense, shape=shape),
            partial(ours, compute=own), AGREES,
            {"statsmodels": partial(statsmodels, compute=peer)}, (Speedup(2),),
        )
        for shape in [(1_000_000, 20), (100_000, 200)]
        for name, (own, peer) in JOBS.items()
    ),
    Case(
        "stderr-batch-10000", batch, lambda data: Call(lambda: tf.solve(data.X, data.y).stderr),
        AGREES, {"statsmodels loop": statsmodels_loop}, (Speedup(2),),
    ),
]  # fmt: skip
