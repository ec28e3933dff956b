import cython_host as host
import numpy as np
import pytest
from cython_host import calls
from numpy.testing import assert_allclose, assert_array_equal

import tamfast as tf


@pytest.fixture(params=["C", "F", "strided"])
def data(request):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2001, 50)) + 1e4
    y = X[:, :3] @ [1, -2, 3] + rng.normal(size=len(X))
    if request.param == "strided":
        return np.repeat(X, 2, axis=1)[::-1, ::2], y[::-1].copy()
    return np.asarray(X, order=request.param), y


def errors(X, y, theta):
    return X @ theta[:-1] + theta[-1] - y


def test_ridge_solves_the_normal_equations(data):
    X, y = data
    weights = np.arange(len(y)) % 3.0
    Z = X - np.average(X, axis=0, weights=weights)
    penalties = [0, 0.1, 10]
    for penalty, theta in zip(penalties, host.ridge(X, y, penalties, weights), strict=True):
        system = (Z.T * weights) @ Z + weights.sum() * penalty * np.eye(50)
        assert_allclose(theta[:-1], np.linalg.solve(system, (Z.T * weights) @ y), atol=1e-6)
        assert np.average(errors(X, y, theta), weights=weights) == pytest.approx(0, abs=1e-8)


def test_the_solve_reports_its_condition_number(data):
    shift, cross = host.sum_rows(*data)
    exact = np.linalg.cond(np.corrcoef(data[0].T), 1)
    assert exact / 3 < calls.solve(cross, shift, 0)[1] < exact * 3


@pytest.mark.parametrize("gap", [0, 1e-4])
def test_collinear_columns_are_reported_and_handed_to_the_python_api(data, gap):
    X, y = data
    X = np.c_[X[:, :3], X[:, 0] + gap * (X[:, 5] - 1e4)]
    shift, cross = host.sum_rows(X, y)
    with pytest.raises(calls.Untrusted):
        calls.solve(cross, shift, 0)
    assert_allclose(host.ridge(X, y, [0])[0, :-1], tf.solve(X, y).coef)


def test_lasso_meets_its_optimality_conditions(data):
    X, y = data
    alphas = [1.5, 0.1, 0.01]
    for alpha, theta in zip(alphas, host.lasso(X, y, alphas), strict=True):
        pull = -(X - X.mean(axis=0)).T @ errors(X, y, theta) / len(y)
        is_zero = theta[:-1] == 0
        assert is_zero.any() and (abs(pull[is_zero]) <= alpha).all()
        assert_allclose(pull[~is_zero], alpha * np.sign(theta[:-1][~is_zero]), atol=1e-7)


def test_lasso_reports_what_the_covariance_cannot_decide():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 200))
    with pytest.raises(calls.Untrusted):
        host.lasso(np.c_[x, x + 1e-8 * z], z + 0.1 * noise, [1e-10])


def test_sgd_nears_least_squares(data):
    X, y = data
    for theta in host.sgd(X, y, range(4)):
        assert np.sum(errors(X, y, theta) ** 2) < 1.01 * tf.solve(X, y).rss


def test_an_epoch_is_the_one_that_python_runs(data):
    X, y = data
    theta = np.zeros(51)
    calls.sgd_epoch(X, y, np.arange(len(y)), None, None, 1e-3, theta)
    schedule = tf.Schedule(1e-3, power=0, standardize=False)
    fit = tf.sgd(X, y, epochs=1, schedule=schedule, average=False, shuffle=False)
    assert_array_equal(theta, np.append(fit.coef, fit.intercept))


def test_bad_input_comes_back_as_a_status():
    X, y, theta = np.array([[1.0], [np.nan]]), np.ones(2), np.ones(2)
    with pytest.raises(ValueError, match="not finite"):
        host.ridge(X, y, [0])
    with pytest.raises(ValueError, match="not finite"):
        calls.sgd_epoch(X, y, np.arange(2), None, None, 0.1, theta)
    assert_array_equal(theta, 1)
    with pytest.raises(ValueError, match="out of range"):
        calls.sgd_epoch(X, y, np.arange(3), None, None, 0.1, theta)
    with pytest.raises(ValueError, match="out of range"):
        host.ridge(np.eye(2), y, [-1])
    with pytest.raises(ValueError, match="out of range"):
        host.ridge(np.eye(2), y, [1], weights=-y)
    with pytest.raises(ValueError, match="out of range"):
        host.lasso(np.eye(2), y, [-1])
