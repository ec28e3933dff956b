import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracles import least_squares

import tamfast as tf


def truth(X):
    return np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 2


def test_matches_simulation(rng):
    X, points, penalties = rng.normal(size=(30, 6)), rng.normal(size=(15, 6)), [0, 0.1, 10]
    split = tf.bias_variance(X, truth, 0.7, penalties, X_test=points)
    draws = truth(X)[:, None] + 0.7 * rng.normal(size=(30, 40_000))
    new = truth(points)[:, None] + 0.7 * rng.normal(size=(15, 40_000))
    for i, penalty in enumerate(penalties):
        coef, intercept = least_squares(X, draws, penalty)
        predicted = points @ coef.T + intercept
        assert_allclose(split.pointwise_bias[i], predicted.mean(axis=1) - truth(points), atol=0.01)
        assert_allclose(split.pointwise_variance[i], predicted.var(axis=1), rtol=0.03)
        assert_allclose(split.total[i], np.mean((predicted - new) ** 2), rtol=0.01)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("d", "is_matrix"), [(5, False), (5, True), (300, False)])
def test_matches_the_dense_smoother(rng, d, is_matrix, form, fit_intercept):
    X, points, w = rng.normal(size=(20, d)) + 3, rng.normal(size=(7, d)), rng.uniform(1, 4, 20)
    X[:, -1] = X[:, 0]
    shape = np.diff(np.eye(d), axis=0).T @ np.diff(np.eye(d), axis=0) if is_matrix else 1.0
    split = tf.bias_variance(
        form(X), truth(X), 2.0, [0, 0.5], X_test=form(points), truth_test=truth(points),
        penalty=shape, sample_weight=w, fit_intercept=fit_intercept,
    )  # fmt: skip
    for i, multiple in enumerate(split.penalties):
        coef, intercept = least_squares(X, np.eye(20), multiple * shape, w, fit_intercept)
        smoother = points @ coef.T + intercept
        assert_allclose(split.pointwise_bias[i], smoother @ truth(X) - truth(points))
        assert_allclose(split.pointwise_variance[i], smoother**2 @ (4 / w))
        assert_allclose(split.edf[i], np.trace(X @ coef.T + intercept))


def test_least_squares_on_its_own_rows_has_variance_rank_over_n(rng):
    X = rng.normal(size=(50, 4)) * [1e-9, 1, 1e9, 1] + [0, 1e6, 0, 0]
    split = tf.bias_variance(X, X[:, 3], 3.0, [0, 1])
    assert_allclose([split.variance[0], split.squared_bias[0]], [9 * 5 / 50, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"penalties": [-1]}, "penalties must"),
        ({"noise_sd": np.nan}, "noise_sd must"),
        ({"X_test": np.eye(3)}, "truth_test"),
        ({"truth": np.eye(3)}, "one value per row"),
        ({"truth": [1, np.nan, 2]}, "row 1"),
    ],
)
def test_bad_input_is_refused(change, message):
    valid = {"X": np.eye(3), "truth": [1, 2, 3], "noise_sd": 1, "penalties": [1]}
    with pytest.raises(ValueError, match=message):
        tf.bias_variance(**valid | change)
