import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracles import factorial, regression
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tamfast import sklearn as ours

TIGHT = {"tol": 1e-11, "max_iter": 100_000}


@pytest.mark.parametrize("shape", [(60, 6), (20, 250)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
@pytest.mark.parametrize(
    ("name", "params", "attributes"),
    [
        ("Lasso", {"alpha": 0.3}, ["dual_gap_"]),
        ("ElasticNet", {"alpha": 0.3, "positive": True, "fit_intercept": False}, []),
        ("LassoCV", {"alphas": 5, "eps": 0.1}, ["alpha_", "alphas_", "mse_path_"]),
        (
            "ElasticNetCV",
            {"alphas": [0.1, 1.0], "l1_ratio": [0.2, 0.7], "cv": TimeSeriesSplit(2)},
            ["alpha_", "l1_ratio_", "alphas_", "mse_path_"],
        ),
    ],
)
def test_matches_scikit_learn(name, params, attributes, form, shape, rng):
    X, y = regression(rng, *shape)
    weights = rng.uniform(0.5, 2, len(X))
    own = getattr(ours, name)(**params, **TIGHT).fit(form(X), y, weights)
    other = getattr(theirs, name)(**params, **TIGHT).fit(X, y, weights)
    for attribute in ["coef_", "intercept_", *attributes]:
        assert np.shape(getattr(own, attribute)) == np.shape(getattr(other, attribute))
        assert_allclose(getattr(own, attribute), getattr(other, attribute), 1e-5, 1e-5)


def test_penalty_factors_and_warm_starts():
    X = factorial().T
    model = ours.Lasso(0.5, penalty_factor=[0, 1, 1], warm_start=True)
    for _ in range(2):
        assert_allclose(model.fit(X, X @ [0.3, 2, 0.1]).coef_, [0.3, 1.5, 0], atol=1e-12)


@pytest.mark.parametrize("model", [ours.Lasso(1e-3, max_iter=1), ours.LassoCV(max_iter=1)])
def test_running_out_of_sweeps_gives_scikit_learns_warning(model, rng):
    X, y = regression(rng, 30, 60)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        ours.LinearRegression(),
        ours.Ridge(5.0),
        ours.Ridge(5.0, positive=True),
        ours.Lasso(0.1, **TIGHT),
        ours.ElasticNet(0.1, **TIGHT),
    ],
    ids=str,
)
def test_partial_fit_equals_one_fit(model, rng):
    X, y = regression(rng, 50, 4)
    X, weights = pd.DataFrame(X + 1e6, columns=list("abcd")), rng.uniform(0, 2, 50)
    weights[10:20] = 0
    expected = model.fit(X, y, weights).predict(X)
    assert not hasattr(model, "partial_fit")
    with pytest.raises(ValueError, match="without incremental=True"):
        model.set_params(incremental=True).partial_fit(X, y)
    model.fit(X[:2], y[:2], weights[:2])
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X, y * np.nan)
    for rows in np.s_[2:10, 10:20, 20:50]:
        model.partial_fit(X[rows], y[rows], weights[rows])
    assert_allclose(model.predict(X), expected, atol=1e-6)


def test_grid_search_over_a_pipeline_in_two_processes(rng):
    X, y = regression(rng, 60, 5)
    grid = {"lasso__alpha": [0.01, 0.3, 3]}
    own, other = (
        GridSearchCV(make_pipeline(StandardScaler(), side.Lasso(**TIGHT)), grid, n_jobs=n_jobs)
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for side, n_jobs in [(ours, 2), (theirs, 1)]
    )
    assert_allclose(own, other)


@pytest.mark.parametrize("name", ["Lasso", "Ridge"])
def test_the_coefficients_type_follows_the_callers_data_and_not_its_copy(name, rng):
    values, y = rng.integers(0, 3, (30, 300)), rng.normal(size=30)
    small_integers = pa.table({f"x{j}": values[:, j].astype("int8") for j in range(5)})
    model = getattr(ours, name)(0.01)
    assert model.fit(small_integers, y).coef_.dtype == np.float64
    assert model.fit(scipy.sparse.csr_array(values, dtype="f"), y).coef_.dtype == np.float32
