import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import exact_least_squares, least_squares, regression

import tamfast as tf


def assert_fresh(fit, X, y, window, lasts, oracle=least_squares, weights=None, tol=1e-8, **options):
    weights = np.ones(len(X)) if weights is None else weights
    for last in lasts:
        rows = np.arange(max(last + 1 - (window or len(X)), 0), last + 1)
        rows = rows[weights[rows] > 0]
        coef, intercept = oracle(X[rows], y[rows], weights=weights[rows], **options)
        assert_allclose(fit.coef[last], coef, rtol=tol, atol=tol)
        assert_allclose(fit.intercept[last], intercept, rtol=tol, atol=tol)


@given(
    seed=st.integers(0, 1000),
    window=st.none() | st.integers(1, 45),
    d=st.integers(1, 4),
    penalty=st.sampled_from(["none", "number", "diagonal", "matrix"]),
    fit_intercept=st.booleans(),
    sparse=st.booleans(),
)
def test_every_window_equals_a_fresh_fit(seed, window, d, penalty, fit_intercept, sparse):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40, d)) * (rng.random((40, d)) < 0.7), rng.normal(size=(40, 2))
    weights = rng.choice([0, 0.5, 3], 40)
    y[weights == 0] = np.nan
    root = rng.normal(size=(1, d))
    penalties = {"none": 0, "number": 0.1, "diagonal": np.arange(d), "matrix": root.T @ root}
    options = {"penalty": penalties[penalty], "fit_intercept": fit_intercept}
    given_X = scipy.sparse.csr_array(X) if sparse else X
    fit = tf.rolling(given_X, y, window, 1, sample_weight=weights, **options)
    has_rows = np.convolve(weights, np.ones(window or 40))[:40] > 0
    assert_array_equal(np.isnan(fit.intercept[:, 0]), ~has_rows)
    lasts = np.flatnonzero(has_rows)
    assert_fresh(fit, X, y, window, lasts, tf_solve, weights, **options)


def tf_solve(X, y, weights, **options):
    fit = tf.solve(X, y, sample_weight=weights, **options)
    return fit.coef, fit.intercept


@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_spike_leaves_the_window(rng, column, weighted):
    data = np.column_stack(regression(rng, 200, 1))
    data[20 - weighted, column] = 1e12
    weights = np.where(np.arange(200) == 20, 1.0 - weighted, 1)
    X, y = data[:, :1], data[:, 1]
    fit = tf.rolling(X, y, 10, sample_weight=weights)
    assert_fresh(fit, X, y, 10, range(30 - weighted, 200), weights=weights, tol=1e-11)


def test_warm_up(rng):
    X, y = regression(rng, 20, 2)
    for window, min_rows, first in [(6, 3, 2), (6, None, 5), (None, None, 2), (30, None, 20)]:
        fit = tf.rolling(X, y, window, min_rows)
        assert np.isnan(fit.coef[:first]).all()
        assert_fresh(fit, X, y, window, range(first, 20))


@pytest.mark.parametrize("window", [300, 5000, None])
def test_long_series_on_any_number_of_threads(rng, window):
    X, y = regression(rng, 12_000, 3)
    fits = []
    for n_threads in (1, 3):
        tf.set_num_threads(n_threads)
        fits.append(tf.rolling(X, y, window))
    assert_array_equal(fits[0].coef, fits[1].coef)
    assert_fresh(fits[1], X, y, window, [4999, 5000, 8191, 8192, 9999, 11_999], tol=1e-11)


def test_ill_conditioned_windows_match_exact_arithmetic(rng):
    X, y = regression(rng, 300, 2)
    X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    X = np.column_stack([X, 1.7e12 + 6e4 * np.arange(300)])
    fit = tf.rolling(X, y, 40)
    assert not fit.degenerate.any()
    assert_fresh(fit, X, y, 40, range(39, 300, 29), exact_least_squares, tol=1e-10)


@pytest.mark.parametrize("window", [50, None])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("penalty", [0.0, 1e-12])
def test_hard_windows_do_not_reread_their_rows(rng, monkeypatch, window, fit_intercept, penalty):
    monkeypatch.delattr("tamfast.solvers.rolling.windows.fit_design")
    powers = np.vander(2000 + np.arange(300) / 10, 4)[:, :-1]
    X = np.column_stack([powers, np.eye(3)[rng.integers(3, size=300)]])[:, 1 - fit_intercept :]
    y, options = rng.normal(size=300), {"penalty": penalty, "fit_intercept": fit_intercept}
    fit = tf.rolling(X, y, window, 50, **options)
    assert_fresh(fit, X, y, window, range(49, 300, 50), exact_least_squares, tol=1e-9, **options)


@pytest.mark.parametrize("window", [12, 100, None])
def test_all_dummies_and_absent_levels_give_the_least_norm(rng, window):
    X, y = regression(rng, 600, 1)
    X = np.column_stack([1e3 * X, np.eye(4)[rng.integers(4, size=600)], np.full(600, 0.1)])
    fit = tf.rolling(X, y, window, 12)
    assert fit.degenerate[11:].all()
    assert_fresh(fit, X, y, window, range(11, 600, 7))


def test_refusals(rng):
    X, y = regression(rng, 20, 2)
    with pytest.raises(ValueError, match="window must be at least 1"):
        tf.rolling(X, y, 0)
    with pytest.raises(TypeError, match="whole number"):
        tf.rolling(X, y, 2.5)
    with pytest.raises(ValueError, match="cannot reach"):
        tf.rolling(X, y, 5, 6)
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="column 1, row 7"):
        tf.rolling(X, y, 5)
