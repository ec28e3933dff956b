import numpy as np
import pytest
from additive_oracles import (
    b_splines,
    dense_model,
    difference_penalty,
    hat_matrix,
    rows_of,
    sample_frame,
    unit,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tamfast as tf

FORMULA = "y ~ s(x) + s(z, k=6) + c(kind, ap='auto')"
each_criterion = pytest.mark.parametrize("smoothing", ["reml", "gcv"])


def dense_score(smoothing, frame, weights, penalties):
    blocks = [
        (b_splines(unit(frame["x"])), penalties[0] * difference_penalty(13)),
        (b_splines(unit(frame["z"]), 6), penalties[1] * difference_penalty(9)),
        (np.eye(3)[frame["level"]], penalties[2]),
    ]
    y, n, hat = frame["y"], len(weights), hat_matrix(blocks, weights)
    residuals = y - hat @ y
    if smoothing == "gcv":
        return n * np.log(weights @ residuals**2 / (n - hat.trace()) ** 2)
    design, penalty = dense_model(blocks, weights)
    # Two constants repeat the intercept; the intercept and two slopes are unpenalized.
    values = np.linalg.eigvalsh((design.T * weights) @ design + penalty)[2:]
    return (
        (n - 3) * np.log(weights @ (y * residuals))
        + np.log(values).sum()
        - np.log(penalties) @ [11, 7, 3]
    )


@each_criterion
@pytest.mark.parametrize("shared", [False, True])
def test_the_chosen_weights_minimise_the_dense_criterion(smoothing, shared):
    frame = sample_frame(240)
    frame["w"] = 0.2 + frame["v"]
    model = tf.AdditiveModel(FORMULA, group="site", smoothing=smoothing, shared_smoothing=shared)
    chosen = np.hstack(list(model.fit(frame, "w").penalties_.values())[1:])
    parts = [rows_of(frame, frame["site"] == site) for site in model.groups_]
    assert shared == (chosen[0] == chosen[1]).all()
    for own in [[0, 1]] if shared else [[0], [1]]:
        scores = [
            sum(
                dense_score(smoothing, parts[g], parts[g]["w"], chosen[g] * np.exp(step))
                for g in own
            )
            for step in np.vstack([np.zeros(3), 0.03 * np.eye(3), -0.03 * np.eye(3)])
        ]
        assert scores[0] < min(scores[1:]) + 1e-5


@each_criterion
@given(exponents=st.tuples(*[st.integers(-100, 100)] * 3), origin=st.sampled_from([0, -3, 5e4]))
def test_units_and_origins_change_no_fit(smoothing, exponents, origin):
    frame, (x_unit, y_unit, w_unit) = sample_frame(80), 10.0 ** np.array(exponents) ** [1, 1, 0]
    moved = frame | {"x": (frame["x"] + origin) * x_unit, "y": (frame["y"] + origin) * y_unit}
    model = tf.AdditiveModel(FORMULA, smoothing=smoothing)
    expected = model.fit(frame).predict(frame)
    found = model.fit(moved, np.full(80, w_unit * 10.0 ** (exponents[2] / 2))).predict(moved)
    assert_allclose(found / y_unit - origin, expected, atol=1e-6)


@each_criterion
@pytest.mark.parametrize("n_rows", [1, 2, 3, 4, 6, 12])
def test_fewer_rows_than_coefficients(smoothing, n_rows):
    frame = sample_frame(n_rows)
    model = tf.AdditiveModel("y ~ s(x, k=20) + s(z) + f(v)", smoothing=smoothing).fit(frame)
    assert model.total_edf_ <= n_rows + 1e-6
    assert np.abs(model.predict(frame) - frame["y"]).max() <= np.ptp(frame["y"]) + 1e-12
    assert model.degenerate_ == (n_rows <= 3)


def test_few_distinct_values(rng):
    x = np.repeat([1, 2, 3, 4], 10)
    model = tf.AdditiveModel("y ~ s(x)").fit({"x": x, "y": x % 2 + rng.normal(size=40) / 100})
    assert 3.9 < model.total_edf_ <= 4 + 1e-6


@each_criterion
def test_exact_and_constant_targets(smoothing):
    x = np.linspace(0, 1, 100)
    for y in (0 * x + 4, 2 * x - 1, x**3):
        model = tf.AdditiveModel("y ~ s(x)", smoothing=smoothing).fit({"x": x, "y": y})
        assert_allclose(model.predict({"x": x}), y, atol=1e-7)


def test_a_straight_effect_is_smoothed_to_a_line():
    model = tf.AdditiveModel("y ~ s(x) + s(z) + s(v) + c(kind)").fit(sample_frame(2000))
    assert model.edf_["s(v)"] < 1.01 < 6 < model.edf_["s(x)"]
    assert_allclose([model.edf_["intercept"], model.edf_["c(kind)"]], [1, 2])


def test_each_level_of_by_gets_its_own_weight(rng):
    frame = sample_frame(900)
    frame["y"] = np.sin(12 * frame["x"]) * (frame["kind"] == "a") + rng.normal(size=900) / 10
    weights = tf.AdditiveModel("y ~ s(x, by=kind)").fit(frame).penalties_["s(x):kind"]
    assert weights[0] == 0
    assert 100 * weights[1] < weights[2:].min()


def test_an_adaptive_penalty_follows_a_local_feature(rng):
    x = np.linspace(0, 1, 600)
    truth = np.exp(-(((x - 0.8) * 40) ** 2))
    frame = {"x": x, "y": truth + rng.normal(size=600) / 10}
    plain, adaptive = (
        np.std(tf.AdditiveModel(f"y ~ s(x, k=60, m_pen={m})").fit(frame).predict(frame) - truth)
        for m in (1, 8)
    )
    assert adaptive < 0.75 * plain


def test_a_stated_weight_is_kept_and_fixed_smoothing_fills_the_rest():
    for smoothing in ("reml", "fixed"):
        model = tf.AdditiveModel("y ~ s(x, ap=-2) + s(z) + l(v)", smoothing=smoothing)
        weights = model.fit(sample_frame()).penalties_
        assert (weights["s(x)"], weights["l(v)"]) == (0.01, 0)
        assert (weights["s(z)"] == 1e-9) == (smoothing == "fixed")


@each_criterion
@pytest.mark.parametrize("others", ["", "s(x) + l(v) +", "s(x, ap=-3) + c(kind, ap=-2) +"])
@pytest.mark.parametrize("options", [{}, {"intercept_penalty": 0.1}, {"group": "site"}])
def test_many_levels_solved_apart_give_the_dense_fit(smoothing, others, options, rng, monkeypatch):
    frame = sample_frame(600) | {"shop": rng.integers(0, 90, 600), "w": rng.uniform(1, 3, 600)}
    frame["y"] += np.sin(frame["shop"])

    def fit():
        formula = f"y ~ {others} c(shop, ap='auto')"
        return tf.AdditiveModel(formula, smoothing=smoothing, **options).fit(frame, "w")

    apart = fit()
    monkeypatch.setattr("tamfast.solvers.plan._FEWEST_APART", 1000)
    dense = fit()
    assert apart._fitted.layout.plan.n_apart > 0 == dense._fitted.layout.plan.n_apart
    assert_allclose(apart.predict_interval(frame), dense.predict_interval(frame), atol=1e-6)
    assert_allclose(apart.edf_["c(shop)"], dense.edf_["c(shop)"], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"intercept_penalty": 0.1}, {"group": "site"}])
@pytest.mark.parametrize(
    "terms",
    [
        "c(shop)",
        "s(x) + c(kind) + c(shop) + l(v)",
        "c(shop, n_cat=99) + c(chain) + l(size) + s(x)",
        "c(chain) + l(size) + c(shop)",
        "s(x) + c(shop, by=v)",
    ],
)
def test_unpenalized_levels_taken_first_give_the_dense_fit(terms, options, rng, monkeypatch):
    # One shop is the largest in each group, and so the reference level.
    shop = rng.integers(-20, 90, 900).clip(0)
    frame = sample_frame(900) | {"shop": shop, "chain": shop % 4, "size": np.cos(shop)}
    weights = rng.uniform(1, 3, 900)
    first = tf.AdditiveModel(f"y ~ {terms}", **options).fit(frame, weights)
    monkeypatch.setattr("tamfast.solvers.plan._FEWEST_APART", 1000)
    dense = tf.AdditiveModel(f"y ~ {terms}", **options).fit(frame, weights)
    assert_allclose(first.predict_interval(frame), dense.predict_interval(frame), atol=1e-6)
    for name, coefs in dense.coef_.items():
        assert_allclose(first.coef_[name], coefs, atol=1e-5)
        assert_allclose(first.edf_[name], dense.edf_[name], atol=1e-5)


def test_thousands_of_equal_levels_leave_one_reference(rng):
    frame = {"shop": np.arange(3000).repeat(3), "y": rng.normal(size=9000)}
    model = tf.AdditiveModel("y ~ c(shop)").fit(frame, np.full(9000, 0.1))
    assert model.total_edf_ == 3000
    assert_allclose(model.predict(frame)[::3], frame["y"].reshape(-1, 3).mean(axis=1), atol=1e-9)


def test_a_large_system_in_threads_has_the_dense_edf(rng):
    a, b = rng.integers(0, 520, (2, 6000))
    frame = {"a": a, "b": b, "y": np.sin(a) + np.cos(b) + rng.normal(size=6000)}
    model = tf.AdditiveModel("y ~ c(a, ap='auto') + c(b, ap='auto')").fit(frame)
    design = np.hstack([np.eye(520)[a], np.eye(520)[b]])
    gram = np.cov(design.T, bias=True)
    penalty = np.repeat([model.penalties_["c(a)"], model.penalties_["c(b)"]], 520)
    edfs = np.linalg.solve(gram + np.diag(penalty), gram).diagonal()
    assert_allclose(model.edf_["c(a)"], edfs[:520].sum())
    assert 0.7 < 6000 * penalty[0] / 2 < 1.4  # The noise variance over that of a sine.


@each_criterion
def test_shared_smoothing_is_the_same_on_any_threads(smoothing, rng):
    frame = sample_frame(4000) | {"site": rng.integers(0, 40, 4000)}
    model = tf.AdditiveModel(FORMULA, group="site", smoothing=smoothing, shared_smoothing=True)
    found = []
    try:
        for n_threads in (1, 3):
            tf.set_num_threads(n_threads)
            found.append(model.fit(frame).predict(frame))
    finally:
        tf.set_num_threads(None)
    assert_allclose(*found, atol=1e-8)
