"""Stochastic gradient descent, for the same number of epochs as scikit-learn."""

from functools import partial

import tamfast as tf

from .. import linear
from ..case import Accuracy, Call, Case, Data, Speedup, Work
from ..datasets import correlated

EPOCHS = 5
PEERS = {
    "sklearn": linear.estimator(
        linear.SKLEARN, "SGDRegressor", penalty=None, max_iter=EPOCHS, tol=None, random_state=0
    )
}


def descend(data: Data) -> Call:
    return Call(lambda: tf.sgd(data.X, data.y, epochs=EPOCHS, seed=0), linear.coefficients)


CASES = [
    Case(
        "5-epochs-200000x200", partial(correlated, shape=(200_000, 200)), descend,
        Accuracy("MSE", linear.mean_squared_error, margin=0),
        PEERS, (Speedup(3),), lambda data: Work(bytes_read=EPOCHS * data.X.nbytes),
    ),
]  # fmt: skip
