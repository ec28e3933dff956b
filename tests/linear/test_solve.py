import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import factorial, least_squares, penalty_matrix, regression

import tamfast as tf


def assert_fit(fit, expected, tolerance=1e-10):
    assert_allclose(fit.coef, expected[0], rtol=tolerance, atol=tolerance)
    assert_allclose(fit.intercept, expected[1], rtol=tolerance, atol=10 * tolerance)


def random_penalty(kind, rng, d):
    root = np.diff(np.eye(d), axis=0)
    return {
        "none": 0.0,
        "number": 0.3,
        "vector": rng.uniform(size=d) * (np.arange(d) % 3 > 0),
        "positive vector": rng.uniform(0.1, 1, size=d),
        "matrix": root.T @ root,
    }[kind]


PENALTIES = ["none", "number", "vector", "positive vector", "matrix"]


def test_three_points():
    fit = tf.solve([1, 2, 3], [2, 3, 5])
    assert_fit(fit, ([1.5], 1 / 3), 1e-15)
    assert (fit.rank, fit.edf, fit.condition) == (2, 2, 1)
    assert_allclose([fit.rss, fit.r2], [1 / 6, 27 / 28])
    assert_allclose(fit.predict([[4]]), [19 / 3])


@given(
    n_rows=st.integers(1, 700),
    d=st.integers(1, 45),
    kind=st.sampled_from(PENALTIES),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
    targets=st.sampled_from([(), (1,), (5,)]),
    through_gram=st.booleans(),
)
def test_matches_svd(n_rows, d, kind, weighted, fit_intercept, targets, through_gram):
    rng = np.random.default_rng([n_rows, d])
    X, y = regression(rng, n_rows, d)[0], rng.normal(size=(n_rows, *targets))
    weights = rng.uniform(0.1, 3, n_rows) if weighted else np.ones(n_rows)
    penalty, given_weights = random_penalty(kind, rng, d), weights if weighted else None
    if through_gram:
        fit = tf.gram(X, y, given_weights).solve(penalty, fit_intercept=fit_intercept)
    else:
        fit = tf.solve(X, y, penalty, sample_weight=given_weights, fit_intercept=fit_intercept)
    coef, intercept = least_squares(X, y, penalty, weights, fit_intercept)
    assert_fit(fit, (coef, intercept), 1e-8)
    assert_allclose(fit.predict(X), X @ coef.T + intercept, atol=1e-8)
    assert_allclose(fit.rss, weights @ (y - X @ coef.T - intercept) ** 2, atol=1e-9)


@pytest.mark.parametrize("kind", PENALTIES)
@pytest.mark.parametrize("shape", [(60, 6), (12, 30), (20, 200)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_edf_is_the_trace_of_the_hat_matrix(rng, kind, shape, fit_intercept):
    X, y = regression(rng, *shape)
    penalty, weights = random_penalty(kind, rng, shape[1]), rng.uniform(0.5, 2, len(X))
    fit = tf.solve(X, y, penalty, sample_weight=weights, fit_intercept=fit_intercept)
    coef, intercept = least_squares(X, np.eye(len(X)), penalty, weights, fit_intercept)
    assert_allclose(fit.edf, np.trace(X @ coef.T + intercept), rtol=1e-8)
    expected = least_squares(X, y, penalty, weights, fit_intercept)
    assert_fit(fit, expected, 1e-9)
    centre = np.average(y, weights=weights) * fit_intercept
    rss = weights @ (y - X @ expected[0] - expected[1]) ** 2
    assert_allclose(fit.r2, 1 - rss / (weights @ (y - centre) ** 2), rtol=1e-9)


def test_condition_is_that_of_the_standardised_design(rng):
    X, y = regression(rng, 50, 4)
    X[:, 1] += 30 * X[:, 0]
    assert_allclose(tf.solve(X, y).condition, np.linalg.cond((X - X.mean(0)) / X.std(0)))


@pytest.mark.parametrize("n_rows", [100, 100_000])
def test_residuals_are_orthogonal_to_the_columns(rng, n_rows):
    X, y = regression(rng, n_rows, 7)
    residuals = y - tf.solve(X, y).predict(X)
    assert_allclose(np.append(X.T @ residuals, residuals.sum()) / n_rows, 0, atol=1e-13)


def test_standardising_leaves_fitted_values(rng):
    X, y = regression(rng, 80, 5)
    X *= [1e-6, 1, 1e3, 1e8, 2]
    Z = (X - X.mean(0)) / X.std(0)
    assert_allclose(tf.solve(X, y).predict(X), tf.solve(Z, y).predict(Z), rtol=1e-12)


@pytest.mark.parametrize("kind", PENALTIES)
def test_integer_weights_repeat_rows_and_scaling_them_changes_nothing(rng, kind):
    X, y = regression(rng, 40, 4)
    counts, penalty = rng.integers(0, 4, 40), random_penalty(kind, rng, 4)
    repeated = tf.solve(X.repeat(counts, 0), y.repeat(counts), penalty)
    for weights in (counts, counts * 1e-9):
        fit = tf.solve(X, y, penalty, sample_weight=weights)
        assert_fit(fit, (repeated.coef, repeated.intercept), 1e-12)


@pytest.mark.parametrize("shape", [(30, 1), (30, 200), (50_000, 3)])
def test_rows_of_zero_weight_are_ignored_whatever_they_hold(rng, shape):
    X, y = regression(rng, *shape)
    used = np.arange(len(X)) % 3 == 1
    alone = tf.solve(X[used], y[used])
    X[~used], y[~used] = np.nan, np.inf
    fit = tf.solve(X, y, sample_weight=used)
    assert_fit(fit, (alone.coef, alone.intercept), 1e-11)
    assert_allclose(fit.rss, alone.rss, atol=1e-20)


def test_ridge_is_linear_in_y():
    s1, s2, s3 = columns = factorial()
    for scale in (1, 100):
        fit = tf.solve(columns.T, scale * (2 * s1 - s2 + s3 / 2), penalty=16 / 16)
        assert_allclose(fit.coef, scale * np.array([1, -0.5, 0.25]), rtol=1e-15)


@pytest.mark.parametrize("shape", [(20, 3), (30_000, 3), (5, 300)])
def test_constant_target(rng, shape):
    fit = tf.solve(rng.normal(size=shape), np.full(shape[0], 0.1))
    assert_array_equal(fit.coef, 0)
    assert (fit.intercept, fit.rss, fit.r2) == (0.1, 0, 1)


def test_no_columns_gives_the_mean():
    assert tf.solve(np.empty((3, 0)), [1, 2, 6]).intercept == 3


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("shape", [(40, 3), (30_000, 11), (30, 300)])
def test_sparse_equals_dense(rng, simd_level, form, index_type, shape):
    X = rng.integers(1, 9, shape) * (rng.random(shape) < 0.5)
    y, weights = 20 + rng.normal(size=len(X)), rng.integers(1, 6, len(X))
    sparse = scipy.sparse.csr_array(X)
    sparse.indices, sparse.indptr = (
        sparse.indices.astype(index_type),
        sparse.indptr.astype(index_type),
    )
    fit = tf.solve(sparse.asformat(form), y, 2 / weights.sum(), sample_weight=weights)
    assert_fit(fit, least_squares(X, y, 2 / weights.sum(), weights))
    assert_allclose(fit.predict(sparse), fit.predict(X))


def test_unsorted_sparse_duplicates_add_and_stay_as_they_were():
    X = scipy.sparse.csr_array(([1.0, 2, 3, 4, 5, 1], [1, 0, 1, 0, 1, 0], [0, 3, 4, 5, 6]))
    y = [1, 2, 4, 3]
    assert_fit(tf.solve(X, y), least_squares(X.toarray(), y))
    assert X.indices.tolist() == [1, 0, 1, 0, 1, 0]


class TestBatches:
    @pytest.mark.parametrize("shape", [(4, 30, 3), (600, 70, 5), (3, 40_000, 4), (3, 10, 150)])
    def test_stack_equals_separate_fits(self, rng, shape):
        X = rng.normal(size=shape[::-1]).T
        y, weights = rng.normal(size=shape[:2]), rng.uniform(size=shape[:2])
        penalties = rng.uniform(size=(len(X), 1, 1))
        fit = tf.solve(X, y, penalties, sample_weight=weights)
        for g in (0, len(X) // 2, -1):
            coef, intercept = least_squares(X[g], y[g], penalties[g, 0, 0], weights[g])
            assert_allclose(fit.coef[g], coef, atol=1e-12)
            assert_allclose(fit.predict(X)[g], X[g] @ coef + intercept, atol=1e-12)

    def test_a_matrix_penalty_for_each_problem(self, rng):
        X, y, roots = (
            rng.normal(size=(3, 20, 4)),
            rng.normal(size=(3, 20, 2)),
            rng.normal(size=(3, 2, 4)),
        )
        penalties = roots.swapaxes(1, 2) @ roots
        fit = tf.solve(X, y, penalties)
        assert fit.coef.shape == (3, 2, 4)
        for g in range(3):
            assert_allclose(
                fit.coef[g], least_squares(X[g], y[g], penalty_matrix(penalties[g], 4))[0]
            )

    @pytest.mark.parametrize("n_rows", [300, 200_000])
    @pytest.mark.parametrize("in_order", [True, False])
    def test_groups_equal_separate_fits(self, rng, n_rows, in_order):
        X, y = regression(rng, n_rows, 3)
        labels = rng.choice(["b", "a", "c"], n_rows, p=[0.8, 0.1, 0.1])
        labels = np.sort(labels) if in_order else labels
        fit = tf.solve(X, y, 0.1, group=labels)
        predicted = fit.predict(X, group=labels.tolist())
        assert fit.groups == ["a", "b", "c"]
        for g, label in enumerate(fit.groups):
            own = labels == label
            coef, intercept = least_squares(X[own], y[own], 0.1)
            assert_allclose(fit.coef[g], coef)
            assert_allclose(predicted[own], X[own] @ coef + intercept, atol=1e-11)

    def test_bad_groups_are_flagged_and_spoil_no_other(self, rng):
        X, y = regression(rng, 41, 1)
        labels = np.repeat([0, 1, 2, 3], [20, 1, 10, 10])
        X[labels == 2] = 0.7
        fit = tf.solve(X, y, group=labels, sample_weight=labels < 3)
        assert fit.groups == [0, 1, 2]
        assert fit.degenerate.tolist() == [False, True, True]
        assert_allclose(fit.coef[0], least_squares(X[:20], y[:20])[0])
        assert_array_equal(fit.coef[1:], 0)
        assert_allclose(fit.intercept[1:], [y[20], y[labels == 2].mean()])

    @pytest.mark.parametrize("fit_intercept", [True, False])
    @pytest.mark.parametrize("stacked", [True, False])
    def test_many_singular_problems_equal_separate_fits(self, rng, fit_intercept, stacked):
        X, y = rng.normal(size=(60, 25, 6)) * [1, 1, 1, 1e-7, 1, 1e5], rng.normal(size=(60, 25))
        X[::2, :, :3] = np.eye(3)[rng.integers(0, 3, (30, 25))]
        X[::3, :, 4] = rng.normal(size=(20, 1)) * 100
        X[1::6, :, 0] = 3 * X[1::6, :, 1] + X[1::6, :, 2]
        X[5::6, :, 0] = X[5::6, :, 1] + 1e-8 * X[5::6, :, 0]
        X[7, :, 3], X[11, :, 3] = 0, 1e-170 * X[11, :, 3]
        weights = rng.uniform(size=y.shape) * (np.arange(25) > 0)
        rows = (X, y, weights) if stacked else (X.reshape(-1, 6), y.ravel(), weights.ravel())
        group = None if stacked else np.arange(60).repeat(25)
        fit = tf.solve(*rows[:2], sample_weight=rows[2], fit_intercept=fit_intercept, group=group)
        assert fit._fits.nullities().sum() >= 8
        for g in range(60):
            alone = tf.solve(X[g], y[g], sample_weight=weights[g], fit_intercept=fit_intercept)
            assert (fit.rank[g], fit.degenerate[g]) == (alone.rank, alone.degenerate)
            sizes = np.abs(X[g]).max(axis=0)
            assert_allclose(fit.coef[g] * sizes, alone.coef * sizes, rtol=1e-9, atol=1e-11)
            assert_allclose([fit.rss[g], fit.edf[g]], [alone.rss, alone.edf], rtol=1e-9)
            assert_allclose(fit.stderr[g], alone.stderr, rtol=1e-6)

    @pytest.mark.parametrize("d", [2, 200])
    def test_a_stacked_problem_without_weight_has_rank_zero(self, rng, d):
        weights = np.array([[1.0] * 9, [0.0] * 9])
        fit = tf.solve(rng.normal(size=(2, 9, d)), rng.normal(size=(2, 9)), sample_weight=weights)
        assert fit.rank.tolist() == [min(d + 1, 9), 0]
        assert not fit.coef[1].any()


def test_a_solution_pickles_without_the_rows(rng):
    X, y = regression(rng, 10_000, 3)
    fit = tf.solve(X, y, 0.1)
    saved = pickle.dumps(fit)
    assert len(saved) < 3000
    assert pickle.loads(saved).edf == fit.edf


@pytest.mark.parametrize("d", [*range(1, 20), 33, 47, 130, 299, 300, 401])
def test_every_order_of_the_factorization(d, rng, simd_level):
    X, y = rng.normal(size=(3 * d + 5, d)), rng.normal(size=3 * d + 5)
    fit = tf.gram(X, y).solve(0.1, fit_intercept=False)
    assert fit.method == "cholesky"
    assert_allclose(fit.coef, np.linalg.solve(X.T @ X + 0.1 * len(y) * np.eye(d), X.T @ y), 1e-9)
