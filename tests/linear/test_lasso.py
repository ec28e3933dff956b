import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.linear_model import ElasticNet, ElasticNetCV
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import tamfast as tf

pytestmark = pytest.mark.filterwarnings("error::tamfast.ConvergenceWarning")

S1, S2, S3, _ = np.array(list(itertools.product([1.0, -1.0], repeat=4))).T
TALL, WIDE = (60, 12), (40, 230)


def make(rng, shape, shared=0.5, density=1.0):
    X = rng.normal(size=shape) + shared * rng.normal(size=(shape[0], 1)) + 1
    X *= rng.uniform(size=shape) < density
    return X, X[:, :3] @ [2, -1, 1] + 3 + 0.5 * rng.normal(size=shape[0])


def objective(X, y, coef, intercept, alpha, l1_ratio=1.0, factors=1.0):
    penalty = np.sum(factors * (l1_ratio * abs(coef) + (1 - l1_ratio) * coef**2 / 2))
    return np.mean((y - X @ coef - intercept) ** 2) / 2 + alpha * penalty


def assert_optimal(
    X, y, coef, intercept, alpha, *, sample_weight=None, fit_intercept=True, l1_ratio=1.0,
    penalty_factor=1.0, positive=False, atol=1e-6,
):  # fmt: skip
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    residual = weights * (y - X @ coef - intercept) / weights.sum()
    slope = X.T @ residual - alpha * (1 - l1_ratio) * penalty_factor * coef
    l1 = alpha * l1_ratio * penalty_factor
    at_zero = ((slope if positive else abs(slope)) - l1).clip(0)
    assert np.where(coef == 0, at_zero, abs(slope - l1 * np.sign(coef))).max() < atol
    assert abs(residual.sum() if fit_intercept else intercept) < 1e-9
    assert not positive or coef.min() >= 0


@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(90, 210), (400, 210)]),
    shared=st.sampled_from([0, 3]),
    alpha=st.sampled_from([0.3, 0.003]),
    l1_ratio=st.sampled_from([1.0, 0.5]),
    positive=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_sweeps_on_a_copy_finish_or_hand_over(seed, shape, shared, alpha, **options):
    rng = np.random.default_rng(seed)
    X, y = make(rng, shape, shared)
    X[:, 5], X[:, 6] = 0.1, X[:, 0]
    options["sample_weight"] = rng.integers(0, 4, len(y)) * 1e-3
    options["penalty_factor"] = rng.uniform(0.5, 2, shape[1])
    offsets = 1e6 * options["fit_intercept"] * (np.arange(shape[1]) % 2)
    held = np.where(options["sample_weight"][:, None] > 0, X + offsets, np.nan)
    fit = tf.lasso(held, y, alpha, tol=1e-10, **options)
    intercept = fit.intercept + offsets @ fit.coef
    residuals = y - X @ fit.coef - intercept
    level = np.average(residuals, weights=options["sample_weight"]) * options["fit_intercept"]
    assert abs(level) < 1e-7
    assert_optimal(X, y, fit.coef, intercept + level, alpha, **options)


@pytest.fixture(params=["gram", "residuals"])
def working_set(request, monkeypatch):
    if request.param == "residuals":
        monkeypatch.setattr("tamfast.solvers.lasso.working_set._LARGEST_GRAM", 0)
        monkeypatch.setattr("tamfast.solvers.lasso.working_set._SMALL_GRAM", 0)


@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([TALL, WIDE, (8, 30)]),
    form=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix]),
    l1_ratio=st.sampled_from([1.0, 0.5, 0.0]),
    positive=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_paths_are_optimal(seed, shape, form, **options):
    rng = np.random.default_rng(seed)
    X, y = make(rng, shape, density=0.6)
    options["sample_weight"] = rng.integers(4, size=len(y)) + (np.arange(len(y)) < 5)
    options["penalty_factor"] = rng.uniform(0.5, 2, shape[1]) * (np.arange(shape[1]) % 200 != 1)
    path = tf.lasso_path(form(X), y, 12, tol=1e-12, **options)
    for step in zip(path.coef, path.intercept, path.alphas, strict=True):
        assert_optimal(X, y, *step, atol=1e-4, **options)
    if options["l1_ratio"]:
        assert abs(path.coef[0] * options["penalty_factor"]).max() < 1e-9


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_wide_fits_are_optimal(l1_ratio, positive, form, working_set, rng):
    X, y = make(rng, WIDE, shared=2, density=0.7)
    options = {"l1_ratio": l1_ratio, "positive": positive, "sample_weight": rng.uniform(size=40)}
    options["penalty_factor"] = 1.0 * (np.arange(230) > 1)
    fit = tf.lasso(form(X), y, 0.02, tol=1e-12, **options)
    assert_optimal(X, y, fit.coef, fit.intercept, 0.02, atol=1e-5, **options)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_matches_scikit_learn_at_every_simd_level(shape, simd_level, rng):
    X, y = make(rng, shape)
    peer = ElasticNet(0.1, l1_ratio=0.7, tol=1e-13, max_iter=10**5).fit(X, y)
    for form in (np.asarray, np.asfortranarray, sparse.csc_array):
        fit = tf.lasso(form(X), y, 0.1, l1_ratio=0.7, tol=1e-12)
        assert_allclose(fit.coef, peer.coef_, atol=1e-7)
        assert_allclose(fit.predict(form(X)), peer.predict(X), atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("positive", [False, True])
def test_an_early_stop_warns_and_its_gap_bounds_the_excess(l1_ratio, positive, rng):
    X, y = make(rng, (200, 150), shared=5)
    y += X.sum(axis=1)
    factors = 1.0 * (np.arange(150) > 0)
    options = {"l1_ratio": l1_ratio, "positive": positive, "penalty_factor": factors}
    with pytest.warns(tf.ConvergenceWarning, match="gap is"):
        early = tf.lasso(X, y, 0.01, max_iter=1, **options)
    best = tf.lasso(X, y, 0.01, **options)
    high, low = (
        objective(X, y, f.coef, f.intercept, 0.01, l1_ratio, factors) for f in (early, best)
    )
    assert not early.converged
    assert 0 < high - low <= early.gap * y.var() / 2


@pytest.mark.parametrize("alpha", [0.1, 1e-4, 1e-9, 0])
@pytest.mark.parametrize("kind", ["near", "copies", "dummies", "powers", "saturated"])
def test_converges_on_dependent_columns(kind, alpha, rng):
    X, y = make(rng, (80, 10))
    X = {
        "near": X[:, :1] + 1e-3 * X,
        "copies": np.hstack([X, X, X[:, :5] + X[:, 5:]]),
        "dummies": np.eye(6)[rng.integers(6, size=80)],
        "powers": np.vander(rng.uniform(size=80), 7),
        "saturated": rng.normal(size=(80, 300)),
    }[kind]
    fit = tf.lasso(X, y, alpha)
    assert fit.n_iter < 500
    assert_optimal(X, y, fit.coef, fit.intercept, alpha, atol=1e-3)


def test_no_penalty_with_positivity_is_nonnegative_least_squares(rng):
    X, y = make(rng, TALL)
    fit = tf.lasso(X, y, 0, positive=True, fit_intercept=False)
    assert_allclose(fit.coef, optimize.nnls(X, y)[0], atol=1e-9)


def test_penalty_factors_are_used_as_given():
    fit = tf.lasso(np.c_[S1, S2, S3], 0.3 * S1 + 2 * S2 + 0.1 * S3, 0.5, penalty_factor=[0, 1, 1])
    assert_allclose(fit.coef, [0.3, 1.5, 0])


def test_a_zero_column_forgets_its_warm_start():
    fit = tf.lasso(np.c_[S1, S2, 0 * S3], 2 * S1 - S2, 0.5, coef_init=[1, 1, 1])
    assert_allclose(fit.coef, [1.5, -0.5, 0])


@pytest.mark.parametrize("alpha", [0.05, 0.1])
def test_dropped_features_can_return(alpha, rng):
    X = 3 + rng.normal(size=(50, 1)) + 0.3 * rng.normal(size=(50, 5))
    y = X @ [2, -2, 1, 0, -1] + 0.01 * rng.normal(size=50)
    assert_optimal(
        X, y, tf.lasso(X, y, alpha, fit_intercept=False).coef, 0, alpha, fit_intercept=False
    )


@pytest.mark.parametrize("shape", [TALL, WIDE])
class TestTallAndWide:
    def test_a_constant_target(self, shape, rng):
        X, y = make(rng, shape)[0], np.full(shape[0], 4.1)
        for fit in (tf.lasso(X, y, 0.1), tf.lasso_path(X, y, 3), tf.lasso_cv(X, y, alphas=3)):
            assert not fit.coef.any()
            assert_allclose(fit.intercept, 4.1)

    @pytest.mark.parametrize("unit", [1e-40, 1e40])
    def test_results_follow_the_units_of_y(self, shape, unit, rng):
        X, y = make(rng, shape)
        plain, scaled = tf.lasso_path(X, y, 10), tf.lasso_path(X, y * unit, 10)
        assert_allclose(scaled.alphas / unit, plain.alphas)
        assert_allclose(scaled.coef / unit, plain.coef, atol=1e-7)

    @pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
    def test_offsets_change_no_coefficient(self, shape, form, rng):
        X, y = make(rng, shape)
        X[:, 5] = 0.1
        assert_allclose(tf.lasso(form(X + 1e8), y, 0.1).coef, tf.lasso(X, y, 0.1).coef, atol=1e-5)

    def test_any_storage_gives_the_same_fit(self, shape, rng):
        X, y = make(rng, shape)
        X = X.round()
        X.setflags(write=False)
        long_indices = sparse.csc_array(X)
        long_indices.indices = long_indices.indices.astype(np.int64)
        long_indices.indptr = long_indices.indptr.astype(np.int64)
        expected = tf.lasso(X, y, 0.1).coef
        for form in (
            X.astype(np.float32), X.astype(np.int8, order="F"), X[::-1, ::-1].copy()[::-1, ::-1],
            pd.DataFrame(X), X.tolist(), long_indices, sparse.csr_array(X.astype(int)),
        ):  # fmt: skip
            assert_allclose(tf.lasso(form, y, 0.1).coef, expected, atol=1e-7)
        assert_array_equal(long_indices.toarray(), X)

    @pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
    def test_a_missing_value_is_refused_unless_its_row_has_no_weight(self, shape, form, rng):
        X, y = make(rng, shape)
        expected = tf.lasso(X[1:], y[1:], 0.1).coef
        X[0, 7] = np.nan
        with pytest.raises(ValueError, match="NaN.*column 7, row 0"):
            tf.lasso(form(X), y, 0.1)
        y[0] = np.inf
        fit = tf.lasso(form(X), y, 0.1, sample_weight=np.arange(len(y)) > 0)
        assert_allclose(fit.coef, expected, atol=1e-7)

    def test_a_warm_start_changes_no_answer(self, shape, rng):
        X, y = make(rng, shape)
        cold = tf.lasso(X, y, 0.05)
        assert tf.lasso(X, y, 0.05, coef_init=cold.coef).n_iter == 1
        warm = tf.lasso(X, y, 0.05, coef_init=rng.normal(size=shape[1]))
        assert_allclose(warm.coef, cold.coef, atol=1e-6)

    def test_targets_are_independent_and_alphas_keep_their_order(self, shape, rng):
        X, y = make(rng, shape)
        Y, alphas = np.c_[y, X[:, 4] - y, rng.normal(size=len(y))], [0.1, 0.5, 0.02]
        path, searched = tf.lasso_path(X, Y, alphas), tf.lasso_cv(X, Y, 3, alphas=alphas)
        assert path.predict(X).shape == (len(y), 3, 3)
        for t, target in enumerate(Y.T):
            assert_allclose(path.coef[2, t], tf.lasso(X, target, 0.02).coef, atol=1e-6)
            alone = tf.lasso_cv(X, target, 3, alphas=alphas)
            assert searched.alpha[t] == alone.alpha
            assert_allclose(searched.coef[t], alone.coef, atol=1e-6)

    @pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
    @pytest.mark.parametrize("cv", [3, TimeSeriesSplit(2), ShuffleSplit(2, random_state=0)])
    def test_cross_validation_matches_scikit_learn(self, shape, cv, form, rng):
        X, y = make(rng, shape)
        weights = rng.uniform(1, 2, len(y))
        options = {"cv": cv, "alphas": 6, "eps": 0.03, "l1_ratio": [0.5, 1.0], "tol": 1e-11}
        peer = ElasticNetCV(max_iter=10**5, **options).fit(X, y, weights)
        fit = tf.lasso_cv(form(X), y, sample_weight=weights, **options)
        assert_allclose(fit.alphas, peer.alphas_)
        assert_allclose(fit.mse_path, peer.mse_path_, rtol=1e-5)
        assert_allclose([fit.alpha, fit.l1_ratio], [peer.alpha_, peer.l1_ratio_])
        assert_allclose(fit.coef, peer.coef_, atol=1e-6)

    def test_weights_equal_repeated_rows(self, shape, rng):
        X, y = make(rng, shape)
        counts, fold = rng.integers(4, size=len(y)), np.arange(len(y)) % 3
        rows = np.repeat(np.arange(len(y)), counts)
        splits = [(fold != f, fold == f) for f in range(3)]
        options = {"alphas": 8, "eps": 0.02}
        weighted = tf.lasso_cv(X, y, splits, sample_weight=counts, **options)
        repeated = tf.lasso_cv(X[rows], y[rows], [(a[rows], b[rows]) for a, b in splits], **options)
        for name in ("alphas", "mse_path", "coef", "intercept"):
            assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-6)


def test_the_one_standard_error_rule(rng):
    fit = tf.lasso_cv(*make(rng, TALL))
    means = fit.mse_path.mean(axis=1)
    limit = means.min() + fit.mse_path[means.argmin()].std(ddof=1) / np.sqrt(5)
    assert fit.alpha < fit.alpha_1se == fit.alphas[means <= limit].max()


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_gram_stands_for_its_rows(fit_intercept, rng):
    X, y = make(rng, TALL)
    X[:, 5] = 7
    gram = tf.gram(X[:20], y[:20]) + tf.gram(X[20:], y[20:])
    expected = tf.lasso_path(X, y, 5, fit_intercept=fit_intercept)
    path = tf.lasso_path(gram, None, 5, fit_intercept=fit_intercept)
    assert_allclose(path.predict(X), expected.predict(X), atol=1e-7)


@pytest.mark.parametrize(("shape", "density"), [((150, 4000), 1), ((1000, 3000), 0.01)])
def test_large_paths_are_optimal_and_repeatable_on_threads(shape, density, rng):
    X, y = make(rng, shape, density=density)
    given = X if density == 1 else sparse.csc_array(X)
    tf.set_num_threads(3)
    path = tf.lasso_path(given, y, 20, eps=0.02)
    assert_array_equal(tf.lasso_path(given, y, 20, eps=0.02).coef, path.coef)
    for coef, intercept, alpha in zip(path.coef, path.intercept, path.alphas, strict=True):
        assert_optimal(X, y, coef, intercept, alpha, atol=1e-2 * alpha)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alphas", [-1]), ("alphas", [np.nan]), ("alphas", 0), ("alphas", 0.5), ("eps", 0),
        ("l1_ratio", 1.5), ("tol", -1), ("max_iter", 0), ("penalty_factor", [1]),
        ("penalty_factor", [1, -1]), ("coef_init", [1]), ("coef_init", [1, np.nan]),
        ("sample_weight", -S1), ("sample_weight", 0),
    ],
)  # fmt: skip
def test_bad_arguments_are_named(name, value):
    with pytest.raises(ValueError, match=name.rstrip("s")):
        tf.lasso_path(np.c_[S1, S2], S3, **{name: value})


@pytest.mark.parametrize("alpha", [100, 0.1, 1e-4])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("is_plain", [True, False])
@pytest.mark.parametrize(("n", "d"), [(8000, 160), (700, 600)])
def test_screening_a_tall_design_hides_no_column(n, d, alpha, form, is_plain, rng):
    X, y = make(rng, (n, d))
    X[:, 9] = 50 * (np.arange(n) == 1)  # Empty in the sample.
    y += X[:, 9]
    options = {
        "sample_weight": rng.integers(1, 3, n), "penalty_factor": np.arange(d) % 50,
        "positive": True, "fit_intercept": False, "l1_ratio": 0.8,
    } if not is_plain else {}  # fmt: skip
    fit = tf.lasso(form(X), y, alpha, tol=1e-12, coef_init=np.ones(d) * (d < 200), **options)
    assert_optimal(X, y, fit.coef, fit.intercept, alpha, **options)
    X[3, 77] = np.nan
    with pytest.raises(ValueError, match="column 77, row 3"):
        tf.lasso(form(X), y, alpha, **options)


def test_a_saturated_sparse_fit_converges(rng):
    X, y = make(rng, (300, 1500), density=0.03)
    fit = tf.lasso(sparse.csc_array(X), y, 1e-5, max_iter=300)
    assert_optimal(X, y, fit.coef, fit.intercept, 1e-5, atol=1e-8)


def test_the_smallest_problems():
    assert tf.lasso([[2.0]], [3.0], 0.1).intercept == 3
    assert tf.lasso(np.ones((1, 300)), [3.0], 0.1).intercept == 3
    assert tf.lasso(np.empty((2, 0)), [1, 3], 0.1).intercept == 2
    assert_allclose(tf.lasso_cv(sparse.csc_array((4, 300)), [1, 3, 1, 3], 2).intercept, 2)


def test_a_working_set_too_large_for_a_gram_warns_of_an_early_stop(rng):
    X, y = make(rng, (30, 4200), shared=5)
    with pytest.warns(tf.ConvergenceWarning, match="after 2 sweeps"):
        early = tf.lasso(X, y, 0.01, l1_ratio=0, max_iter=2)
    best = tf.solve(X, y, 0.01)
    high, low = (objective(X, y, f.coef, f.intercept, 0.01, 0, 1) for f in (early, best))
    assert not early.converged
    assert 0 < high - low <= early.gap * y.var() / 2
