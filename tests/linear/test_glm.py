import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from responses import draw, every_family
from scipy.optimize import linprog
from scipy.special import expit, xlogy

import tamfast as tf
from tamfast.families import Huber, Quantile

LIKELIHOODS = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


def problem(rng, family, n_rows=301, n_columns=4):
    X = rng.normal(size=(n_rows, n_columns))
    return X, draw(rng, family, 0.3 + X @ rng.normal(size=n_columns) / np.sqrt(2 * n_columns))


def theta(fit):
    return np.append(fit.intercept, fit.coef)


def deviances(fit, y, linear):
    r, mean = y - linear, fit.family.inverse_link(linear)
    match fit.family.name:
        case "binomial":
            return 2 * (xlogy(y, y / mean) + xlogy(1 - y, (1 - y) / (1 - mean)))
        case "poisson":
            return 2 * (xlogy(y, y / mean) - y + mean)
        case "gamma":
            return 2 * (y / mean - 1 - np.log(y / mean))
        case "huber":
            c = fit.family.k * fit.scale
            return np.where(abs(r) < c, r * r, 2 * c * abs(r) - c * c)
        case "quantile":
            return abs(r) + (2 * fit.family.q - 1) * r
    return r * r


def least_pinball(X, y, q, weights=1.0):
    """Twice the least pinball loss, by the dual linear program."""
    design, w = sm.add_constant(X, has_constant="add"), np.ones(len(y)) * weights
    limits = np.outer(w, [q - 1, q])
    return -2 * linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=limits).fun


@pytest.mark.parametrize("family", LIKELIHOODS)
def test_likelihoods_match_statsmodels(family, rng, simd_level):
    X, y = problem(rng, family)
    weights, offset = rng.uniform(0.5, 3, len(y)), rng.normal(scale=0.3, size=len(y))
    fit = tf.glm(X, y, family, sample_weight=weights, offset=offset)
    peer = sm.GLM(y, sm.add_constant(X), LIKELIHOODS[family], offset=offset, var_weights=weights)
    peer = peer.fit(tol=1e-14, tol_criterion="params", use_t=family in ("gaussian", "gamma"))
    assert_allclose(theta(fit), peer.params, atol=1e-9)
    assert_allclose(np.append(fit.intercept_stderr, fit.stderr), peer.bse, rtol=1e-8)
    assert_allclose(fit.covariance, peer.cov_params()[1:, 1:], rtol=1e-6)
    assert_allclose(fit.p_values, peer.pvalues[1:], rtol=1e-5)
    assert_allclose([fit.deviance, fit.dispersion], [peer.deviance, peer.scale], rtol=1e-9)
    assert_allclose(fit.predict(X, offset=offset), peer.fittedvalues, atol=1e-8)


@pytest.mark.parametrize(("family", "statistic"), [("poisson", "z"), ("gamma", "t")])
def test_the_summary_matches_statsmodels(family, statistic, rng):
    X, y = problem(rng, family, 40)
    table = tf.glm(pd.DataFrame(X, columns=list("abcd")), y, family).summary(0.9)
    peer = sm.GLM(y, sm.add_constant(X), LIKELIHOODS[family]).fit(tol=1e-14, use_t=statistic == "t")
    found = [table.columns[name] for name in ("estimate", "stderr", statistic, "lower", "upper")]
    assert_allclose(found, [peer.params, peer.bse, peer.tvalues, *peer.conf_int(0.1).T], atol=1e-5)
    assert list(table.columns["term"]) == ["intercept", *"abcd"]
    assert "deviance" in str(table) and "R2" not in str(table)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_a_huge_sparse_design_is_fitted_by_iteration(family, rng):
    X = scipy.sparse.random_array((20_000, 100_000), density=5e-5, format="csr", random_state=rng)
    y, w = draw(rng, family, X @ rng.normal(size=100_000) / 2), rng.integers(0, 3, 20_000)
    fit = tf.glm(X, y, family, 1e-4, sample_weight=w)
    scores = w * (y - fit.predict(X)) / (fit.predict(X) if family == "gamma" else 1)
    assert fit.method == "iterative" and fit.converged
    assert_allclose([*scores @ X, scores.sum()], [*1e-4 * w.sum() * fit.coef, 0], atol=1e-6)
    with pytest.raises(ValueError, match="no edf, dispersion or standard errors"):
        fit.summary()


@every_family
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_wide_designs_need_no_cross_products(family, form, rng, monkeypatch):
    X, y = problem(rng, family, 80, 110)
    options = {
        "group": np.arange(80) % 2,
        "sample_weight": np.arange(80) % 5,
        "offset": X[:, 0] / 4,
    }
    X[5], y[10] = np.nan, np.nan
    family = Huber(scale=0.5) if family == "huber" else family
    expected = tf.glm(X, y, family, 1.0, **options)
    monkeypatch.setattr("tamfast.solvers.reweighting.ladder_step._FEW_COLUMNS", 0)
    assert_allclose(theta(tf.glm(form(X), y, family, 1.0, **options)), theta(expected), atol=1e-6)


def test_shares_with_trials_match_statsmodels(rng):
    X, trials = rng.normal(size=(80, 2)), rng.integers(1, 30, 80)
    successes = rng.binomial(trials, expit(X[:, 0]))
    fit = tf.glm(X, successes / trials, "binomial", sample_weight=trials)
    counts = np.column_stack([successes, trials - successes])
    peer = sm.GLM(counts, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-13)
    assert_allclose([*fit.stderr, fit.deviance], [*peer.bse[1:], peer.deviance], rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_huber_matches_statsmodels_in_any_units(unit, rng):
    X, y = problem(rng, "huber")
    y[:5] += 1e9
    fit = tf.glm(X, unit * y, "huber")
    peer = sm.RLM(y, sm.add_constant(X)).fit(tol=1e-12, conv="coefs", maxiter=500)
    assert_allclose(theta(fit) / unit, peer.params, atol=1e-6)
    assert_allclose(fit.scale / unit, peer.scale, rtol=1e-6)
    assert_allclose(fit.stderr / unit, peer.bse[1:], rtol=1e-2)


def test_huber_keeps_a_stated_scale(rng):
    X, y = problem(rng, "huber")
    fit = tf.glm(X, y, Huber(k=2, scale=0.01))
    scores = (y - fit.predict(X)).clip(-0.02, 0.02)
    assert fit.scale == 0.01
    assert_allclose(sm.add_constant(X).T @ scores, 0, atol=1e-9)


@pytest.mark.parametrize(("q", "unit"), [(0.5, 1), (0.02, 1e-12), (0.9, 1e12), (0.999, 1)])
def test_quantile_reaches_the_linear_program_in_any_units(q, unit, rng, simd_level):
    X, y = problem(rng, "quantile")
    fit = tf.glm(X, unit * y, Quantile(q))
    assert_allclose(fit.deviance / unit, least_pinball(X, y, q), rtol=1e-9)
    assert (abs(y - fit.predict(X) / unit) < 1e-6).sum() == 5


def test_quantile_takes_few_passes_with_many_sparse_columns(rng):
    for _ in range(3):
        X = scipy.sparse.random_array((1500, 300), density=1 / 60, format="csr", random_state=rng)
        assert tf.glm(X, rng.standard_t(3, 1500), Quantile(0.9)).n_iter < 70


def test_quantile_errors_are_near_the_asymptotic_ones(rng):
    X, y = rng.normal(size=(4000, 2)), rng.normal(size=4000)
    assert_allclose(tf.glm(X, y, "quantile").stderr, np.sqrt(np.pi / 2 / 4000), rtol=0.15)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 6), st.floats(0.01, 0.99))
def test_quantile_is_optimal_with_ties_and_few_rows(seed, n_rows, n_columns, q):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 3, (n_rows, n_columns)), rng.poisson(1, n_rows)
    weights = rng.integers(1, 4, n_rows)
    fit = tf.glm(X, y, Quantile(q), sample_weight=weights)
    reached = weights @ deviances(fit, y, fit.predict(X))
    assert_allclose(reached, least_pinball(X, y, q, weights), atol=1e-7)


@every_family
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("penalty", [0.05, [0, 1, 0.1, 0], np.full((4, 4), 0.1)], ids=np.ndim)
def test_no_nearby_point_is_better(family, fit_intercept, penalty, rng):
    X, y = problem(rng, family)
    w, offset = rng.uniform(0, 5, len(y)), rng.normal(size=len(y))
    fit = tf.glm(X, y, family, penalty, sample_weight=w, offset=offset, fit_intercept=fit_intercept)
    P = penalty if np.ndim(penalty) == 2 else np.eye(4) * penalty

    def objective(point):
        rows = deviances(fit, y, point[0] + X @ point[1:] + offset)
        return np.average(rows, weights=w) + point[1:] @ P @ point[1:]

    moves = 1e-5 * rng.normal(size=(40, 5)) * [fit_intercept, 1, 1, 1, 1]
    assert min(objective(theta(fit) + move) for move in moves) > objective(theta(fit))
    assert_allclose(fit.deviance, w @ deviances(fit, y, fit.predict_link(X, offset=offset)))


@every_family
def test_integer_weights_are_repeated_rows_and_zero_hides_a_row(family, rng):
    X, y = problem(rng, family)
    weights = rng.integers(0, 4, len(y))
    repeated = tf.glm(X.repeat(weights, 0), y.repeat(weights), family, 0.01)
    X[weights == 0], y[weights == 0] = np.nan, rng.choice([np.nan, -5], (weights == 0).sum())
    weighted = tf.glm(X, y, family, 0.01, sample_weight=weights)
    assert_allclose(theta(weighted), theta(repeated), atol=1e-6)


@every_family
def test_every_form_of_input_gives_the_same_fit(family, rng):
    X, y = problem(rng, family)
    X = (X * (X > 0)).astype(np.float32)
    expected = tf.glm(X.astype(float), y, family)
    X.setflags(write=False), y.setflags(write=False)
    frame = pd.DataFrame(X, columns=list("abcd"))
    for form in (X, np.asfortranarray(X), scipy.sparse.csc_array(X), frame):
        fit = tf.glm(form, y[:, None], family)
        assert_allclose(theta(fit), theta(expected), atol=1e-7)
        assert_allclose(fit.stderr, expected.stderr, rtol=1e-5)
    fit = pickle.loads(pickle.dumps(fit))
    assert_allclose(fit.predict(frame[list("dcba")]), expected.predict(X), atol=1e-6)


@every_family
def test_groups_and_stacks_are_separate_fits(family, rng):
    parts = [problem(rng, family, 101) for _ in range(3)]
    X, y = (np.stack(arrays) for arrays in zip(*parts, strict=True))
    expected = [tf.glm(*part, family, 0.01) for part in parts]
    order = rng.permutation(303)
    labels = np.repeat(["a", "b", "c"], 101)[order]
    grouped = tf.glm(X.reshape(-1, 4)[order], y.ravel()[order], family, 0.01, group=labels)
    for fit in (tf.glm(X, y, family, 0.01), grouped):
        assert_allclose(fit.coef, [one.coef for one in expected], atol=1e-6)
        assert_allclose(fit.stderr, [one.stderr for one in expected], rtol=1e-4)
        assert_allclose(fit.deviance, [one.deviance for one in expected], rtol=1e-6)


@every_family
def test_awkward_columns_give_the_fit_of_plain_ones(family, rng):
    t, level = np.linspace(-1, 1, 301), rng.integers(0, 3, 301)
    y, dummies = draw(rng, family, t + level / 3), np.eye(3)[level]
    plain = np.column_stack([np.polynomial.legendre.legvander(t, 5)[:, 1:], dummies[:, 1:]])
    raw = np.column_stack([1.7e12 + 9e6 * t, np.vander(t + 10, 6)[:, :4], 1e-9 * dummies])
    fit, expected = tf.glm(raw, y, family), tf.glm(plain, y, family)
    assert fit.rank == 8
    assert_allclose(fit.deviance, expected.deviance, rtol=1e-5)
    assert_allclose(fit.predict(raw), expected.predict(plain), atol=1e-3)


@pytest.mark.parametrize("family", LIKELIHOODS)
def test_raw_powers_of_years_lose_no_more_than_their_rounding(family, rng):
    years = np.arange(1950.0, 2021).repeat(4)
    raw, plain = (np.vander(x, 7)[:, :-1] for x in (years, (years - 1985) / 35))
    y = draw(rng, family, np.sin(2 * plain[:, -1]))
    expected = tf.glm(plain, y, family).predict_link(plain)
    assert_allclose(tf.glm(raw, y, family).predict_link(raw), expected, atol=5e-3)


@every_family
@pytest.mark.parametrize("n_threads", [1, 3])
def test_many_small_problems_finish_each_in_its_own_time(family, n_threads, rng):
    X = rng.normal(size=(400, 80, 3))
    y = draw(rng, family, X[..., 0].ravel()).reshape(400, 80)
    tf.set_num_threads(n_threads)
    fit = tf.glm(X, y, family)
    for p in (fit.n_iter.argmin(), fit.n_iter.argmax(), -1):
        alone = tf.glm(X[p], y[p], family)
        assert_allclose([*fit.coef[p], *fit.stderr[p]], [*alone.coef, *alone.stderr], atol=1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_many_rows_start_from_a_subsample(family, n_threads, rng):
    X, y = problem(rng, family, 150_000, 3)
    tf.set_num_threads(n_threads)
    fit = tf.glm(X, y, family)
    residuals = (y - fit.predict(X)) / (fit.predict(X) if family == "gamma" else 1)
    assert fit.n_iter <= 3
    assert_allclose(residuals @ sm.add_constant(X) / len(y), 0, atol=1e-10)
    assert_allclose(fit.deviance, deviances(fit, y, fit.predict_link(X)).sum(), rtol=1e-11)
    assert (tf.glm(X, y, family).coef == fit.coef).all()


@pytest.mark.parametrize("family", LIKELIHOODS)
@pytest.mark.parametrize("form", ["plain", "sparse", "collinear", "grouped", "holed", "rare"])
def test_the_savings_of_large_fits_change_no_answer(family, form, rng, monkeypatch):
    X, y = problem(rng, family, 40_000, 3)
    options = {"penalty": 1e-3 * (form == "sparse"), "offset": X[:, 0] / 4}
    if form == "sparse":
        X = scipy.sparse.csr_array(X.clip(0))
    elif form == "collinear":
        X[:, 2] = X[:, 0] + X[:, 1]
    elif form == "grouped":
        options["group"] = rng.integers(2, size=len(y))
    elif form == "holed":
        X[5], options["sample_weight"] = np.nan, np.arange(len(y)) % 5
    elif form == "rare":
        X[:, 2] = np.arange(len(y)) % 1000 == 7
    monkeypatch.setattr("tamfast.solvers.reweighting.observations._DEAR_PASS", 0)
    fit = tf.glm(X, y, family, **options)
    monkeypatch.undo()
    monkeypatch.setattr("tamfast.solvers.reweighting.observations._SAMPLE_SHARE", 1)
    expected = tf.glm(X, y, family, **options)
    assert (abs(fit.coef - expected.coef) < 1e-4 * expected.stderr).all()
    assert_allclose(fit.stderr, expected.stderr, rtol=5e-4)
    assert_allclose(fit.deviance, expected.deviance, rtol=1e-10)


def test_rows_that_the_subsample_misses_still_count(rng):
    X, y = problem(rng, "poisson", 20_000, 2)
    X[-1], y[-1] = 400 * tf.glm(X, y, "poisson").coef, 1
    fit = tf.glm(X, y, "poisson")
    assert_allclose((y - fit.predict(X)) @ X, 0, atol=1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("n_rows", [50, 30_000])
def test_one_separated_level_is_reported(family, n_rows, rng):
    X, y = problem(rng, family, n_rows, 2)
    X[:, 1], y[-2:] = np.arange(n_rows) >= n_rows - 2, 0
    with pytest.warns(tf.ConvergenceWarning, match="separated"):
        fit = tf.glm(X, y, family)
    assert fit.separated and not fit.converged
    assert_allclose(fit.coef[0], tf.glm(X[:-2, 0], y[:-2], family).coef, rtol=1e-6)
    assert tf.glm(X, y, family, 1e-6).converged


def test_a_separated_group_is_named_and_spares_the_others(rng):
    X, y = problem(rng, "binomial", 200)
    y[100:] = X[100:, 0] > 0
    with pytest.warns(tf.ConvergenceWarning, match="separated in group 'b':"):
        fit = tf.glm(X, y, "binomial", group=np.repeat(["a", "b"], 100))
    assert_allclose(fit.coef[0], tf.glm(X[:100], y[:100], "binomial").coef)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("means", [[1e-12, 3e-12], [1, 1e12], [1e100, 1e101]])
def test_means_of_any_size(family, means):
    x = np.repeat([0, 1], 2)
    fit = tf.glm(x, np.take(means, x) * [0.5, 1.5, 0.5, 1.5], family)
    assert_allclose(fit.predict([0, 1]), means, rtol=1e-6)


@every_family
def test_a_constant_response_is_fitted(family, rng):
    X = rng.normal(size=(30, 2))
    fit = tf.glm(X, np.full(30, 0.25), family)
    assert_allclose(fit.predict(X), 0.25)


@every_family
def test_running_out_of_passes_is_reported(family, rng):
    with pytest.warns(tf.ConvergenceWarning, match="did not converge") as caught:
        fit = tf.glm(*problem(rng, family), family, max_iter=1)
    assert not fit.converged and caught[0].filename == __file__


@every_family
def test_missing_values_are_located(family, rng):
    for name in ("X", "y", "offset"):
        X, y = problem(rng, family)
        given = {"X": X, "y": y, "offset": np.zeros(len(y))}
        given[name][7] = np.nan
        with pytest.raises(ValueError, match=rf"{name} has a missing value.*row 7"):
            tf.glm(family=family, **given)


@pytest.mark.parametrize(("family", "value"), [("binomial", 2), ("poisson", -1), ("gamma", 0)])
@pytest.mark.parametrize("dtype", [int, np.float32])
def test_invalid_responses_are_located(family, value, dtype):
    with pytest.raises(ValueError, match=f"in row 1; for the {family} family"):
        tf.glm([1, 2, 3], np.array([1, value, 1], dtype), family)


def test_bad_arguments_are_refused():
    x = [1, 2, 3]
    for call, message in [
        (lambda: tf.glm(x, x, "logit"), "family must be one of"),
        (lambda: Quantile(1), "q must be a number"),
        (lambda: Huber(scale=-1), "scale must be a number"),
        (lambda: tf.glm(x, np.ones((3, 2)), "gamma"), "one target"),
        (lambda: tf.glm(x, x, "gamma", offset=[1, 2]), "offset has the shape"),
        (lambda: tf.glm(x, x, "gamma", offset=x).predict(x), "had an offset"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("family", ["poisson", "binomial", "huber", "quantile"])
@pytest.mark.parametrize("span", [3e7, 86400, 60])
def test_a_sparse_timestamp_fits_as_a_dense_one(family, span, rng):
    X, y = problem(rng, family)
    X[:, 1:] *= rng.random((len(X), 3)) < 0.3
    X[:, 0] = 1.7e9 + span * X[:, 0]
    dense, sparse = (tf.glm(Z, y, family) for Z in (X, scipy.sparse.csr_array(X)))
    assert_allclose(sparse.coef, dense.coef, rtol=1e-6)
    assert_allclose(sparse.stderr, dense.stderr, rtol=1e-5)
