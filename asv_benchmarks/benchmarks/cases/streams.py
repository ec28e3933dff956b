"""Rolling fits, daily updates, and data streamed in chunks."""

from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

import tamfast as tf

from .. import frames, linear
from ..case import Accuracy, Call, Case, Ceiling, Data, Speedup, Work
from ..datasets import dense, french_load, smooth

WINDOW = 250
N_DISTINCT_CHUNKS = 8
FORGETTING_CHOICES = (0.995, 0.99, 0.985, 0.98)
RMSE = Accuracy("RMSE", frames.rmse)


def rolling(data: Data) -> Call:
    return Call(
        lambda: tf.rolling(data.X, data.y, WINDOW),
        lambda fit: linear.coefficients(fit)[WINDOW - 1 :],
    )


def statsmodels_rolling(data: Data) -> Call:
    from statsmodels.regression.rolling import RollingOLS

    X = np.column_stack([data.X, np.ones(len(data.X))])
    return Call(
        lambda: RollingOLS(data.y, X, WINDOW).fit(params_only=True),
        lambda fit: fit.params[WINDOW - 1 :],
    )


def last_window_gradient(data: Data, answer: np.ndarray) -> float:
    last = Data(X=data.X[-WINDOW:], y=data.y[-WINDOW:], weight=None, ridge=0.0)
    return linear.relative_gradient(last, answer[-1])


def update_one_day(data: Data) -> Call:
    model = frames.fit(data).run()
    day = data.test[data.test["Date"] == data.test["Date"].iloc[0]]
    # Repeats add the day again and again, so the answer comes from a model updated once.
    return Call(
        lambda: model.partial_fit(day),
        lambda _: frames.fit(data).run().partial_fit(day).predict(data.test),
    )


def forecast_daily(data: Data, train: Any, test: Any, forget: float) -> np.ndarray:
    """Predict each day from the days before it."""
    model = frames.new_model(data).fit(train)
    predictions = []
    for _, day in test.groupby("Date", sort=False):
        predictions.append(model.predict(day))
        model.partial_fit(day, forget=forget)
    return np.concatenate(predictions)


def adapt_daily(data: Data) -> Call:
    """Choose the forgetting on 2022, then time the year 2023."""
    before, last_year = data.train[data.train["year"] < 2022], data.train.query("year == 2022")

    def error(forget: float) -> float:
        prediction = forecast_daily(data, before, last_year, forget)
        return frames.rmse(Data(truth=last_year["Load"].to_numpy()), prediction)

    forget = min(FORGETTING_CHOICES, key=error)
    return Call(lambda: forecast_daily(data, data.train, data.test, forget))


def chunked(scale: float, n_rows: int) -> Data:
    """A few chunks are made once and cycled through, so that making rows is not timed."""
    data = smooth(scale, 2_000_000, 8)
    size = len(data.train) // N_DISTINCT_CHUNKS
    data.chunks = [data.train.iloc[i * size : (i + 1) * size] for i in range(N_DISTINCT_CHUNKS)]
    data.n_chunks = max(1, int(n_rows * scale) // size)
    return data


def fit_chunks(data: Data) -> Call:
    def run() -> Any:
        return frames.new_model(data).fit_chunks(lambda: islice(cycle(data.chunks), data.n_chunks))

    return Call(run, lambda model: model.predict(data.test))


def ten_thousand_coefficients(scale: float) -> Data:
    data = smooth(scale, 10_000_000, 8)
    intervals = 47 if scale == 1 else 7  # Four tensors of 50 x 50 cubic B-splines.
    margins = [f"s({name}, k={intervals}, ap=0)" for name in data.inputs]
    pairs = zip(margins[::2], margins[1::2], strict=True)
    data.formula = "y ~ " + " + ".join(f"te({a}, {b}, ap=-4)" for a, b in pairs)
    return data


CASES = [
    Case(
        "rolling-100000x10", partial(dense, shape=(100_000, 10)), rolling,
        Accuracy("gradient", last_window_gradient, limit=1e-10, agreement=1e-8),
        {"statsmodels": statsmodels_rolling}, (Speedup(20),),
    ),
    Case(
        "french-update-one-day", french_load, update_one_day, RMSE,
        {"own full fit": frames.fit}, (Speedup(10),),
    ),
    Case(
        "french-adapt-daily", french_load, adapt_daily, Accuracy("RMSE", frames.rmse, limit=1081),
    ),
    *(
        Case(
            f"chunks-{n_rows}x8", partial(chunked, n_rows=n_rows), fit_chunks, RMSE,
            targets=(Ceiling(seconds=30 * n_rows / 1e8, megabytes=500),),
            work=lambda data: Work(bytes_read=8 * data.chunks[0].size * data.n_chunks),
        )
        for n_rows in (10_000_000, 100_000_000)
    ),
    Case(
        "10000-coefficients-fixed", ten_thousand_coefficients,
        partial(frames.fit, smoothing="fixed"), RMSE,
    ),
]  # fmt: skip
