import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracles import least_squares

import tamfast as tf
from tamfast.solvers.least_squares import iterative, wide


def scattered(rng, n_rows, n_columns, per_row=5):
    columns = rng.integers(n_columns, size=n_rows * per_row)
    rows = np.arange(n_rows).repeat(per_row)
    X = scipy.sparse.csr_array((rng.normal(size=len(rows)), (rows, columns)), (n_rows, n_columns))
    return X, X @ rng.normal(size=n_columns) + 5 + rng.normal(size=n_rows)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("penalty", [0.0, 1e-14, 0.01, np.arange(60) % 2])
@pytest.mark.parametrize("kind", ["plain", "wide", "dummies", "integers"])
def test_matches_the_svd(rng, no_room_for_a_gram, kind, penalty, fit_intercept):
    X, y = scattered(rng, 30 if kind == "wide" else 400, 60)
    X, y = X.toarray(), np.column_stack([y, -3 * y**2, np.full(len(y), 4)])
    X[:, 7] = 0
    if kind == "dummies":
        X[:, 10:20:2] = np.eye(5)[rng.choice(5, 400, p=[0.6, 0.2, 0.1, 0.05, 0.05])]
        X[:, 0] = 3 * X[:, 2]
    elif kind == "integers":
        X = (3 * X).astype(np.int8)
    weights = rng.choice([0, 1, 2.5], len(X))
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    fit = tf.solve(scipy.sparse.csr_array(X), y, penalty, **options)
    limit = 0.0 if np.max(penalty) < 1e-12 else penalty
    coef, intercept = least_squares(X, y, limit, weights, fit_intercept)
    assert fit.method == "iterative"
    assert_allclose(fit.coef, coef, atol=1e-6 * np.abs(coef).max())
    assert_allclose(fit.intercept, intercept, rtol=1e-6, atol=1e-6)
    assert_allclose(fit.rss, weights @ (y - fit.predict(X)) ** 2, atol=1e-7)
    assert fit.degenerate == (not np.all(penalty) and (np.ndim(penalty) == 0 or fit.rank < 0))


def test_timestamps_units_and_groups(rng, no_room_for_a_gram):
    X, y = scattered(rng, 600, 20)
    X = X.toarray() * np.logspace(-8, 8, 20)
    X[:, 3], group = 1.7e12 + np.arange(600), np.arange(600) % 2
    fit, expected = (tf.solve(given, y, group=group) for given in (scipy.sparse.csc_array(X), X))
    assert list(fit.method) == ["iterative"] * 2
    assert list(fit.rank) == [21, 21]
    assert_allclose(fit.coef, expected.coef, rtol=1e-6)
    assert_allclose(fit.r2, expected.r2)


@pytest.mark.parametrize("shape", [(60_000, 20_000), (3000, 200_000)])
def test_large_designs_reach_the_gradient(rng, shape):
    X, y = scattered(rng, *shape)
    tf.set_num_threads(3)
    fit = tf.solve(X, y, 1 / len(y))
    gradient = X.T @ (y - fit.predict(X)) - fit.coef
    assert fit.method == "iterative"
    assert np.linalg.norm(gradient) <= 1e-10 * np.linalg.norm(X.T @ (y - y.mean()))
    with pytest.raises(ValueError, match="found by iteration"):
        _ = fit.edf


def test_wide_repeated_rows_are_not_made_dense(rng, monkeypatch):
    monkeypatch.setattr(wide, "_FEW_VALUES", 0)
    X, y = scattered(rng, 40, 300)
    X = X[np.arange(40) % 35]
    fit = tf.solve(X, y)
    assert (fit.method, fit.rank, fit.degenerate) == ("iterative", -1, True)
    assert_allclose(fit.coef, least_squares(X.toarray(), y)[0], atol=1e-8)


@pytest.mark.parametrize("n_rows", [40, 400])
def test_a_ridge_that_is_faint_for_a_timestamp_alone(n_rows, rng, no_room_for_a_gram):
    X, y = scattered(rng, n_rows, 100)
    X = np.column_stack([X.toarray(), 1.7e9 + 3e7 * rng.random(n_rows)])
    fit, expected = (tf.solve(Z, y, 1 / n_rows) for Z in (scipy.sparse.csr_array(X), X))
    assert fit.method == "iterative"
    assert_allclose(fit.coef, expected.coef, rtol=1e-5, atol=1e-14)


def test_a_weak_direction_gives_way_to_a_factor(rng, monkeypatch):
    for name in ("_SMALL_ORDER", "_RANK_REVEALING_ORDER", "_WORTH_TRYING"):
        monkeypatch.setattr(iterative, name, 0)
    monkeypatch.setattr(iterative, "_products_per_factor", lambda design: 1e4)
    X, y = scattered(rng, 400, 60)
    assert tf.solve(X, y).method == "iterative"
    X = X.toarray()
    X[:, 0] = X[:, 1] + 1e-7 * X[:, 0]
    assert_allclose(tf.solve(scipy.sparse.csr_array(X), y).coef, least_squares(X, y)[0], rtol=1e-6)


def test_a_quantile_fit_converges_by_iteration(rng, no_room_for_a_gram, monkeypatch):
    X, y = scattered(rng, 300, 20)
    expected = tf.glm(X, y, "quantile", 1e-3)
    monkeypatch.setattr("tamfast.solvers.reweighting.ladder_step._FEW_COLUMNS", 0)
    fit = tf.glm(X, y, "quantile", 1e-3)
    assert fit.method == "iterative" and fit.converged
    assert_allclose(fit.coef, expected.coef, atol=1e-4)


def test_fails_clearly(rng, no_room_for_a_gram, monkeypatch):
    X, y = scattered(rng, 400, 60)
    monkeypatch.setattr(iterative, "_MOST_PRODUCTS", 3)
    with pytest.raises(np.linalg.LinAlgError, match="larger penalty"):
        tf.solve(X, y)
    X.data[0] = np.inf
    with pytest.raises(ValueError, match=r"infinite value .* row 0"):
        tf.solve(X, y)
