"""Reweighted fits with few rows, cancelling coefficients and wild first steps."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from responses import draw
from scipy.optimize import linprog

import tamfast as tf
from tamfast.families import Quantile

pytestmark = pytest.mark.filterwarnings("error::tamfast.ConvergenceWarning")
MEDIAN_SIZE_OF_NORMAL = 0.6744897501960817


def powers_of_years(rng, n_rows, degree=6):
    """Raw powers, an orthonormal basis of their span with the ones, and years scaled to +-1."""
    years = rng.uniform(1950, 2020, n_rows)
    X, basis = np.vander(years, degree + 1)[:, :-1], []
    # The powers are rounded, so only exact arithmetic finds their own span.
    for column in (np.ones(n_rows), *X.T):
        left = np.array([Fraction(value) for value in column])
        for other in basis:
            left -= other * (left @ other / (other @ other))
        basis.append(left)
    Q = np.array(basis, float).T
    return X, Q / np.linalg.norm(Q, axis=0), (years - 1985) / 35


def exact_link(fit, X):
    exact = np.vectorize(Fraction, [object])
    return (exact(X) @ exact(fit.coef) + Fraction(fit.intercept)).astype(float)


@pytest.mark.parametrize("seed", [36, 111, 159, 182, 193])
def test_additive_huber_finds_its_scale_where_most_rows_can_be_fitted_exactly(seed):
    rng = np.random.default_rng(seed)
    data = {"x": rng.random(30)}
    data["y"] = np.sin(6 * data["x"]) + 0.3 * rng.normal(size=30)
    model = tf.AdditiveModel("y ~ s(x, k=22)", family="huber", smoothing="fixed").fit(data)
    residuals = data["y"] - model.predict(data)
    threshold = 1.345 * np.median(abs(residuals)) / MEDIAN_SIZE_OF_NORMAL
    scores = residuals.clip(-threshold, threshold) / threshold
    # The penalty leaves straight lines free. An additive fit resolves 1e-6 of y in each row.
    assert_allclose([scores.sum(), scores @ data["x"]], 0, atol=0.01 + 3e-5 / threshold)


@pytest.mark.parametrize("shape", [(4, 2), (16, 11), (30, 27), (120, 110)])
@pytest.mark.parametrize("penalty", [1e-6, 1e-3])
def test_huber_reaches_its_fixed_point_with_few_rows_for_each_column(shape, penalty, rng):
    X = rng.normal(size=(3 if shape[0] > 100 else 20, *shape))
    y = X.sum(axis=2) + rng.standard_t(3, X.shape[:2])
    fit = tf.glm(X, y, "huber", penalty)
    residuals, thresholds = y - fit.predict(X), 1.345 * fit.scale[:, None]
    assert_allclose(
        np.median(abs(residuals), axis=1) / MEDIAN_SIZE_OF_NORMAL, fit.scale, 1e-4, 1e-7
    )
    scores = residuals.clip(-thresholds, thresholds)
    gradients = np.einsum("pi,pij->pj", scores, X) - shape[0] * penalty * fit.coef
    assert_allclose(gradients / thresholds, 0, atol=1e-3)


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("seed", range(3))
def test_a_quantile_fit_of_raw_powers_is_optimal_but_for_rounding(q, seed):
    rng = np.random.default_rng(seed)
    X, Q, unit = powers_of_years(rng, 100)
    y = np.sin(5 * unit) + 0.3 * rng.normal(size=100)
    fit = tf.glm(X, y, Quantile(q))
    residuals = y - exact_link(fit, X)
    least = -linprog(-y, A_eq=Q.T, b_eq=np.zeros(7), bounds=(q - 1, q)).fun
    assert fit.rank == 7
    assert residuals @ (q - (residuals < 0)) - least < 5e-15 * abs(fit.intercept) + 2e-5


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
@pytest.mark.parametrize("seed", range(4))
def test_slow_steps_on_raw_powers_are_not_taken_for_rounding(family, seed):
    rng = np.random.default_rng(seed)
    X, Q, unit = powers_of_years(rng, 100)
    y = draw(rng, family, 3 * np.sin(5 * unit)) ** (4 if family == "gamma" else 1)
    weights = 10 ** rng.uniform(-2, 2, 100)
    fit, expected = (tf.glm(Z, y, family, sample_weight=weights) for Z in (X, Q[:, 1:]))
    assert_allclose(fit.deviance, expected.deviance, rtol=1e-4)


def test_separation_is_found_on_raw_powers(rng):
    X, _, unit = powers_of_years(rng, 30, 5)
    with pytest.warns(tf.ConvergenceWarning, match="separated"):
        fit = tf.glm(X, unit > 0, "binomial")
    assert_allclose(fit.predict(X), unit > 0, atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_steps_that_overflow_are_not_taken(seed):
    rng = np.random.default_rng(seed)
    x, weights = rng.uniform(-1, 1, 30), 10 ** rng.uniform(-3, 3, 30)
    X, y = np.vander(x, 5)[:, :-1], draw(rng, "gamma", 8 * np.sin(5 * x)) ** 4
    scores = weights * (y / tf.glm(X, y, "gamma", sample_weight=weights).predict(X) - 1)
    assert_allclose(np.append(scores @ X, scores.sum()) / weights.sum(), 0, atol=1e-6)
