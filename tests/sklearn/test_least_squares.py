import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from oracles import regression
from sklearn import linear_model as theirs
from sklearn.metrics import make_scorer, mean_absolute_error, r2_score
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit

from tamfast import sklearn as ours

ALPHAS = [0.03, 1.0, 30.0, 1000.0]


def assert_same(name, params, X, y, attributes=(), **fit_params):
    own, other = (getattr(side, name)(**params).fit(X, y, **fit_params) for side in (ours, theirs))
    for attribute in ["coef_", "intercept_", "n_features_in_", *attributes]:
        assert np.shape(getattr(own, attribute)) == np.shape(getattr(other, attribute)), attribute
        assert_allclose(getattr(own, attribute), getattr(other, attribute), 1e-7, 1e-9)
    assert_allclose(own.predict(X), other.predict(X), 1e-7, 1e-9, strict=True)


@pytest.fixture(params=[(40, 4, ()), (40, 4, (1,)), (40, 4, (2,)), (12, 20, (2,))], ids=str)
def data(request, rng):
    n_rows, n_columns, targets = request.param
    X, y = regression(rng, n_rows, n_columns, noise=3)
    y = np.add.outer(y, np.zeros(targets)) + rng.normal(size=(n_rows, *targets))
    return X, y, rng.uniform(0.5, 3, n_rows)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_plain_fits_match_scikit_learn(data, fit_intercept):
    X, y, weights = data
    params = {"fit_intercept": fit_intercept}
    assert_same("LinearRegression", params, X, y, ["rank_", "singular_"], sample_weight=weights)
    assert_same("Ridge", params | {"alpha": 3}, X, y, sample_weight=weights)
    alphas = np.array([5.0, 0.1])[: y[0].size]
    assert_same("Ridge", params | {"alpha": alphas}, X, y, sample_weight=weights)


@pytest.mark.parametrize(
    "params",
    [
        {"store_cv_results": True},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error", "fit_intercept": False},
        {"alpha_per_target": True},
        {"cv": 3},
        {"cv": TimeSeriesSplit(2), "scoring": "neg_root_mean_squared_error"},
        {"cv": ShuffleSplit(2, random_state=0), "scoring": "neg_mean_absolute_error"},
    ],
    ids=str,
)
def test_ridge_cv_matches_scikit_learn(data, params):
    X, y, weights = data
    attributes = ["alpha_", "best_score_"] + ["cv_results_"] * ("store_cv_results" in params)
    assert_same("RidgeCV", params | {"alphas": ALPHAS}, X, y, attributes, sample_weight=weights)


def test_ridge_cv_routes_metadata(rng):
    X, y = regression(rng, 30, 3)
    metadata = {"groups": np.arange(30) % 5, "sample_weight": rng.uniform(1, 2, 30)}
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        ours.RidgeCV(cv=GroupKFold(3)).fit(X, y, **metadata)
    with sklearn.config_context(enable_metadata_routing=True):
        unweighted = make_scorer(mean_absolute_error).set_score_request(sample_weight=False)
        for scoring in (None, unweighted):
            params = {"cv": GroupKFold(3), "scoring": scoring}
            assert_same("RidgeCV", params, X, y, ["best_score_"], **metadata)


@pytest.mark.parametrize("shape", [(50, 8), (6, 60)])
@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_positive_fit_meets_the_optimality_conditions(shape, alpha, rng):
    X, y = regression(rng, *shape)
    model = ours.Ridge(alpha, positive=True) if alpha else ours.LinearRegression(positive=True)
    residuals = y - model.fit(scipy.sparse.csr_array(X), y).predict(X)
    pull = residuals @ X - alpha * model.coef_
    assert model.coef_.min() == 0 and pull.max() < 1e-9
    assert_allclose([*pull[model.coef_ > 0], residuals.sum()], 0, atol=1e-9)


def test_units_and_offsets_do_not_cut_the_rank():
    i = np.arange(50.0)
    X = np.column_stack([1.7e12 + 60000 * i, 1e-8 * (-1) ** i])
    model = ours.LinearRegression().fit(X, 3 + i / 2 + (-1) ** i)
    assert_allclose(model.coef_, [0.5 / 60000, 1e8])
    assert model.rank_ == 2


def test_a_penalty_factor_of_zero_frees_a_column(rng):
    X, y = regression(rng, 30, 2)
    model = ours.Ridge(1e14, penalty_factor=[0, 1]).fit(X, y)
    assert_allclose(model.coef_, [np.polyfit(X[:, 0], y, 1)[0], 0], atol=1e-9)


def test_a_pickle_keeps_the_singular_values_but_not_the_system(rng):
    X, y = regression(rng, 200, 60)
    saved = pickle.dumps(ours.LinearRegression().fit(X, y))
    assert len(saved) < 3000
    assert_allclose(pickle.loads(saved).singular_, np.linalg.svd(X - X.mean(0), compute_uv=False))


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_keep_their_names_and_float32(library, rng):
    X, y = regression(rng, 30, 2)
    frame = library.DataFrame({"a": X[:, 0].astype("f"), "b": X[:, 1].astype("f")})
    model = ours.Ridge().fit(frame, library.Series(y))
    assert list(model.feature_names_in_) == ["a", "b"]
    assert model.coef_.dtype == model.predict(frame).dtype == np.float32
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_a_failed_fit_changes_nothing(rng):
    X, y = regression(rng, 30, 3)
    model = ours.Ridge().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :2] * np.nan, y)
    with pytest.raises(ValueError, match="masked"):
        model.fit(np.ma.masked_less(X, 0), y)
    with pytest.raises(ValueError, match="'alpha' parameter of Ridge"):
        model.set_params(alpha=-1.0).fit(X, y)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV"])
def test_x_is_not_copied(name, rng):
    X, y = regression(rng, 100_000, 20)
    ours.RidgeCV().fit(X[:5000], y[:5000])
    tracemalloc.start()
    getattr(ours, name)().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("target", ["noisy", "constant", "exact", "integers"])
def test_score_is_r2(target, rng):
    X, y = regression(rng, 50, 3)
    model = ours.Ridge().fit(X, y)
    others = {"constant": y * 0 + 0.5, "exact": model.predict(X), "integers": y.astype(int)}
    y = others.get(target, y)
    assert model.score(X, y) == pytest.approx(r2_score(y, model.predict(X)), rel=1e-12)
