import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import regression

import tamfast as tf
from tamfast.data.design import Design
from tamfast.sklearn import Ridge
from tamfast.solvers.least_squares.mixed_precision import (
    solve_in_mixed_precision,
    suits_mixed_precision,
)


@pytest.mark.parametrize("n_rows", [2041, 2050, 3000])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_refinement_reaches_the_float64_answer(rng, simd_level, n_rows, fit_intercept):
    X, y = regression(rng, n_rows, 403)
    X, weights = X + 1e3 * fit_intercept, rng.uniform(size=n_rows)
    design = Design(X, y, weights)
    if not suits_mixed_precision(design):
        pytest.skip("this SIMD level has no float32 loops")
    theta = solve_in_mixed_precision(design, 0.01, fit_intercept)[0]
    expected = tf.solve(X, y, 0.01, sample_weight=weights, fit_intercept=fit_intercept)
    assert_allclose(theta[:-1], expected.coef, rtol=0, atol=1e-11)
    assert_allclose(theta[-1], expected.intercept, rtol=1e-11)


@pytest.mark.parametrize("trouble", ["duplicate", "close", "tiny", "vanishing", "huge"])
def test_ridge_uses_float64_where_float32_is_not_enough(rng, trouble):
    X, y = regression(rng, 1500, 403)
    X[:, 0] = {
        "duplicate": X[:, 1],
        "close": X[:, 1] + 1e-4 * X[:, 0],
        "tiny": 1e-21 * X[:, 0],
        "vanishing": 1e-60 * X[:, 0],
        "huge": 1e30 * X[:, 0],
    }[trouble]
    assert_allclose(Ridge(alpha=0.0).fit(X, y).coef_, tf.solve(X, y).coef, rtol=1e-11)


def test_a_bad_value_is_still_named(rng):
    X, y = regression(rng, 1500, 403)
    X[7, 9] = np.nan
    with pytest.raises(ValueError, match="column 9, row 7"):
        Ridge().fit(X, y)
