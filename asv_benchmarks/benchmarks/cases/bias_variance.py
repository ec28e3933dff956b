"""The exact bias and variance of ridge predictions along a path of penalties."""

from functools import partial

import numpy as np

import tamfast as tf

from ..case import Call, Case, Data, Speedup
from ..datasets import dense
from .inference import AGREES

PENALTIES = np.geomspace(1e-3, 10, 20)


def known_truth(scale: float, shape: tuple[int, int]) -> Data:
    """`y` stands for the truth. A tenth of the rows are the test points."""
    data = dense(scale, shape)
    cut = len(data.y) // 10
    return Data(X=data.X[cut:], y=data.y[cut:], X_test=data.X[:cut], y_test=data.y[:cut])


def ours(data: Data) -> Call:
    test = {"X_test": data.X_test, "truth_test": data.y_test}
    return Call(
        partial(tf.bias_variance, data.X, data.y, 1.0, PENALTIES, **test),
        lambda split: np.array([split.squared_bias, split.variance]),
    )


def sklearn_loop(data: Data) -> Call:
    """Exact too, and so far quicker than refitting simulated noise."""
    from sklearn.linear_model import Ridge

    n, d = data.X.shape

    def run() -> np.ndarray:
        mean = data.X.mean(axis=0)
        centred, points = data.X - mean, data.X_test - mean
        gram, parts = centred.T @ centred, []
        for penalty in PENALTIES:
            bias = Ridge(n * penalty).fit(data.X, data.y).predict(data.X_test) - data.y_test
            solved = np.linalg.solve(gram + n * penalty * np.eye(d), points.T)
            variance = 1 / n + np.sum(gram @ solved * solved, axis=0)
            parts.append([np.mean(bias**2), variance.mean()])
        return np.transpose(parts)

    return Call(run)


CASES = [
    Case(
        f"ridge-{n}x{d}", partial(known_truth, shape=(n, d)), ours, AGREES,
        {"sklearn loop": sklearn_loop}, (Speedup(2),),
    )
    for n, d in [(200, 10), (100_000, 50), (5000, 500)]
]  # fmt: skip
