import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import NIST_CEILINGS, correct_digits, factorial, nist, penalty_matrix, regression

import tamfast as tf

PER_PROBLEM = [
    "edf",
    "residual_df",
    "residual_sd",
    "covariance",
    "stderr",
    "intercept_stderr",
    "p_values",
]


@pytest.mark.parametrize("name", NIST_CEILINGS)
def test_nist_standard_errors(name):
    X, y, record = nist(name)
    fit = tf.solve(X, y, fit_intercept=record["intercept"])
    found = np.append(fit.intercept_stderr, fit.stderr) if record["intercept"] else fit.stderr
    assert correct_digits(found, record["certified_stderr"]) >= 6.5


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("shape", [(30, 1), (700, 37), (3000, 140)])
def test_agrees_with_statsmodels(rng, shape, weighted, fit_intercept):
    X, y = regression(rng, *shape)
    w = rng.uniform(0.2, 5, len(y)) if weighted else None
    design = sm.add_constant(X, prepend=False) if fit_intercept else X
    peer, d = sm.WLS(y, design, 1.0 if w is None else w).fit(), shape[1]
    fit = tf.solve(X, y, sample_weight=w, fit_intercept=fit_intercept)
    assert_allclose([fit.noise_variance, fit.log_likelihood(X, y, w)], [peer.scale, peer.llf])
    assert_allclose(fit.covariance, peer.cov_params()[:d, :d], atol=1e-12)
    assert_allclose(fit.intercept_stderr, peer.bse[-1] * fit_intercept)
    assert_allclose(fit.t_values, peer.tvalues[:d])
    assert_allclose(fit.p_values, peer.pvalues[:d], rtol=1e-6, atol=1e-200)
    assert_allclose(fit.coef_interval(0.9), peer.conf_int(0.1)[:d])
    predicted = peer.get_prediction(design, weights=w)
    assert_allclose(fit.predict_interval(X, 0.9, w), predicted.conf_int(True, 0.1))
    assert_allclose(fit.predict_interval(X, kind="confidence"), predicted.conf_int())
    assert_allclose(fit.leverage(X, w), (np.linalg.qr(peer.model.wexog)[0] ** 2).sum(axis=1))
    for kind in ["HC0", "HC1", "HC2", "HC3"]:
        assert_allclose(fit.robust_stderr(X, y, w, kind=kind), getattr(peer, f"{kind}_se")[:d])


@pytest.mark.parametrize("n_columns", [1, 8, 23, 130, 520])
def test_leverage_at_every_simd_level(rng, simd_level, n_columns):
    X, y = regression(rng, 611, n_columns)
    hat = (np.linalg.qr(sm.add_constant(X))[0] ** 2).sum(axis=1)
    assert_allclose(tf.solve(X, y).leverage(X), hat)
    X[:, 0] = X[:, -1] * (n_columns > 1)
    fit = tf.solve(X, y)
    assert_allclose(fit.leverage(X).sum(), fit.rank)


def test_likelihood(rng):
    X, y = regression(rng, 40, 3)
    fit, peer = tf.solve(X, y), sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose([fit.log_likelihood(X, y), fit.aic(X, y)], [peer.llf, peer.aic + 2])
    assert_allclose(fit.ml_noise_variance, peer.ssr / 40)


@given(st.integers(0, 999), st.integers(1, 5), st.integers(0, 2), st.booleans())
def test_penalized_groups_match_the_dense_posterior(seed, d, penalty_ndim, sparse):
    rng = np.random.default_rng(seed)
    X, y = regression(rng, 90, d)
    X[rng.random(X.shape) < 0.3] = 0
    w, group, root = rng.uniform(0.5, 2, 90), rng.permutation(90) % 3, rng.normal(size=(d, d))
    penalty = [0.3, rng.random(d), root @ root.T][penalty_ndim]
    given_X = scipy.sparse.csr_array(X) if sparse else X
    fit = tf.solve(given_X, y, penalty, sample_weight=w, group=group)
    leverage = fit.leverage(given_X, w, group=group)
    robust = fit.robust_stderr(given_X, y, w, kind="HC0", group=group)
    scores = w * (y - fit.predict(X, group=group))
    for g in range(3):
        own = group == g
        Z = np.column_stack([X[own], np.ones(30)])
        prior = np.pad(w[own].sum() * penalty_matrix(penalty, d), (0, 1))
        inverse = np.linalg.inv(Z.T * w[own] @ Z + prior)
        hat = w[own] * np.einsum("ij,jk,ik->i", Z, inverse, Z)
        variance = fit.rss[g] / (30 - hat.sum())
        assert_allclose(leverage[own], hat)
        sds = np.sqrt(fit.ml_noise_variance[g] / w[own])
        likelihood = scipy.stats.norm.logpdf(scores[own] / w[own], scale=sds).sum()
        assert_allclose(fit.log_likelihood(given_X, y, w, group=group)[g], likelihood)
        assert_allclose(fit.covariance[g], variance * inverse[:d, :d], atol=1e-13)
        assert_allclose(fit.intercept_stderr[g] ** 2, variance * inverse[d, d])
        assert_allclose(robust[g], np.linalg.norm(inverse @ Z.T * scores[own], axis=1)[:d])


def test_a_stack_of_several_targets_equals_separate_fits(rng):
    X, y = rng.normal(size=(4, 25, 3)), rng.normal(size=(4, 25, 2))
    X[1, :, 2] = X[1, :, 0]
    fit = tf.solve(X, y)
    for p, t in np.ndindex(4, 2):
        alone = tf.solve(X[p], y[p, :, t])
        for name in PER_PROBLEM[2:]:
            assert_allclose(getattr(fit, name)[p, t], getattr(alone, name))
        assert_allclose(fit.aic(X, y)[p, t], alone.aic(X[p], y[p, :, t]))
        assert_allclose(fit.aic(X, y, np.ones(25))[p, t], fit.aic(X, y)[p, t])
        assert_allclose(fit.predict_interval(X)[p, :, t], alone.predict_interval(X[p]))
        assert_allclose(fit.robust_stderr(X, y)[p, t], alone.robust_stderr(X[p], y[p, :, t]))
    assert len(fit.summary()) == 4 * 2 * 4


def test_a_group_with_one_row_has_no_errors_and_spoils_no_other(rng):
    X, y = regression(rng, 21, 2)
    group = ["a"] * 20 + ["b"]
    fit, alone = tf.solve(X, y, group=group), tf.solve(X[:20], y[:20])
    assert_allclose(fit.stderr, [alone.stderr, [np.nan] * 2])
    robust = fit.robust_stderr(X, y, group=group)
    assert_allclose(robust, [alone.robust_stderr(X[:20], y[:20]), [np.nan] * 2])
    assert np.isnan(fit.predict_interval(X, group=group)).any(axis=1).nonzero()[0].tolist() == [20]


def test_rows_of_zero_weight_count_for_nothing(rng):
    X, y = regression(rng, 30, 1)
    w = 1.0 * (np.arange(30) < 10)
    X[15], y[16] = np.nan, np.inf
    fit, alone = tf.solve(X, y, sample_weight=w), tf.solve(X[:10], y[:10])
    assert fit.residual_df == 8
    for name in PER_PROBLEM:
        assert_allclose(getattr(fit, name), getattr(alone, name))
    assert_allclose(fit.log_likelihood(X, y, w), alone.log_likelihood(X[:10], y[:10]))
    assert_allclose(fit.leverage(X, w), np.pad(alone.leverage(X[:10]), (0, 20)))
    assert_allclose(fit.robust_stderr(X, y, w), alone.robust_stderr(X[:10], y[:10]))


@pytest.mark.parametrize("unit", [1e-8, 1e-170, 1e170])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_units_change_no_statistic(unit, form):
    s1, s2, s3 = factorial()
    X, y = form(np.column_stack([s1 + 1e6, unit * s2])), 2 * s1 + 3 * s2 + s3
    fit = tf.solve(X, y)
    assert_allclose(fit.t_values, np.sqrt(13) * np.array([2, 3]))
    assert_allclose(fit.leverage(X), 3 / 16)
    assert_allclose(fit.robust_stderr(X, y, kind="HC1"), fit.stderr)


def test_an_ill_conditioned_basis_gives_what_a_good_one_does(rng):
    x, y = np.linspace(5, 9, 200), rng.normal(size=200)
    raw, good = (np.vander(v, 8)[:, :-1] for v in (x, x - 7))
    fit, reference = tf.solve(raw, y), tf.solve(good, y)
    assert_allclose(fit.leverage(raw), reference.leverage(good), rtol=1e-6)
    assert_allclose(fit.robust_stderr(raw, y)[0], reference.robust_stderr(good, y)[0], rtol=1e-6)


def test_keeping_all_dummies_changes_nothing_identifiable(rng):
    X = np.column_stack([rng.normal(size=200), np.eye(4)[rng.integers(4, size=200)]])
    y = X @ np.arange(5) + rng.normal(size=200)
    fit, reference = tf.solve(X, y), tf.solve(X[:, :-1], y)
    assert_allclose(fit.stderr[0], reference.stderr[0])
    assert_allclose(fit.predict_interval(X), reference.predict_interval(X[:, :-1]))
    assert_allclose(fit.robust_stderr(X, y)[0], reference.robust_stderr(X[:, :-1], y)[0])
    assert "least norm" in str(fit.summary())


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("fit_rows", [tf.solve, lambda X, y: tf.gram(X, y).solve()])
@pytest.mark.parametrize("unit", [1e-100, 1, 1e6])
def test_what_the_data_leave_open_has_infinite_errors(rng, unit, fit_rows, form):
    def rows(n_rows):
        x, dummies = rng.normal(size=(3, n_rows)), np.eye(3)[rng.integers(3, size=n_rows)]
        x[1] += 1e3
        return unit * np.column_stack([*x, x[1] - 60 * x[2], np.zeros(n_rows), dummies])

    X, new, y = rows(300), rows(50), rng.normal(size=300)
    fit, reference = fit_rows(form(X), y), tf.solve(X[:, [0, 1, 2, 5, 6]], y)
    new[0, 3] += unit
    new[1, 4], new[2, 5:] = unit, 0
    ends = fit.predict_interval(form(new))
    assert_array_equal(ends[:3], [[-np.inf, np.inf]] * 3)
    assert_allclose(ends[3:], reference.predict_interval(new[3:, [0, 1, 2, 5, 6]]), rtol=1e-6)
    assert np.isinf(fit.leverage(form(new))).tolist() == [True] * 3 + [False] * 47
    assert_allclose(fit.stderr, [reference.stderr[0]] + [np.inf] * 7)
    assert_array_equal(fit.p_values[1:], 1)
    assert_array_equal(np.isinf(fit.robust_stderr(form(X), y)), np.isinf(fit.stderr))
    assert fit.intercept_stderr == np.inf


def test_a_copied_column_leaves_the_intercept_determined(rng):
    X, y = regression(rng, 40, 1)
    fit = tf.solve(np.hstack([X, 3 * X]), y)
    assert_allclose(fit.intercept_stderr, tf.solve(X, y).intercept_stderr)


@pytest.mark.parametrize("ratio", [1e-12, 1e9, 1e100])
def test_a_copy_in_other_units_is_followed(rng, ratio):
    X, y = regression(rng, 40, 1)
    fit = tf.solve(np.hstack([X, ratio * X]), y)
    assert np.isinf(fit.leverage([[1, ratio], [1, 1.01 * ratio]])).tolist() == [False, True]


def test_an_exact_fit_knows_nothing_off_its_columns_span():
    fit = tf.solve([[0, 5], [1, 5], [2, 5], [3, 5]], [0, 0, 0, 0])
    assert_array_equal(fit.predict_interval([[9, 5], [9, 6]]), [[0, 0], [-np.inf, np.inf]])


@given(st.integers(0, 9999), st.integers(2, 12), st.integers(0, 12), st.booleans())
def test_the_fitted_rows_are_never_taken_for_others(seed, d, digits, fit_intercept):
    rng = np.random.default_rng(seed)
    n_rows, rank = rng.integers(3, 200), rng.integers(1, d + 1)
    mixing = rng.integers(-2, 3, (rank, d)) * 10.0 ** rng.uniform(-digits / 2, digits / 2, d)
    X = (rng.standard_t(2, (n_rows, rank)) + 10.0 ** rng.integers(8) * rng.random(rank)) @ mixing
    y = X @ rng.normal(size=d) + rng.choice([0, 1e-6, 1]) * rng.normal(size=n_rows)
    w = 10 ** rng.uniform(-2, 2, n_rows)
    fit = tf.solve(X, y, sample_weight=w, fit_intercept=fit_intercept)
    assert np.isfinite(fit.diagnostics(X, y, w).leverage).all()


@pytest.mark.parametrize("method", ["aic", "log_likelihood", "robust_stderr", "diagnostics"])
def test_other_weights_of_the_same_sum_are_refused(rng, method):
    X, y = regression(rng, 1000, 2)
    w = np.tile([0.5, 1.5], 500)
    for weights in [None, w[::-1]]:
        with pytest.raises(ValueError, match="with their sample_weight"):
            getattr(tf.solve(X, y, sample_weight=w), method)(X, y, weights)


def test_a_wide_fit_names_a_way_to_its_errors(rng):
    X, y = regression(rng, 20, 200)
    with pytest.raises(ValueError, match=r"tf\.gram\(X, y\)\.solve"):
        tf.solve(X, y, 1.0).predict_interval(X)
    fit, centred = tf.gram(X, y).solve(1.0), X - X.mean(axis=0)
    inverse = np.linalg.inv(centred.T @ centred + 20 * np.eye(200))
    assert_allclose(fit.stderr**2, fit.noise_variance * inverse.diagonal())


def test_intervals_cover_with_each_problems_own_noise(rng):
    X, sd = rng.normal(size=(10_000, 9, 2)), rng.uniform(0.1, 10, (10_000, 1))
    mean = X @ [1, -2] + 3
    y = mean + sd * rng.normal(size=mean.shape)
    fit = tf.solve(X[:, :8], y[:, :8])
    for ends, truth in [
        (fit.predict_interval(X[:, 8:], 0.9), y[:, 8:]),
        (fit.predict_interval(X[:, 8:], 0.9, kind="confidence"), mean[:, 8:]),
        (fit.coef_interval(0.9), [1, -2]),
    ]:
        assert np.mean((ends[..., 0] < truth) & (truth < ends[..., 1])) == pytest.approx(0.9, 0.012)


def test_threads_grams_and_pickles_agree(rng):
    X, y = regression(rng, 40_000, 12)
    fit = tf.solve(X, y)
    tf.set_num_threads(3)
    threaded = fit.leverage(X)
    tf.set_num_threads(1)
    assert_allclose(threaded, fit.leverage(X), rtol=1e-13)
    assert_allclose(tf.gram(X, y).solve().stderr, fit.stderr)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).stderr, fit.stderr)


def test_bad_input_is_refused(rng):
    X, y = regression(rng, 20, 2)
    fit, holed = tf.solve(X, y), np.where(X[3, 1] == X, np.nan, X)
    for call, message in [
        (lambda: fit.predict_interval(X, 95), "level must lie"),
        (lambda: fit.predict_interval(X, kind="mean"), "kind must be"),
        (lambda: fit.predict_interval(X, 0.9, -np.ones(20)), "not negative"),
        (lambda: fit.leverage(holed), "column 1, row 3"),
        (lambda: fit.robust_stderr(holed, y), "column 1, row 3"),
        (lambda: fit.robust_stderr(X, X), "2 target"),
        (lambda: fit.robust_stderr(X[:9], y[:9]), "pass those that were fitted"),
        (lambda: tf.solve(X, y, sample_weight=y**2).aic(X, y), "with their sample_weight"),
        (lambda: fit.robust_stderr(X, y, kind="HC9"), "kind must be"),
        (lambda: tf.solve(rng.normal(size=(20, 200)), y, 1.0).stderr, "more columns than rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_summary_keeps_names_as_text_and_converts(rng, backend):
    X, y = regression(rng, 30, 3)
    fit = tf.solve(pd.DataFrame(X, columns=["<b>&", "a\nb", 7]), y)
    table = fit.summary()
    assert "<b>" not in table._repr_html_() and "&lt;b&gt;&amp;" in table._repr_html_()
    assert "a\\nb" in str(table)
    assert_array_equal(np.asarray(table.to_frame(backend)["stderr"])[1:], fit.stderr)
