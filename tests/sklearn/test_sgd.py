import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracles import factorial, regression
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning

from tamfast.sklearn import SGDRegressor


@pytest.mark.parametrize(
    "params",
    [
        {"learning_rate": "constant", "eta0": 0.001, "penalty": None},
        {"eta0": 0.002, "power_t": 0.1, "penalty": None, "average": 30},
        {"learning_rate": "constant", "eta0": 0.001, "alpha": 0.05, "loss": "huber"},
    ],
    ids=str,
)
def test_a_stated_schedule_takes_scikit_learns_steps(params, rng):
    X, y = regression(rng, 60, 3)
    weights = rng.uniform(1, 4, 60)
    own, other = (
        kind(**params, shuffle=False, max_iter=3, tol=None).fit(X, y, sample_weight=weights)
        for kind in (SGDRegressor, theirs.SGDRegressor)
    )
    assert_allclose(own.coef_, other.coef_, rtol=1e-3)
    assert_allclose(own.intercept_, other.intercept_, rtol=1e-3, strict=True)
    assert (own.t_, own.n_iter_) == (other.t_, other.n_iter_)


def test_defaults_converge_on_raw_units_and_sparse_rows(rng):
    X = rng.uniform(0, 1000, (200, 2))
    model = SGDRegressor(random_state=0).fit(X, X @ [0.5, -0.2] + rng.normal(size=200))
    assert_allclose(model.coef_, [0.5, -0.2], atol=2e-3)
    X = factorial(64).T
    model.fit(scipy.sparse.csr_array(X), 100 + X @ [2, -1, 0.5])
    assert_allclose(model.intercept_, 100, atol=0.05)


def test_partial_fit_goes_on_with_the_schedule(rng):
    X, y = regression(rng, 60, 3)
    params = {"eta0": 0.005, "shuffle": False, "average": True}
    stepwise = SGDRegressor(**params).partial_fit(X[:25], y[:25]).partial_fit(X[25:], y[25:])
    at_once = SGDRegressor(**params, max_iter=1, tol=None).fit(X, y)
    assert_allclose(stepwise.coef_, at_once.coef_)
    assert stepwise.t_ == at_once.t_ == 61


def test_stopping_and_refusals(rng):
    X, y = regression(rng, 200, 3, noise=0.1)
    model = SGDRegressor(early_stopping=True, random_state=0).fit(X, y)
    assert model.n_iter_ < 20 and model.score(X, y) > 0.95
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        SGDRegressor(max_iter=2).fit(X, y)
    with pytest.raises(ValueError, match="pa1"):
        SGDRegressor(learning_rate="pa1", loss="epsilon_insensitive").fit(X, y)
