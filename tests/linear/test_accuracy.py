import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracles import (
    NIST_CEILINGS,
    correct_digits,
    exact_least_squares,
    factorial,
    least_squares,
    nist,
    regression,
)

import tamfast as tf

both_routes = pytest.mark.parametrize(
    "solve",
    [tf.solve, lambda X, y, penalty=0.0, **options: tf.gram(X, y).solve(penalty, **options)],
    ids=["rows", "gram"],
)


def theta_of(fit, has_intercept=True):
    return np.append(fit.intercept, fit.coef) if has_intercept else fit.coef


@pytest.mark.parametrize("name", NIST_CEILINGS)
@pytest.mark.parametrize("copies", [1, 4096])
def test_nist(simd_level, name, copies):
    X, y, record = nist(name)
    fit = tf.solve(np.tile(X, (copies, 1)), np.tile(y, copies), fit_intercept=record["intercept"])
    digits = correct_digits(theta_of(fit, record["intercept"]), record["certified_coef"])
    # With many rows a well-conditioned fit is not refined, and its intercept may cancel digits.
    assert digits >= min(12 if copies == 1 else 10, NIST_CEILINGS[name] - 1)
    assert correct_digits(fit.r2, record["certified_r2"]) >= 8


@pytest.mark.parametrize("name", NIST_CEILINGS)
def test_nist_five_rows_at_a_time(name):
    X, y, record = nist(name)
    total = sum(tf.gram(X[i : i + 5], y[i : i + 5]) for i in range(0, len(X), 5))
    fit = total.solve(fit_intercept=record["intercept"])
    assert correct_digits(theta_of(fit, record["intercept"]), record["certified_coef"]) >= 5


@both_routes
def test_timestamps(solve):
    i = np.arange(50)
    fit = solve(1.7e12 + 60000 * i, 3 + i / 2)
    assert fit.rank == 2
    assert_allclose(fit.coef, 0.5 / 60000, rtol=1e-14)


@both_routes
@pytest.mark.parametrize("unit", [1e-5, 1e-8, 1e-170, 1e170])
def test_column_units(solve, unit):
    s1, s2, s3 = factorial()
    fit = solve(np.column_stack([s1, unit * s2]), 2 * s1 + 3 * s2 + s3)
    assert_allclose(fit.coef, [2, 3 / unit], rtol=1e-14)


@both_routes
def test_mean_far_above_spread(solve):
    s1, s2, s3 = factorial(64)
    fit = solve(np.column_stack([s1 + 1e8, s2, s3]), 2 * s1 - s2 + s3 / 2, 1.0)
    assert_allclose(fit.coef, [1, -0.5, 0.25], rtol=1e-14)


@both_routes
@pytest.mark.parametrize("order", "CF")
def test_float32_is_summed_in_float64(rng, solve, order):
    X = rng.integers(2000, 3000, (500_000, 2)).astype(np.float32, order=order)
    fit = solve(X, 2 * X[:, 0] - X[:, 1] + 7)
    assert abs(fit.intercept - 7) < 1e-9
    assert fit.rss < 1e-12


@both_routes
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("seed", range(30))
def test_all_dummies_kept(solve, fit_intercept, seed):
    rng = np.random.default_rng(seed)
    level = rng.integers(0, 4, 2000)
    X, y = np.column_stack([np.eye(4)[level], np.ones(2000)]), level + rng.normal(size=2000)
    fit = solve(X, y, fit_intercept=fit_intercept)
    assert (fit.rank, fit.method) == (4, "minimum-norm")
    assert_allclose(fit.predict(X), (np.bincount(level, y) / np.bincount(level))[level], atol=1e-12)
    assert_allclose(fit.coef, least_squares(X, y, fit_intercept=fit_intercept)[0], atol=1e-12)


def test_exact_collinearity_costs_no_qr(rng, monkeypatch):
    monkeypatch.delattr("tamfast.data.passes.triangular_factor")
    X = np.column_stack([np.eye(6)[rng.integers(0, 6, 300_000)], rng.normal(size=300_000)])
    y, weights = rng.normal(size=len(X)), rng.uniform(size=len(X))
    expected = least_squares(X, y, weights=weights)[0]
    assert_allclose(tf.solve(X, y, sample_weight=weights).coef, expected, atol=1e-13)
    assert_allclose(tf.gram(X, y, weights).solve().coef, expected, atol=1e-13)


@pytest.mark.parametrize("closeness", [1e-4, 1e-7, 1e-10])
def test_near_collinearity_costs_no_qr(rng, monkeypatch, closeness):
    monkeypatch.delattr("tamfast.data.passes.triangular_factor")
    X, y = regression(rng, 200, 6)
    X[:, 4] = X[:, 1] + closeness * X[:, 4]
    expected, tiled = exact_least_squares(X, y)[0], (np.tile(X, (100, 1)), np.tile(y, 100))
    assert_allclose(tf.solve(*tiled).coef, expected, rtol=1e-10)
    assert_allclose(tf.gram(*tiled).solve().coef, expected, rtol=1e-13 / closeness)


@both_routes
def test_sparse_columns_far_from_zero(rng, solve):
    X, y = regression(rng, 3000, 3)
    X[:, 0], X[:, 2] = 1.7e12 + X[:, 0], 12345.678
    fit = solve(scipy.sparse.csr_array(X), y)
    assert fit.rank == 3
    assert_allclose(fit.coef, exact_least_squares(X, y)[0], atol=1e-12)


@both_routes
@pytest.mark.parametrize("penalty", [1e-8, 1e-14, 1e-20, 1e-24, 1e-30])
def test_a_faint_ridge_shares_between_copies(rng, solve, penalty):
    X, y = regression(rng, 40, 2, noise=100)
    X = np.column_stack([X, 4 * X[:, 0]])
    assert_allclose(solve(X, y, penalty).coef, exact_least_squares(X, y, penalty)[0], rtol=1e-9)


@both_routes
def test_fewer_rows_than_columns(solve):
    assert_allclose(solve([[1, 0, 2], [0, 1, 2]], [1, 3]).coef, [-1, 1, 0], atol=1e-15)


@both_routes
def test_minimum_norm_is_in_the_users_units(rng, solve):
    a, b, c = rng.normal(size=(3, 50))
    fit = solve(np.column_stack([a, 1e4 * a, 1e-9 * b, 1e9 * c]), a + b + c)
    assert_allclose(fit.coef, [1 / (1 + 1e8), 1e4 / (1 + 1e8), 1e9, 1e-9], rtol=1e-7)


@both_routes
@pytest.mark.parametrize("offset", [1e3, 1e8, 1e12])
def test_a_shifted_copy_of_a_column_is_a_copy(rng, solve, offset):
    x, noise = rng.normal(size=(2, 200))
    fit = solve(np.column_stack([x, x + offset]), 2 * x + noise)
    assert fit.rank == 2
    assert_allclose(fit.coef, np.polyfit(x, 2 * x + noise, 1)[0] / 2, rtol=1e-14 * offset)


@both_routes
def test_a_column_that_differs_only_by_rounding_is_constant(rng, solve):
    x, y = rng.normal(size=(2, 40))
    fit = solve(np.column_stack([x, np.where(y > 0, 0.1 + 0.2, 0.3)]), y)
    assert_allclose(fit.coef, [np.polyfit(x, y, 1)[0], 0], atol=1e-12)


def test_a_duplicate_among_ill_conditioned_columns(rng):
    x = rng.uniform(3, 9, 80)
    X, y = np.vander(x, 10)[:, :-1], np.sin(x) + rng.normal(size=80) / 100
    expected = exact_least_squares(X, y)[0]
    expected[3] /= 2
    fit = tf.solve(np.column_stack([X, X[:, 3]]), y)
    assert_allclose(fit.coef, np.append(expected, expected[3]), rtol=1e-6)


@pytest.mark.parametrize(
    ("closeness", "method"), [(1, "cholesky"), (1e-4, "refined-cholesky"), (1e-9, "qr")]
)
def test_the_ladder_is_climbed_only_as_far_as_needed(rng, closeness, method):
    X, y = regression(rng, 200, 3)
    X[:, 2] = X[:, 1] + closeness * X[:, 2]
    fit = tf.solve(np.tile(X, (512, 1)), np.tile(y, 512))
    assert fit.method == method
    assert_allclose(fit.coef, exact_least_squares(X, y)[0], rtol=1e-12)


@both_routes
@pytest.mark.parametrize("n_rows", [50, 60_000])
def test_rss_of_a_nearly_exact_fit(rng, solve, n_rows):
    X, y = regression(rng, n_rows, 3, noise=1e-8)
    coef, intercept = least_squares(X, y)
    assert_allclose(solve(X, y).rss, ((y - X @ coef - intercept) ** 2).sum(), rtol=1e-6)


@pytest.mark.parametrize(
    ("closeness", "method"), [(1, "cholesky"), (1e-3, "refined-cholesky"), (0, "minimum-norm")]
)
def test_many_columns_are_factored_in_tiles_and_still_judged(rng, closeness, method):
    tf.set_num_threads(3)
    X, y = regression(rng, 3000, 950)
    X[:, 500] = X[:, 3] + closeness * X[:, 500]
    fit = tf.solve(X, y)
    assert fit.method == method
    residuals = y - fit.predict(X)
    assert_allclose(X.T @ residuals / len(X), 0, atol=1e-11)
    assert closeness or np.isclose(fit.coef[3], fit.coef[500], rtol=1e-10)


@pytest.mark.parametrize("penalty", [0.0, 1e-3])
def test_wide_with_wild_units_and_repeated_rows(rng, penalty):
    X, y = regression(rng, 12, 140)
    X[:, :2] *= 1e6
    X[5] = X[4]
    fit = tf.solve(X, y, penalty)
    assert fit.method == ("dual-qr" if penalty else "minimum-norm")
    assert_allclose(fit.coef, least_squares(X, y, penalty)[0], atol=1e-9)
