import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from sklearn.linear_model import ElasticNet, SGDRegressor

import tamfast as tf
from tamfast._kernels.visits import shuffle
from tamfast.linear.sgd import Schedule

LOSSES = {
    "squared": lambda r, e: r**2 / 2,
    "huber": lambda r, e: np.where(abs(r) < e, r**2 / 2, e * (abs(r) - e / 2)),
    "epsilon_insensitive": lambda r, e: np.maximum(abs(r) - e, 0),
    "squared_epsilon_insensitive": lambda r, e: np.maximum(abs(r) - e, 0) ** 2,
}


def problem(rng, n_rows=3000, n_columns=9, density=1.0):
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 1:] += 0.5 * X[:, :-1]
    X *= rng.random(X.shape) < density
    coef = rng.normal(size=n_columns) * (np.arange(n_columns) % 2 == 0)
    return X, 3 + X @ coef + rng.normal(size=n_rows)


def objective(X, y, coef, intercept, alpha=0.0, l1_ratio=0.0, weights=None):
    penalty = l1_ratio * abs(coef).sum() + (1 - l1_ratio) * coef @ coef / 2
    return np.average((y - X @ coef - intercept) ** 2, weights=weights) / 2 + alpha * penalty


def excess(fit, X, y, weights=None):
    """Over the least squares optimum, as a share of it."""
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)
    Z = np.c_[(X - X.mean(0)) / X.std(0), np.ones(len(y))] * root[:, None]
    best = np.sum((Z @ np.linalg.lstsq(Z, y * root, rcond=None)[0] - y * root) ** 2)
    return np.sum(((y - fit.predict(X)) * root) ** 2) / best - 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("batch_size", [1, 20])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(1e-9, 0.5), (0.3, 0.01), (0.1, 1), (0.1, 0.5)])
def test_reaches_the_optimum_in_raw_units(form, batch_size, fit_intercept, alpha, l1_ratio, rng):
    X, y = problem(rng, density=0.4)
    X[:, 2] += 200
    X *= [0.1, 1, 3, 1, 500, 1, 1, 20, 1]
    options = {"l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    best = ElasticNet(alpha, tol=1e-7, max_iter=10**5, precompute=True, **options).fit(X, y)
    fit = tf.sgd(form(X), y, alpha, batch_size=batch_size, epochs=10, **options)
    lowest = objective(X, y, best.coef_, best.intercept_, alpha, l1_ratio)
    assert objective(X, y, fit.coef, fit.intercept, alpha, l1_ratio) < lowest * 1.003
    assert fit_intercept or fit.intercept == 0


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_l1_gives_exact_zeros(form, rng):
    X = rng.normal(size=(3000, 12)) * (rng.random((3000, 12)) < 0.5)
    fit = tf.sgd(form(X), X[:, 0] - X[:, 5] + rng.normal(size=3000), 0.1, l1_ratio=1)
    assert_array_equal(np.flatnonzero(fit.coef), [0, 5])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("unit", [1e-3, 1e3])
@pytest.mark.parametrize("batch_size", [1, 8])
def test_each_loss_reaches_its_optimum_despite_outliers(loss, unit, batch_size, rng):
    X, y = problem(rng, n_columns=3)
    y[::50] += 300

    def mean_loss(theta):
        return LOSSES[loss](y - X @ theta[:-1] - theta[-1], 0.1).mean()

    fit = tf.sgd(X, y * unit, loss=loss, epsilon=0.1 * unit, batch_size=batch_size)
    best = minimize(mean_loss, np.zeros(4))
    assert mean_loss(np.append(fit.coef, fit.intercept) / unit) < best.fun * 1.001


# Near the kink of the epsilon-insensitive loss every step overshoots, and ours is capped.
@pytest.mark.parametrize("loss", ["squared", "huber", "squared_epsilon_insensitive"])
@pytest.mark.parametrize("average", [False, 1, 70])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_textbook_steps_follow_scikit_learn(loss, average, l1_ratio, rng, simd_level):
    X, y = problem(rng, 50, 21)
    shared = {"alpha": 0.05, "l1_ratio": l1_ratio, "shuffle": False}
    peer = SGDRegressor(
        "squared_error" if loss == "squared" else loss,
        penalty="elasticnet", eta0=0.005, max_iter=3, tol=None,
        average=average * (l1_ratio == 0) or False, **shared,
    ).fit(X, y)  # fmt: skip
    schedule = Schedule(0.005, 0.25, 1, standardize=False)
    fit = tf.sgd(X, y, loss=loss, epochs=3, schedule=schedule, average=peer.average, **shared)
    assert_allclose(fit.coef, peer.coef_, atol=1e-10)
    assert_allclose(fit.intercept, peer.intercept_[0], atol=1e-10)


def test_unscaled_features(rng):
    X = rng.uniform(0, 1000, (200, 2))
    y = X @ [0.5, -0.2] + rng.normal(size=200)
    assert excess(tf.sgd(X, y), X, y) < 0.01


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_timestamps_and_constant_columns(form):
    i = np.arange(500.0)
    fit = tf.sgd(form(np.c_[1.7e12 + 60000 * i, np.full(500, 0.1), 0 * i]), 3 + i / 2)
    assert_allclose(fit.coef, [0.5 / 60000, 0, 0], rtol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_large_intercept(form):
    signs = 1.0 - 2 * (np.arange(64)[:, None] >> np.arange(3) & 1)
    fit = tf.sgd(form(signs), 100 + signs @ [2, -1, 0.5])
    assert_allclose([*fit.coef, fit.intercept], [2, -1, 0.5, 100], atol=1e-3)


def test_own_column_of_ones_stands_in_for_the_intercept(rng):
    X, y = problem(rng)
    fit = tf.sgd(np.c_[X + 50, np.ones(len(y))], y, fit_intercept=False)
    assert objective(X + 50, y, fit.coef[:-1], fit.coef[-1]) < 1.002 * tf.solve(X, y).rss / 6000


def test_rows_sorted_by_the_target(rng):
    X, y = problem(rng, 20_003, 4)
    order = np.argsort(y)
    assert excess(tf.sgd(X[order], y[order]), X, y) < 0.002


@pytest.mark.parametrize("batch_size", [1, 7, 300])
def test_every_layout_and_type_gives_the_same_fit(batch_size, rng, simd_level):
    X = rng.integers(0, 100, (700, 19)).astype(float)
    y = X @ rng.normal(size=19) + rng.normal(size=700)
    X.setflags(write=False)
    expected = tf.sgd(X, y, 0.1, batch_size=batch_size).coef
    for other in [
        np.asfortranarray(X), X.astype("f4"), X.astype("u1"), np.repeat(X, 2, 1)[:, ::2],
        X[::-1, ::-1].copy()[::-1, ::-1], X[::-1].copy()[::-1], pd.DataFrame(X),
    ]:  # fmt: skip
        assert_array_equal(tf.sgd(other, y, 0.1, batch_size=batch_size).coef, expected)


@pytest.mark.parametrize("batch_size", [1, 100])
def test_rows_read_in_runs_give_the_same_fit(batch_size, rng):
    X, y = problem(rng, 20_003, 4)
    options = {"batch_size": batch_size, "sample_weight": rng.random(len(y)) > 0.02}
    expected = tf.sgd(X, y, **options).coef
    assert_array_equal(tf.sgd(np.asfortranarray(X), y, **options).coef, expected)


@pytest.mark.parametrize("batch_size", [1, 7, 300])
def test_sparse_rows_take_the_dense_steps(batch_size, rng):
    X, y = problem(rng, 700, density=0.3)
    options = {"schedule": Schedule(0.05, standardize=False), "batch_size": batch_size}
    dense, lazy = tf.sgd(X, y, **options), tf.sgd(sparse.coo_array(X), y, **options)
    assert_allclose(lazy.coef, dense.coef, atol=1e-10)
    assert_allclose(lazy.history, dense.history)


def test_weights(rng):
    X, y = problem(rng)
    y += X[:, 0] ** 2
    weights = np.where(X[:, 0] > 0.5, 10.0, 1.0)
    fit = tf.sgd(X, y, sample_weight=weights)
    assert excess(fit, X, y, weights) < 0.003
    assert_allclose(tf.sgd(X, y, sample_weight=weights * 1e6).coef, fit.coef, atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_heavy_rows_keep_their_say(form, rng):
    Z = rng.normal(size=(5000, 4))
    X, y = np.exp(1.5 * Z), Z.sum(axis=1)
    assert excess(tf.sgd(form(X), y), X, y) < 0.005
    weights, y = np.exp(3 * Z[:, 0]), y + Z[:, 0] ** 2
    fit, best = (
        tf.sgd(form(Z), y, 0.5, sample_weight=weights),
        tf.solve(Z, y, 0.5, sample_weight=weights),
    )
    assert_allclose(fit.coef, best.coef, atol=0.02)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_of_zero_weight_affect_nothing(form, rng):
    X, y = problem(rng, 300)
    kept = rng.random(300) < 0.5
    X[~kept], y[~kept] = np.nan, np.inf
    fit = tf.sgd(form(X), y, sample_weight=kept)
    assert_allclose(fit.coef, tf.sgd(form(X[kept]), y[kept]).coef, atol=1e-10)


@given(
    st.integers(0, 1000), st.floats(-3, 12), st.sampled_from([1, 3, 40]), st.booleans(),
    st.sampled_from(list(LOSSES)), st.booleans(),
)  # fmt: skip
def test_no_step_moves_away_from_an_exact_fit(seed, log_step, batch_size, is_sparse, loss, level):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 5)) * 10 ** rng.uniform(-3, 3, 5)
    coef = rng.normal(size=5)
    fit = tf.sgd(
        sparse.csr_array(X) if is_sparse else X, X @ coef, loss=loss, batch_size=batch_size,
        schedule=Schedule(10**log_step, 0, standardize=False), fit_intercept=level, average=False,
    )  # fmt: skip
    assert np.sum((fit.coef - coef) ** 2) + fit.intercept**2 <= coef @ coef * (1 + 1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_shrinkage_never_flips_a_sign(form):
    schedule = Schedule(10.0, 0, standardize=False)
    fit = tf.sgd(
        form(np.zeros((1, 2))), [0], 100.0, schedule=schedule, epochs=1, start=([1, -1], 0)
    )
    assert 0 <= fit.coef[0] == -fit.coef[1] < 0.1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_resuming_equals_running_on_and_leaves_the_start_alone(form, rng):
    X, y = problem(rng, 500, density=0.4)
    X[:, 1] += 10
    options = {"alpha": 0.05, "l1_ratio": 0.5}
    first = tf.sgd(form(X), y, epochs=2, **options)
    before = pickle.dumps(first)
    resumed = tf.sgd(form(X), y, epochs=3, start=first, **options)
    assert_allclose(resumed.coef, tf.sgd(form(X), y, **options).coef, atol=1e-10)
    assert resumed.n_rows_seen == 2500
    assert pickle.dumps(first) == before


@pytest.mark.parametrize("size", [1, 250])
def test_a_stream_of_chunks(size, rng):
    X, y = problem(rng, 1500, 3)
    X = X * [1e-3, 1, 1e4] + 1e3
    fit = None
    for first in range(0, 1500, size):
        fit = tf.sgd(X[first : first + size], y[first : first + size], epochs=1, start=fit)
    assert excess(fit, X, y) < 0.02


def test_frames_are_read_by_name(rng):
    X, y = problem(rng, 100, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fit, reordered = tf.sgd(frame, y), frame[["c", "a", "b"]]
    assert_allclose(fit.predict(reordered), X @ fit.coef + fit.intercept)
    assert_array_equal(tf.sgd(reordered, y, start=fit).coef, tf.sgd(frame, y, start=fit).coef)


def test_the_seed_decides_the_result(rng):
    X, y = problem(rng, 100)
    assert_array_equal(tf.sgd(X, y, seed=1).coef, tf.sgd(X, y, seed=1).coef)
    assert not np.array_equal(tf.sgd(X, y, seed=1).coef, tf.sgd(X, y, seed=2).coef)


@pytest.mark.parametrize("n_rows", [1, 2, 33, 16384, 20_001])
def test_a_shuffle_meets_each_row_once(n_rows):
    order = np.empty(n_rows, np.intp)
    shuffle(order, 3, 0)
    assert_array_equal(np.sort(order), np.arange(n_rows))


def test_stopping(rng):
    X, y = problem(rng, 300)
    stopped = tf.sgd(X, y, epochs=500, tol=1e-3)
    assert stopped.converged and 5 < stopped.n_iter == len(stopped.history) < 100
    slowed = tf.sgd(X, y, epochs=500, tol=1e-3, schedule=Schedule(0.01, 0, slowdown=5))
    assert slowed.converged and slowed.state.slowed == 5**6
    with pytest.warns(tf.ConvergenceWarning, match="raise epochs"):
        assert not tf.sgd(X, y, epochs=2, tol=1e-3).converged


def test_constant_target(rng):
    fit = tf.sgd(problem(rng, 50)[0], np.full(50, 4.0), 0.1, l1_ratio=0.5)
    assert not fit.coef.any() and fit.intercept == pytest.approx(4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": [[1.0], [np.nan]]}, "NaN.* row 1"),
        ({"X": [[1e200], [0]]}, "overflow"),
        ({"X": [[1e-200], [0]]}, "column 0 underflow"),
        ({"seed": None}, "seed"),
        ({"y": [1, np.inf]}, "y has an infinite"),
        ({"y": [[1, 2], [3, 4]]}, "one target"),
        ({"sample_weight": [1, -1]}, "sample_weight is -1"),
        ({"sample_weight": [0, 0]}, "every sample_weight"),
        ({"alpha": -1}, "alpha"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"loss": "hinge"}, "loss must be"),
        ({"epochs": 0}, "epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"start": ([1, 2], 0)}, "columns"),
        ({"start": ([np.nan], 0)}, "finite"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tf.sgd(**{"X": [[1.0], [2.0]], "y": [1, 2]} | options)
