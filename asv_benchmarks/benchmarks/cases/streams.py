"""Rolling fits, daily updates, and data streamed in chunks."""

from functools import partial
from itertools import cycle, islice, product
from typing import Any

import numpy as np

import tamfast as tf

from .. import frames, linear
from ..case import Accuracy, Call, Case, Ceiling, Data, Speedup, Work
from ..datasets import dense, french_load, smooth

WINDOW = 250
N_DISTINCT_CHUNKS = 8
FORGETTING_CHOICES = (0.998, 0.995, 0.99, 0.98)
RESIDUAL_WINDOWS = (90, 180, 365)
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


def nearly_collinear(scale: float, shape: tuple[int, int]) -> Data:
    """Two columns agree to six digits, so float64 cross-products are not enough."""
    data = dense(scale, shape)
    data.X[:, 1] = data.X[:, 0] + 1e-6 * data.X[:, 1]
    data.ridge = 0.0
    return data


def gram(data: Data) -> Call:
    return Call(lambda: tf.gram(data.X, data.y).solve(), linear.coefficients)


def row_chunks(data: Data, size: int) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(data.X[i : i + size], data.y[i : i + size]) for i in range(0, len(data.y), size)]


def from_chunks(data: Data, size: int) -> Call:
    chunks, penalty = row_chunks(data, size), data.ridge / len(data.y)
    return Call(lambda: tf.Gram.from_chunks(chunks).solve(penalty), linear.coefficients)


def numpy_chunks(data: Data, size: int) -> Call:
    """Hand-written sums, with no checks and no shift."""
    chunks, d = row_chunks(data, size), data.X.shape[1]

    def run() -> np.ndarray:
        cross = np.diag(np.append(np.full(d, data.ridge), [0.0, 0.0]))
        for X, y in chunks:
            block = np.column_stack([X, np.ones(len(y)), y])
            cross += block.T @ block
        return np.linalg.solve(cross[:-1, :-1], cross[:-1, -1])

    return Call(run)


def update_one_day(data: Data) -> Call:
    model = frames.fit(data).run()
    day = data.test[data.test["Date"] == data.test["Date"].iloc[0]]
    # Repeats add the day again and again, so the answer comes from a model updated once.
    return Call(
        lambda: model.partial_fit(day),
        lambda _: frames.fit(data).run().partial_fit(day).predict(data.test),
    )


def residuals_of_year(data: Data, year: int, forget: float) -> np.ndarray:
    """(days, half-hours): each day is predicted from the days before it."""
    rows = data.all[data.all["year"] <= year]
    result = tf.backtest(frames.new_model(data), rows, "Date", start=year * 10_000, forget=forget)
    return result.residual[rows["year"] == year].reshape(len(result.periods), -1)


def corrected(residuals: np.ndarray, window: int) -> np.ndarray:
    """Less a forecast from the day before's residuals: at the same half-hour, and their mean."""
    yesterday = np.vstack([0 * residuals[:1], residuals[:-1]])
    left = residuals.copy()
    for half_hour, own in enumerate(residuals.T):
        X = np.column_stack([yesterday[:, half_hour], yesterday.mean(axis=1)])
        coef = tf.rolling(X, own, window, min_rows=30, fit_intercept=False).coef
        # A row's fit includes that row, so it may only forecast the next.
        left[1:, half_hour] -= np.nan_to_num((coef[:-1] * X[1:]).sum(axis=1))
    return left


def adapt_daily(data: Data) -> Call:
    """Choose the forgetting and the residuals' window on 2022, then time the year 2023."""
    import pandas as pd

    data.all = pd.concat([data.train, data.test])
    past = {forget: residuals_of_year(data, 2022, forget) for forget in FORGETTING_CHOICES}
    forget, window = min(
        product(FORGETTING_CHOICES, RESIDUAL_WINDOWS),
        key=lambda choice: np.linalg.norm(corrected(past[choice[0]], choice[1])),
    )

    def run() -> np.ndarray:
        both = np.vstack([past[forget], residuals_of_year(data, 2023, forget)])
        return data.truth - corrected(both, window)[len(past[forget]) :].ravel()

    return Call(run)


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
        "rolling-collinear-100000x10", partial(nearly_collinear, shape=(100_000, 10)), rolling,
        Accuracy("gradient", last_window_gradient, limit=1e-8),
    ),
    Case(
        "gram-collinear-1000000x50", partial(nearly_collinear, shape=(1_000_000, 50)), gram,
        Accuracy("gradient", linear.relative_gradient, limit=1e-8), work=linear.gram_work,
    ),
    *(
        Case(
            f"gram-chunks-of-{size}", partial(dense, shape=(1_000_000, 50)),
            partial(from_chunks, size=size), linear.SOLVED,
            {"numpy": partial(numpy_chunks, size=size)}, work=linear.gram_work,
        )
        for size in (1000, 100_000)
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
