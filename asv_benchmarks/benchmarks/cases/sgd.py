"""Stochastic descent, for the same number of epochs as scikit-learn, and full-batch descent."""

from functools import partial

import tamfast as tf

from .. import linear
from ..case import Accuracy, Call, Case, Data, Speedup, Work
from ..datasets import correlated, scattered

EPOCHS = 5
PEERS = {
    "sklearn": linear.estimator(
        linear.SKLEARN, "SGDRegressor", penalty=None, max_iter=EPOCHS, tol=None, random_state=0
    )
}
MSE = Accuracy("MSE", linear.mean_squared_error, margin=0)


def descend(data: Data) -> Call:
    return Call(lambda: tf.sgd(data.X, data.y, epochs=EPOCHS, seed=0), linear.coefficients)


def unpenalized(scale: float) -> Data:
    data = correlated(scale, (200_000, 200))
    data.ridge = 0.0
    return data


def descend_fully(data: Data) -> Call:
    return Call(lambda: tf.gradient_descent(data.X, data.y), linear.coefficients)


CASES = [
    Case(
        "5-epochs-200000x200", partial(correlated, shape=(200_000, 200)), descend,
        MSE, PEERS, (Speedup(3),), lambda data: Work(bytes_read=EPOCHS * data.X.nbytes),
    ),
    Case(
        "5-epochs-200000x200-fortran", partial(correlated, shape=(200_000, 200), order="F"),
        descend, MSE, PEERS,
    ),
    Case("5-epochs-2000000x10", partial(correlated, shape=(2_000_000, 10)), descend, MSE, PEERS),
    Case(
        "5-epochs-sparse-200000x20000",
        partial(scattered, shape=(200_000, 20_000), per_row=50, n_true=2000), descend, MSE, PEERS,
    ),
    Case(
        "full-batch-200000x200", unpenalized, descend_fully,
        Accuracy("gradient", linear.relative_gradient, limit=1e-6), work=linear.gram_work,
    ),
]  # fmt: skip
