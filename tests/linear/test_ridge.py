import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import exact_least_squares, factorial, least_squares, regression

import tamfast as tf

PENALTIES = np.array([1.0, 1e-3, 30.0, 0.05])


def refitted_loo(X, y, penalty, weights=None, fit_intercept=True, solve=least_squares):
    weights = np.ones(len(X)) if weights is None else weights
    errors = []
    for i in range(len(X)):
        rest = np.arange(len(X)) != i
        own = penalty * weights.sum() / weights[rest].sum()
        coef, intercept = solve(X[rest], y[rest], own, weights[rest], fit_intercept)
        errors.append(y[i] - coef @ X[i] - intercept)
    return np.average(np.square(errors), axis=0, weights=weights)


@given(st.integers(4, 25), st.integers(1, 25), st.booleans(), st.booleans(), st.booleans())
def test_path_matches_refits(n_rows, n_columns, fit_intercept, weighted, sparse):
    rng = np.random.default_rng(n_rows * n_columns)
    X, y = regression(rng, n_rows, n_columns)
    y = np.column_stack([y, rng.normal(size=n_rows)])
    weights = (
        rng.uniform(0.2, 3, n_rows) * (np.arange(n_rows) != 1) if weighted else np.ones(n_rows)
    )
    held = np.where(weights[:, None] > 0, X, np.nan)
    path = tf.ridge_path(
        scipy.sparse.csc_array(held) if sparse else held,
        y,
        PENALTIES,
        sample_weight=weights if weighted else None,
        fit_intercept=fit_intercept,
    )
    centred = (X - np.average(X, 0, weights) * fit_intercept) * np.sqrt(weights)[:, None]
    spectrum = np.linalg.svd(centred, compute_uv=False) ** 2 / weights.sum()
    for i, penalty in enumerate(PENALTIES):
        coef, intercept = least_squares(X, y, penalty, weights, fit_intercept)
        edf = fit_intercept + (spectrum / (spectrum + penalty)).sum()
        mse = np.average((y - X @ coef.T - intercept) ** 2, 0, weights)
        assert_allclose(path.coef[i], coef, atol=1e-9)
        assert_allclose(path.intercept[i], intercept, atol=1e-9)
        assert_allclose(path.edf[i], edf)
        assert_allclose(path.gcv[i], mse / (1 - edf / np.count_nonzero(weights)) ** 2)
        assert_allclose(path.loo[i], refitted_loo(X, y, penalty, weights, fit_intercept))


@pytest.mark.parametrize("shape", [(14, 5), (6, 9)])
def test_units_offsets_and_a_vast_range_of_penalties_cost_no_digits(shape, rng):
    X, y = regression(rng, *shape)
    X = X * np.geomspace(1e-7, 1e7, shape[1])
    X[:, -1] += 1e12
    penalties = np.geomspace(1e-16, 1e16, 5)
    path = tf.ridge_path(X, y, penalties)
    for i, penalty in enumerate(penalties):
        coef, _ = exact_least_squares(X, y, penalty)
        sizes = X.std(axis=0)
        assert_allclose(path.coef[i] * sizes, coef * sizes, rtol=1e-7, atol=1e-9)
        loo = refitted_loo(X - X[0], y, penalty, solve=exact_least_squares)
        assert_allclose(path.loo[i], loo, rtol=1e-6)


@pytest.mark.parametrize("shape", [(40, 6), (7, 12)])
def test_zero_penalty_on_a_singular_design_gives_the_least_norm(shape, rng):
    X, y = regression(rng, *shape)
    X[:, 0], X[:, 1] = X[:, 2] + X[:, 3], 5
    X[1] = X[0]
    path = tf.ridge_path(X, y, [0, 1e-13, 1])
    for i, penalty in enumerate([0, 0, 1]):
        assert_allclose(path.coef[i], least_squares(X, y, penalty)[0], atol=1e-9)
        assert_allclose(path.loo[i], refitted_loo(X, y, penalty))


def test_rows_of_leverage_near_one_keep_their_loo(rng):
    X, y = regression(rng, 15, 4)
    X[3, 0] = 1e9
    X[:, 1] = np.arange(15) == 7
    path = tf.ridge_path(X, y, [1e-14, 1.0, 0.0])
    expected = [refitted_loo(X, y, penalty, solve=exact_least_squares) for penalty in [1e-14, 1]]
    assert_allclose(path.loo[:2], expected)
    assert np.isnan(path.loo[2])


def test_repeated_rows_beside_a_nearly_proportional_one_keep_their_loo(rng):
    X = np.outer([3, 3, -1], rng.normal(size=6) * 1e9) + rng.normal(size=(2, 6))[[0, 0, 1]]
    y, options = np.array([4.8, 5.0, -0.4]), {"fit_intercept": False}
    expected = refitted_loo(X, y, 1e-6, solve=exact_least_squares, **options)
    assert_allclose(tf.ridge_path(X, y, [1e-6], **options).loo, expected, rtol=1e-4)


def test_ridge_is_linear_in_y_and_blind_to_offsets():
    s1, s2, s3 = factorial(64)
    X, y = np.column_stack([s1 + 1e8, s2, s3]), 2 * s1 - s2 + s3 / 2
    path = tf.ridge_path(X, np.column_stack([y, 100 * y, y * 0 + 4]), [1.0])
    assert_allclose(path.coef[0], np.outer([1, 100, 0], [1, -0.5, 0.25]), atol=1e-12)
    assert path.intercept[0, 2] == 4 and path.loo[0, 2] == 0


@pytest.mark.parametrize("shape", [(30, 4), (12, 20), (12, 10)])
def test_folds_match_refits_and_weights_equal_repeated_rows(shape, rng):
    X, y = regression(rng, *shape)
    counts, fold = rng.integers(1, 4, len(X)), np.arange(len(X)) % 3

    def splits(fold):
        return [(fold != f, fold == f) for f in range(3)]

    path = tf.ridge_path(X, y, PENALTIES, sample_weight=counts, cv=splits(fold))
    for f, (train, test) in enumerate(splits(fold)):
        coef, intercept = least_squares(X[train], y[train], PENALTIES[1], counts[train])
        errors = (y - X @ coef - intercept)[test]
        assert_allclose(path.fold_mse[1, f], np.average(errors**2, weights=counts[test]))
    X, y, fold = (np.repeat(part, counts, axis=0) for part in (X, y, fold))
    repeated = tf.ridge_path(X, y, PENALTIES, cv=splits(fold), loo=False)
    assert_allclose(repeated.cv_mse, path.cv_mse)
    assert repeated.loo is None


def test_threads_and_blocks_agree_with_the_hat_matrix(rng):
    X, y = regression(rng, 9001, 30)
    tf.set_num_threads(3)
    path = tf.ridge_path(X.astype(np.float32), y, [0.0])
    basis = np.linalg.qr(np.column_stack([X.astype(np.float32), np.ones(len(X))]))[0]
    errors = (y - basis @ (basis.T @ y)) / (1 - (basis**2).sum(axis=1))
    assert_allclose(path.loo, np.mean(errors**2), rtol=1e-11)
    assert len(pickle.dumps(path)) < 3000


def test_gram_and_frame_give_the_same_path(rng):
    X, y = regression(rng, 50, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    path, summed = tf.ridge_path(X, y, PENALTIES), tf.ridge_path(tf.gram(frame, y), None, PENALTIES)
    assert_allclose(summed.gcv, path.gcv)
    assert_allclose(summed.predict(frame[list("cab")]), X @ path.coef.T + path.intercept)
    assert summed.loo is None
    with pytest.raises(ValueError, match="keeps no rows"):
        tf.ridge_path(tf.gram(X, y), None, PENALTIES, cv=3)


def test_wide_path_builds_no_matrix_of_columns(rng):
    X, y = regression(rng, 50, 20_000)
    tracemalloc.start()
    tf.ridge_path(X, y, PENALTIES, cv=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


@pytest.mark.parametrize("shape", [(20, 3), (4, 9)])
def test_bad_input_is_named(shape, rng):
    X, y = regression(rng, *shape)
    for penalties in ([], [-1], [np.nan], [[1.0]]):
        with pytest.raises(ValueError, match="penalties must"):
            tf.ridge_path(X, y, penalties)
    with pytest.raises(ValueError, match="not negative"):
        tf.ridge_path(X, y, [1], sample_weight=-np.ones(len(X)))
    with pytest.raises(ValueError, match="weight is zero"):
        tf.ridge_path(X, y, [1], sample_weight=np.zeros(len(X)))
    X[2, 1] = np.nan
    with pytest.raises(ValueError, match="column 1, row 2"):
        tf.ridge_path(X, y, [1])


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("level", "span"), [(3, 1), (1.7e9, 3e7), (1.7e9, 600)])
def test_sparse_columns_far_from_zero_score_as_dense_ones(level, span, fit_intercept, cv, rng):
    X = rng.normal(size=(200, 4)) * (rng.random((200, 4)) < 0.3)
    X[:, 1], X[:, 3] = level + span * rng.random(200), np.arange(200) == 7  # Of leverage 1.
    y, weights = X[:, 0] + (X[:, 1] - level) / span + rng.normal(size=200), rng.uniform(1, 2, 200)
    options = {"sample_weight": weights, "fit_intercept": fit_intercept, "cv": cv}
    dense, found = (
        tf.ridge_path(Z, y, [1e-12, 1], **options) for Z in (X, scipy.sparse.csr_array(X))
    )
    for name in ("coef", "loo", "fold_mse")[: 3 if cv else 2]:
        assert_allclose(getattr(found, name), getattr(dense, name), rtol=1e-6)


@pytest.mark.parametrize("shape", [(45, 70), (60, 5), (130, 101)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_few_penalties_match_refits_and_a_long_path(shape, fit_intercept, sparse, rng):
    X, y = regression(rng, *shape)
    y = np.column_stack([y, 1e90 * rng.normal(size=len(y))])
    weights = rng.uniform(0.2, 3, len(y)) * (np.arange(len(y)) != 1)
    held = np.where(weights[:, None] > 0, X, np.nan)
    held = scipy.sparse.csr_array(held) if sparse else held
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    few = tf.ridge_path(held, y, PENALTIES[:2], **options)
    many = tf.ridge_path(held, y, np.tile(PENALTIES, 25), **options)
    for name in ("coef", "intercept", "edf", "rss", "gcv", "loo"):
        assert_allclose(getattr(few, name), getattr(many, name)[:2], rtol=1e-6)
    assert_allclose(few.loo[1], refitted_loo(X, y, PENALTIES[1], weights, fit_intercept))


@pytest.mark.parametrize("shape", [(700, 601), (330, 400)])
@pytest.mark.parametrize("n_penalties", [1, 3])
def test_large_factors_in_threads_match_the_hat_matrix(shape, n_penalties, rng):
    X, y = regression(rng, *shape)
    path = tf.ridge_path(X, y, PENALTIES[:n_penalties])
    left, values, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    for penalty, loo, edf in zip(PENALTIES, path.loo, path.edf, strict=False):
        hat = left * (values**2 / (values**2 + penalty * len(y))) @ left.T + 1 / len(y)
        assert_allclose(loo, np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2))
        assert_allclose(edf, hat.trace())
