"""Contenders and error measures shared by the additive cases.

An answer is the prediction for the rows of `data.test`.
"""

import contextlib
import io
from collections.abc import Callable
from typing import Any

import numpy as np

import tamfast as tf

from .case import Accuracy, Call, Data, Script, Work

LIKE_TAM = {"smoothing": "fixed", "tam_compatible": True}


def rmse(data: Data, prediction: np.ndarray) -> float:
    return float(np.sqrt(np.mean((prediction - data.truth) ** 2)))


NEAR_PEER = Accuracy("RMSE", rmse, margin=0.05)


def one_read(data: Data) -> Work:
    return Work(bytes_read=8 * data.train.size)


def new_model(data: Data, **options: Any) -> Any:
    return tf.AdditiveModel(data.formula, group=data.group, family=data.family, **options)


def fit(data: Data, **options: Any) -> Call:
    return Call(
        lambda: new_model(data, **options).fit(data.train), lambda model: model.predict(data.test)
    )


def fit_like_tam(data: Data) -> Call:
    return fit(data, **LIKE_TAM)


def tam_fit(data: Data) -> Call:
    with contextlib.redirect_stdout(io.StringIO()):  # It prints a banner.
        import tam

    target = data.formula.split("~")[0].strip()
    return Call(
        lambda: tam.StaticTAM(data.formula, group_col=data.group).fit(data.train),
        lambda model: model.predict(data.test)[f"Estimated{target}"].to_numpy(),
    )


def predicting(fitter: Callable[[Data], Call]) -> Callable[[Data], Call]:
    """Time the prediction of a contender instead of its fit."""

    def prepare(data: Data) -> Call:
        call = fitter(data)
        model = call.run()
        return Call(lambda: call.answer(model))

    return prepare


def mgcv(data: Data, fitter: str, formula: str | None = None, **options: Any) -> Script:
    """Fit by `gam`, `bam` or `discrete` (bam's fastest mode); by default, our own P-splines."""
    if formula is None:
        formula = "y ~ " + " + ".join(f"s({name}, bs='ps', k=20)" for name in data.inputs)
    arrays = {
        f"{part}.{name}": column
        for part in ("train", "test")
        for name, column in getattr(data, part).items()
    }
    settings = {"fitter": fitter, "formula": formula, "family": data.family, "group": data.group}
    return Script("mgcv.R", arrays, settings | options)
