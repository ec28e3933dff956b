import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import tamfast as tf


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(80, 1), (80, 6), (30, 250), (400, 230)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_steps_and_losses_match_the_plain_recurrence(form, shape, fit_intercept, rng):
    X, y = rng.normal(size=shape) + 1, rng.normal(size=shape[0]) + 5
    weights = rng.integers(0, 4, len(y))
    fit = tf.gradient_descent(
        form(X), y, max_iter=8, tol=None, sample_weight=weights, fit_intercept=fit_intercept
    )
    X, y = X.repeat(weights, axis=0), y.repeat(weights)
    Z, target = X - X.mean(0) * fit_intercept, y - y.mean() * fit_intercept
    step = len(y) / np.linalg.norm(Z, 2) ** 2
    coef, losses = np.zeros(shape[1]), [np.mean(target**2) / 2]
    for _ in range(fit.n_iter):
        coef += step * Z.T @ (target - Z @ coef) / len(y)
        losses.append(np.mean((target - Z @ coef) ** 2) / 2)
    assert fit.step == pytest.approx(step)
    assert_allclose(fit.history, losses)
    assert_allclose(fit.predict(X), Z @ coef + y.mean() * fit_intercept, atol=1e-8)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_converges_to_least_squares_with_offsets(unit, rng):
    X, y = rng.normal(size=(100, 4)), rng.normal(size=100) * unit
    fit = tf.gradient_descent(np.c_[X + 1e6, np.full(100, 0.1)], y)
    expected = np.linalg.lstsq(X - X.mean(0), y, rcond=None)[0]
    assert fit.converged
    assert_allclose(fit.coef, [*expected, 0], atol=1e-7 * unit)


def test_a_step_that_cannot_converge_is_refused_with_its_bound():
    X, y = [[-2.0, 1], [2, 1], [-2, -1], [2, -1]], [0, 1, 2, 4]
    with pytest.raises(ValueError, match=r"below 0\.5,"):
        tf.gradient_descent(X, y, step=0.5)
    assert tf.gradient_descent(X, y, step=0.49).converged


def test_running_out_of_steps_warns(rng):
    X = rng.normal(size=(50, 2)) * [1, 1e4]
    with pytest.warns(tf.ConvergenceWarning, match="after 20 steps"):
        assert not tf.gradient_descent(X, X[:, 0], max_iter=20).converged


def test_constant_data():
    fit = tf.gradient_descent(np.ones((5, 2)), np.full(5, 4.0))
    assert (fit.coef.tolist(), fit.intercept, fit.n_iter) == ([0, 0], 4, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": [[1.0], [np.nan]]}, "NaN.* row 1"),
        ({"sample_weight": [0, 0]}, "every sample_weight"),
        ({"X": [[1e-200], [0]]}, "column 0 underflow"),
        ({"step": 0}, "step"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tf.gradient_descent(**{"X": [[1.0], [2.0]], "y": [1, 2]} | options)
