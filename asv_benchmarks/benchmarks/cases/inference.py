"""Leverage, intervals, errors, summaries and plots."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import tamfast as tf

from .. import frames
from ..case import Accuracy, Call, Case, Data, Speedup
from ..datasets import dense, smooth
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


def summary(data: Data) -> Call:
    """The fit is timed too, since both libraries keep what they have computed once."""

    def run() -> np.ndarray:
        table = tf.solve(data.X, data.y).summary()
        str(table)
        return table["stderr"]

    return Call(run)


def statsmodels_summary(data: Data) -> Call:
    import statsmodels.api as sm

    X = sm.add_constant(data.X)

    def run() -> np.ndarray:
        fit = sm.OLS(data.y, X).fit()
        str(fit.summary(slim=True))
        return fit.bse

    return Call(run)


def effect_bands(data: Data) -> Call:
    """What a plot of the terms computes. The drawing is matplotlib's time on either side."""
    model = frames.fit(data).run()
    return Call(model.partial_effects, lambda _: model.predict(data.test))


def pygam_bands(data: Data) -> Call:
    from pygam import LinearGAM

    model = LinearGAM().fit(data.train[data.inputs].to_numpy(), data.train["y"].to_numpy())
    grids = [model.generate_X_grid(term, n=200) for term in range(len(data.inputs))]
    return Call(
        lambda: [model.partial_dependence(*pair, width=0.95) for pair in enumerate(grids)],
        lambda _: model.predict(data.test[data.inputs].to_numpy()),
    )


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
    *(
        Case(
            f"summary-{shape[0]}x{shape[1]}", partial(dense, shape=shape), summary, AGREES,
            {"statsmodels": statsmodels_summary}, (Speedup(2),),
        )
        for shape in [(1000, 7), (100_000, 20)]
    ),
    Case(
        "effect-bands-10000x3", partial(smooth, n_rows=10_000, n_inputs=3), effect_bands,
        frames.NEAR_PEER, {"pygam": pygam_bands}, (Speedup(2),),
    ),
]  # fmt: skip
