import numpy as np
import pytest
from numpy.testing import assert_allclose
from responses import draw, every_family
from scipy import stats
from scipy.optimize import minimize_scalar

import tamfast as tf
from tamfast.effects import Factor, Linear, Offset
from tamfast.families import Quantile


def sample(rng, family, n_rows=600):
    data = {name: rng.uniform(size=n_rows) for name in ("x", "noise", "o")}
    data |= {"f": rng.integers(3, size=n_rows), "w": rng.integers(1, 4, n_rows)}
    linear = np.sin(6 * data["x"])
    return data | {"y": draw(rng, family, linear)}, linear


def rows_of(data, rows):
    return {name: column[rows] for name, column in data.items()}


@every_family
def test_linear_terms_give_the_fit_on_arrays(family, rng):
    data, _ = sample(rng, family)
    terms = [Linear("x", penalty=0.01), Factor("f"), Offset("o")]
    model = tf.AdditiveModel(terms, target="y", family=family)
    X = np.column_stack([data["x"], data["f"] == 1, data["f"] == 2])
    fit = tf.glm(X, data["y"], family, [0.01, 0, 0], sample_weight=data["w"], offset=data["o"])
    assert_allclose(model.fit(data, "w").predict(data), fit.predict(X, offset=data["o"]), atol=1e-3)
    assert_allclose(model.total_edf_, fit.edf, rtol=1e-3)


@every_family
@pytest.mark.parametrize("smoothing", ["reml", "gcv"])
def test_smoothing_finds_the_curve_and_not_the_noise(family, smoothing, rng):
    data, linear = sample(rng, family, 3000)
    model = tf.AdditiveModel("y ~ s(x) + s(noise)", family=family, smoothing=smoothing).fit(data)
    linear += stats.t(3).ppf(getattr(family, "q", 0.5))
    intercept, curve, noise = model.decompose(data).values()
    assert np.sqrt(np.mean((intercept + curve - linear) ** 2)) < 0.15
    assert np.std(noise) < 0.15 and model.total_edf_ < 16


def test_the_weight_is_the_reml_choice_of_the_final_working_model(rng):
    X = rng.normal(size=(300, 6))
    y = rng.poisson(np.exp(X @ rng.normal(scale=0.1, size=6)))
    data = dict(zip("abcdef", X.T, strict=True)) | {"y": y}
    model = tf.AdditiveModel([Linear(list("abcdef"), penalty="auto")], target="y", family="poisson")
    mean = model.fit(data).predict(data)
    z, A = np.log(mean) + y / mean - 1, np.column_stack([X, np.ones(300)])

    def reml(log_weight):
        system = A.T * mean @ A + np.diag([300 * np.exp(log_weight)] * 6 + [0])
        explained = (mean * z @ A) @ np.linalg.solve(system, mean * z @ A)
        return np.linalg.slogdet(system)[1] - 6 * log_weight - explained

    _, chosen = model.penalties_.values()
    assert_allclose(np.log(chosen), minimize_scalar(reml, bounds=(-9, 5)).x, atol=1e-3)


@pytest.mark.parametrize("family", ["gamma", "huber", Quantile(0.8)], ids=str)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_smoothing_does_not_depend_on_units(family, unit, rng):
    data, _ = sample(rng, family)
    model = tf.AdditiveModel("y ~ s(x)", family=family)
    expected = model.fit(data).predict(data)
    assert_allclose(
        model.fit(data | {"y": unit * data["y"]}).predict(data) / unit, expected, 0, 1e-3
    )


@every_family
def test_groups_are_separate_fits_unless_they_share_their_smoothing(family, rng):
    data, _ = sample(rng, family, 900)
    formula = "y ~ f(x, m=4, period=(0, 1))"
    together = tf.AdditiveModel(formula, group="f", family=family).fit(data).predict(data)
    for level in range(3):
        own = rows_of(data, data["f"] == level)
        alone = tf.AdditiveModel(formula, family=family).fit(own).predict(own)
        assert_allclose(together[data["f"] == level], alone, atol=1e-3)
    shared = tf.AdditiveModel(formula, group="f", family=family, shared_smoothing=True).fit(data)
    _, weights = shared.penalties_.values()
    assert (weights == weights[0]).all()


@pytest.mark.parametrize("family", ["huber", "quantile"])
def test_gross_outliers_spoil_neither_the_curve_nor_its_smoothing(family, rng):
    x = rng.uniform(size=2000)
    y = np.sin(6 * x) + rng.normal(scale=0.01, size=2000) + 1e8 * (np.arange(2000) % 50 == 0)
    model = tf.AdditiveModel("y ~ s(x, k=20)", family=family).fit({"x": x, "y": y})
    assert np.sqrt(np.mean((model.predict({"x": x}) - np.sin(6 * x)) ** 2)) < 0.002


@pytest.mark.parametrize("smoothing", ["reml", "gcv"])
def test_huber_on_few_rows_converges_and_does_not_chase_outliers(smoothing, rng):
    model = tf.AdditiveModel("y ~ s(x) + s(noise)", family="huber", smoothing=smoothing)
    edfs = [model.fit(sample(rng, "huber", 30)[0]).total_edf_ for _ in range(40)]
    assert np.quantile(edfs, 0.9) < 15


def test_a_quantile_fit_leaves_its_share_below(rng):
    data, _ = sample(rng, "quantile", 2000)
    model = tf.AdditiveModel("y ~ s(x)", family=Quantile(0.9)).fit(data)
    residuals = data["y"] - model.predict(data)
    assert np.mean(residuals < -1e-3) <= 0.9 <= np.mean(residuals < 1e-3)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_the_start_from_a_subsample_changes_no_answer(family, rng, monkeypatch):
    data, _ = sample(rng, family, 40_000)
    model = tf.AdditiveModel("y ~ s(x) + s(noise)", group="w", family=family)
    data["w"] = data["w"] > 1
    predictions = model.fit(data).predict(data)
    monkeypatch.setattr("tamfast.solvers.reweighting.observations._SAMPLE_SHARE", 1)
    assert_allclose(predictions, model.fit(data).predict(data), rtol=1e-3)


@every_family
def test_missing_values_are_located_or_dropped(family, rng):
    data, _ = sample(rng, family)
    rest = rows_of(data, np.arange(600) != 7)
    expected = tf.AdditiveModel("y ~ s(x) + offset(o)", family=family).fit(rest).predict(rest)
    for name in ("x", "y", "o"):
        holed = data | {name: np.where(np.arange(600) == 7, np.nan, data[name])}
        with pytest.raises(ValueError, match=f"column '{name}' has a missing value.*row 7"):
            tf.AdditiveModel("y ~ s(x) + offset(o)", family=family).fit(holed)
        model = tf.AdditiveModel("y ~ s(x) + offset(o)", family=family, missing="drop").fit(holed)
        assert_allclose(model.predict(rest), expected, atol=1e-3)


def test_an_invalid_response_and_a_separated_group_are_named(rng):
    data, _ = sample(rng, "poisson")
    with pytest.raises(ValueError, match=r"column 'y' is .* for the binomial family"):
        tf.AdditiveModel("y ~ s(x)", family="binomial").fit(data)
    data["y"][data["f"] == 2] = 0
    with pytest.warns(tf.ConvergenceWarning, match="separated in group 2") as caught:
        tf.AdditiveModel("y ~ s(x)", group="f", family="poisson").fit(data)
    assert caught[0].filename == __file__


@every_family
def test_raw_powers_of_a_year_fit_as_centred_ones(family, rng):
    years, z = np.arange(1950.0, 2021).repeat(8), rng.normal(size=568)
    data = {f"p{k}": years**k for k in range(1, 5)} | {"z": z, "sum": z + years / 35}
    data["y"] = draw(rng, family, np.cos((years - 1985) / 9))
    tf.AdditiveModel("y ~ l(p1) + l(z) + l(sum)", family=family).fit(data)
    centred = data | {f"p{k}": ((years - 1985) / 35) ** k for k in range(1, 5)}
    model = tf.AdditiveModel("y ~ l(p1) + l(p2) + l(p3) + l(p4)", family=family)
    assert_allclose(model.fit(data).predict(data), model.fit(centred).predict(centred), atol=1e-3)


@every_family
def test_terms_are_centred_under_the_users_weights(family, rng, tmp_path):
    data, _ = sample(rng, family)
    model = tf.AdditiveModel("y ~ l(o) + s(x)", group="f", family=family)
    model.fit(data, sample_weight=data["w"]).save(tmp_path / "model")
    for parts in (each.decompose(data) for each in (model, tf.load(tmp_path / "model"))):
        for name in ("l(o)", "s(x)"):
            assert_allclose(np.bincount(data["f"], parts[name] * data["w"]), 0, atol=1e-9)
