import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import xlogy

import tamfast as tf
from tamfast.data.design import Design
from tamfast.solvers.families import FAMILIES, Family, as_family
from tamfast.solvers.reweighting.losses import open_loss
from tamfast.solvers.reweighting.observations import Observations

WIDTH = 0.7
DEVIANCES = {
    "gaussian": lambda y, t: (y - t) ** 2,
    "binomial": lambda y, t: 2 * (mpmath.log1p(mpmath.exp(t)) - y * t + plogp(y) + plogp(1 - y)),
    "poisson": lambda y, t: 2 * (plogp(y) - y * t - y + mpmath.exp(t)),
    "gamma": lambda y, t: 2 * (y / mpmath.exp(t) - 1 - mpmath.log(y) + t),
    "huber": lambda y, t: (y - t) ** 2 - max(abs(y - t) - WIDTH, 0) ** 2,
    "quantile": lambda y, t: mpmath.hypot(y - t, WIDTH),
}


def plogp(p):
    return p * mpmath.log(p) if p else 0


def test_every_family_has_a_loss():
    assert set(FAMILIES) == set(DEVIANCES)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_row_has_the_deviance_and_the_derivatives_of_its_formula(name, simd_level, rng):
    linear = np.append(rng.normal(scale=3, size=20), [-15, 15, -0.0, 1e-9])
    y = np.resize([0.25, 1, 1e-30 if name == "gamma" else 0], len(linear))
    design = Design(linear[:, None, None], y[:, None])
    data = Observations(design.rows, design.y, None, None, None, False, design.check_values)
    loss = open_loss(data, as_family(name))
    loss.parameters[:] = WIDTH
    model = loss.evaluate(np.tile([1.0, 0.0], (len(y), 1)))
    with mpmath.workdps(60):
        series = [
            mpmath.taylor(lambda t, y=y: DEVIANCES[name](mpmath.mpf(y), t), at, 2)
            for y, at in zip(y, linear, strict=True)
        ]
    deviances, slopes, curvatures = np.array(series, float).T
    assert_allclose(model.deviances, deviances, rtol=1e-13)
    assert_allclose(np.sqrt(model.squared_scores), abs(slopes) / 2, rtol=1e-13)
    scores = model.crosses[:, 1, 2] - linear * model.working_weights
    assert_allclose(scores, -slopes / 2, rtol=1e-9, atol=1e-14)
    if loss.memory is None:
        assert_allclose(model.working_weights, np.maximum(curvatures, 5e-10 * abs(slopes)), 1e-13)


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 3)), min_size=1), st.integers(0, 8))
def test_weighted_quantile_is_that_of_repeated_values(pairs, eighths):
    values, weights = np.array(pairs).T
    repeated, share = values.repeat(weights).astype(float), eighths / 8
    expected = np.quantile(repeated, share, method="averaged_inverted_cdf")
    for y, own in [(values.astype(float), weights), (repeated, None)]:
        design = Design(y, y, own)
        data = Observations(design.rows, y, own, None, None, False, design.check_values)
        assert data.quantiles(y, share) == expected


class Geometric(Family):
    """A family with no loop of its own: counts of variance mean + mean**2."""

    name = "geometric"
    known_scale = 1.0
    limits = (0.0, np.inf)
    link, inverse_link = np.log, np.exp

    def terms(self, y, linear):
        mean = np.exp(linear)
        deviance = 2 * (xlogy(y, y / mean) - (1 + y) * np.log((1 + y) / (1 + mean)))
        return deviance, (y - mean) / (1 + mean), (1 + y) * mean / (1 + mean) ** 2


@pytest.mark.parametrize("n_rows", [301, 20_000])
def test_numpy_formulas_are_enough_for_a_family(n_rows, rng, monkeypatch):
    monkeypatch.setitem(FAMILIES, "geometric", Geometric)
    x, offset = rng.normal(size=(2, n_rows))
    y = rng.geometric(1 / (1 + np.exp(x / 2 + offset))) - 1
    fit = tf.glm(x, y, "geometric", offset=offset)
    peer = sm.GLM(y, sm.add_constant(x), sm.families.NegativeBinomial(alpha=1), offset=offset)
    peer = peer.fit(tol=1e-12, tol_criterion="params")
    found = [fit.intercept, *fit.coef, *fit.stderr, fit.deviance]
    assert_allclose(found, [*peer.params, peer.bse[1], peer.deviance], atol=1e-8)
    data = {"x": x, "y": y, "o": offset}
    model = tf.AdditiveModel("y ~ l(x) + offset(o)", family="geometric").fit(data)
    assert_allclose(model.predict(data), peer.fittedvalues, rtol=1e-6)
