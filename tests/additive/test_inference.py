import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from additive_oracles import sample_frame
from model_files import EVERY_TERM, rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.stats.anova import anova_lm

import tamfast as tf


def make_frame(rng, n_rows, n_groups=1):
    frame = pd.DataFrame(rng.random((n_rows * n_groups, 2)), columns=["x", "z"])
    frame["g"] = np.arange(len(frame)) % n_groups
    frame["day"] = rng.choice(list("abcd"), len(frame))
    frame["w"] = rng.choice([1.0, 9.0], len(frame))
    frame["mean"] = np.sin(6 * frame.x) + frame.z + 0.2 * (frame.day == "b")
    frame["y"] = frame["mean"] + 0.5 * rng.normal(size=len(frame))
    return frame


def test_a_parametric_model_agrees_with_statsmodels(rng):
    frame = make_frame(rng, 120, 2).assign(z=lambda f: 1e4 + 50 * f.z)
    model = tf.AdditiveModel("y ~ l(x) + l(z, raw=True) + c(day)", group="g").fit(frame, "w")
    for g, own in frame.groupby("g"):
        peer = smf.wls("y ~ x + z + C(day)", own, weights=own.w).fit()
        assert_allclose(model.noise_variance_[g], peer.scale)
        assert_allclose(model.log_likelihood(frame, "w")[g], peer.llf)
        assert_allclose(model.aic(frame, "w")[g], peer.aic + 2)
        predicted = peer.get_prediction(own, weights=own.w)
        assert_allclose(model.predict_interval(own, 0.9, "w"), predicted.conf_int(True, 0.1))
        assert_allclose(model.predict_interval(own, kind="confidence"), predicted.conf_int())
        hat = (np.linalg.qr(peer.model.wexog)[0] ** 2).sum(axis=1)
        assert_allclose(model.leverage(frame, "w")[own.index], hat)
        table = model.summary(g)
        assert_allclose(table["slope"][1:3], peer.params[["x", "z"]])
        assert_allclose(table["stderr"][1:3], peer.bse[["x", "z"]])
        tests = anova_lm(peer, typ=2)["PR(>F)"][["x", "z", "C(day)"]]
        assert_allclose(table["p"][1:], tests, rtol=1e-5)
        robust = model.robust_stderr(frame, "w")["l(z)"][g] / model.stderr_["l(z)"][g]
        assert_allclose(robust, peer.HC3_se["z"] / peer.bse["z"])


@pytest.mark.parametrize("tam_compatible", [False, True])
def test_a_smooth_models_hat_matrix_is_what_refits_show(rng, tam_compatible):
    frame = make_frame(rng, 40)
    formula = "y ~ s(x, k=6, ap=-3) + te(s(z, k=2), c(day), ap=-2) + l(z, ap=-1)"
    model = tf.AdditiveModel(formula, smoothing="fixed", tam_compatible=tam_compatible)
    units = (model.fit(frame.assign(y=unit), "w") for unit in np.eye(40))
    columns = [(m.predict(frame), np.hstack(list(m.coef_.values()))) for m in units]
    hat, smoother = (np.array(part).T for part in zip(*columns, strict=True))
    found = model.fit(frame, "w").diagnostics(frame, "w")
    assert_allclose([found.leverage, model.leverage(frame, "w")], [hat.diagonal()] * 2, rtol=1e-6)
    assert_allclose(found.studentized**2 * (1 - hat.diagonal()) * model.noise_variance_,
                    frame.w * found.residuals**2, rtol=1e-6)  # fmt: skip
    robust = np.hstack(list(model.robust_stderr(frame, "w", kind="HC0").values()))
    assert_allclose(robust, np.linalg.norm(smoother * found.residuals, axis=1), rtol=1e-5)
    stderr = np.hstack(list(model.stderr_.values()))
    assert_allclose(model.covariance_.diagonal(), stderr**2)


def test_intervals_cover_with_each_groups_own_noise(rng):
    frame = make_frame(rng, 300, 200)
    frame["y"] = frame["mean"] + (0.1 + frame.g % 2) * rng.normal(size=len(frame))
    train, test = frame[:40_000], frame[40_000:]
    model = tf.AdditiveModel("y ~ s(x) + l(z) + c(day)", group="g").fit(train)
    for kind, truth, slack in [("prediction", test.y, 0.01), ("confidence", test["mean"], 0.03)]:
        lower, upper = model.predict_interval(test, 0.9, kind=kind).T
        assert_allclose(truth.between(lower, upper).groupby(test.g % 2).mean(), 0.9, atol=slack)


@pytest.mark.parametrize("smoothing", ["reml", "gcv"])
@pytest.mark.parametrize("term", ["s(u)", "te(s(u, k=2), s(w, k=2))", "c(v, ap='auto')"])
def test_p_values_of_pure_noise_are_calibrated(rng, term, smoothing):
    frame = make_frame(rng, 100, 1500)
    frame["u"], frame["w"] = frame.x + rng.random(len(frame)), rng.random(len(frame))
    frame["v"] = rng.integers(8, size=len(frame))
    formula = f"y ~ s(x) + l(z) + c(day) + {term}"
    *_, p = tf.AdditiveModel(formula, group="g", smoothing=smoothing).fit(frame).p_values_.values()
    assert 0.035 < np.mean(p < 0.05) < 0.075
    assert 0.45 < np.mean(p < 0.5) < 0.55


def test_p_values_see_a_wiggle_with_no_trend(rng):
    x = rng.random(300)
    frame = {"x": x, "y": np.cos(8 * np.pi * x) + rng.normal(size=300)}
    assert tf.AdditiveModel("y ~ s(x, k=20)").fit(frame).p_values_["s(x)"] < 1e-10


def test_dropped_and_weightless_rows_count_for_nothing(rng):
    frame = make_frame(rng, 60, 2)
    frame.loc[0, "x"], frame.loc[1, "g"], frame.loc[2, "y"], frame.loc[3, "w"] = (*[np.nan] * 3, 0)
    model, clean = (tf.AdditiveModel("y ~ s(x)", group="g", missing="drop") for _ in range(2))
    model.fit(frame, "w"), clean.fit(frame[4:], "w")
    assert_allclose(model.aic(frame, "w"), clean.aic(frame[4:], "w"))
    assert_allclose(model.leverage(frame, "w"), np.pad(clean.leverage(frame[4:], "w"), (4, 0)))
    assert_allclose(
        model.robust_stderr(frame, "w")["s(x)"], clean.robust_stderr(frame[4:], "w")["s(x)"]
    )
    assert np.isnan(model.predict_interval(frame)).any(axis=1).nonzero()[0].tolist() == [0, 1]


def test_degenerate_groups_spoil_no_other(rng):
    frame = make_frame(rng, 50, 2)
    frame.loc[frame.g == 1, "x"], frame.loc[1, "g"] = 0.5, 2
    model = tf.AdditiveModel("y ~ s(x) + l(z)", group="g").fit(frame)
    alone = tf.AdditiveModel("y ~ s(x) + l(z)").fit(frame[frame.g == 0])
    assert_allclose(model.p_values_["s(x)"], [alone.p_values_["s(x)"], np.nan, np.nan])
    assert "degenerate_" in str(model.summary())


def test_what_the_data_leave_open_has_infinite_errors(rng):
    frame = make_frame(rng, 80, 3)
    frame.loc[frame.g == 1, "x"] = 0.5
    frame["u"] = np.where(frame.g == 2, 3 * frame.z, rng.random(240))
    model = tf.AdditiveModel("y ~ s(x) + l(z) + l(u) + c(day)", group="g").fit(frame)
    assert np.isfinite(model.predict_interval(frame)).all()
    for changed, group in [(frame.assign(x=frame.x + 0.1), 1), (frame.assign(u=frame.u + 0.1), 2)]:
        assert_array_equal(np.isinf(model.predict_interval(changed)).all(axis=1), frame.g == group)
    for errors in [model.stderr_, model.robust_stderr(frame)]:
        assert np.isinf(errors["l(u)"]).ravel().tolist() == [False, False, True]
        assert np.isfinite(errors["c(day)"]).all()


@pytest.mark.parametrize("term", [*EVERY_TERM, "l(x) + s(x)", "s(x, by=kind) + c(kind)"])
def test_ordinary_new_rows_have_finite_intervals(term):
    model, new = tf.AdditiveModel(f"y ~ l(v) + {term}", group="g").fit(rows(300, 0)), rows(99, 1)
    assert np.isfinite(model.predict_interval(new | {"x": 3 * new["x"] - 1})).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
def test_forgotten_weights_that_average_one_are_refused(rng, family):
    frame = make_frame(rng, 200).assign(y=rng.poisson(3, 200) + 1, w=[0.5, 1.5] * 100)
    model = tf.AdditiveModel("y ~ s(x)", family=family).fit(frame, "w")
    with pytest.raises(ValueError, match="with their sample_weight"):
        model.log_likelihood(frame)


def test_a_refit_or_a_pickle_has_its_own_uncertainty(rng):
    frame = make_frame(rng, 50)
    model = tf.AdditiveModel("y ~ s(x)").fit(frame)
    first = model.predict_interval(frame)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_interval(frame), first)
    assert_allclose(model.fit(frame.assign(y=10 * frame.y)).predict_interval(frame), 10 * first)


def test_an_intercept_alone(rng):
    frame = make_frame(rng, 50)
    model = tf.AdditiveModel([], target="y").fit(frame)
    assert_allclose(model.stderr_["intercept"], frame.y.sem())
    assert model.summary()["term"] == ["intercept"]


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_other_families_agree_with_statsmodels(rng, family):
    frame = make_frame(rng, 300).assign(o=rng.random(300) / 4)
    mean, trials = np.exp(frame.z - 1.5), frame.w.astype(int)
    frame["y"], peer_family = {
        "binomial": (rng.binomial(trials, mean) / trials, sm.families.Binomial()),
        "poisson": (rng.poisson(mean * trials) / trials, sm.families.Poisson()),
        "gamma": (rng.gamma(trials, mean / trials), sm.families.Gamma(sm.families.links.Log())),
    }[family]
    formula = "y ~ l(z, scaled=1, raw=True) + c(day) + offset(o)"
    model = tf.AdditiveModel(formula, family=family).fit(frame, "w")
    peer = smf.glm(
        "y ~ z + C(day)", frame, family=peer_family, var_weights=frame.w, offset=frame.o
    ).fit(tol=1e-12)
    assert_allclose(model.noise_variance_, peer.scale, rtol=1e-5)
    assert_allclose(model.summary()["stderr"][1], peer.bse["z"], rtol=1e-5)
    assert_allclose(model.leverage(frame, "w"), peer.get_hat_matrix_diag(False), rtol=1e-5)
    ends = model.predict_interval(frame, kind="confidence")
    assert_allclose(
        ends,
        peer.get_prediction(frame, offset=frame.o).conf_int(),
        rtol=3e-3 if family == "gamma" else 1e-5,
    )
    fitted, shape = peer.fittedvalues, trials / peer.scale
    densities = {
        "binomial": lambda: stats.binom.logpmf((frame.y * trials).round(), trials, fitted),
        "poisson": lambda: stats.poisson.logpmf((frame.y * trials).round(), trials * fitted),
        "gamma": lambda: stats.gamma.logpdf(frame.y, shape, scale=fitted / shape),
    }[family]()
    assert_allclose(model.log_likelihood(frame, "w"), densities.sum(), rtol=1e-6)
    scores = peer.model.exog.T * (peer.resid_working * peer.model.weights).to_numpy()
    robust = np.linalg.norm(peer.normalized_cov_params.loc["z"] @ scores)
    assert_allclose(model.robust_stderr(frame, "w", kind="HC0")["l(z)"], robust, rtol=1e-5)
    with pytest.raises(ValueError, match="kind='confidence'"):
        model.predict_interval(frame)


def test_p_values_of_counts_are_calibrated(rng):
    frame = make_frame(rng, 150, 800)
    frame["y"] = rng.poisson(np.exp(1 + frame.z))
    model = tf.AdditiveModel("y ~ s(x) + l(z)", group="g", family="poisson").fit(frame)
    assert 0.03 < np.mean(model.p_values_["s(x)"] < 0.05) < 0.075


@pytest.mark.parametrize("family", ["huber", "quantile"])
def test_a_loss_with_no_distribution_reports_no_uncertainty(rng, family):
    frame = make_frame(rng, 200)
    model = tf.AdditiveModel("y ~ s(x) + l(z)", family=family).fit(frame)
    assert list(model.summary().columns) == ["term", "edf", "slope", "penalty"]
    assert model.partial_effects()[0].half_widths is None
    with pytest.raises(ValueError, match="no model of the noise"):
        model.predict_interval(frame, kind="confidence")


def test_bad_input_is_refused(rng):
    frame = make_frame(rng, 50)
    model = tf.AdditiveModel("y ~ s(x)").fit(frame, "w")
    for call, message in [
        (lambda: model.aic(frame), "with their sample_weight"),
        (lambda: model.leverage(frame.assign(x=np.nan), "w"), "column 'x' has a missing"),
        (lambda: model.robust_stderr(frame.assign(y=np.nan), "w"), "column 'y' has a missing"),
        (lambda: model.predict_interval(frame, 90), "level must"),
        (lambda: model.summary("a"), "no groups"),
        (tf.AdditiveModel("y ~ s(x)").summary, "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_noise_estimates_follow_from_the_residuals_and_the_edf():
    frame = sample_frame()
    model = tf.AdditiveModel("y ~ s(x) + c(kind)").fit(frame)
    rss, left = ((frame["y"] - model.predict(frame)) ** 2).sum(), 300 - model.total_edf_
    assert_allclose(model.residual_df_, left)
    assert_allclose(model.ml_noise_variance_, rss / 300)
    assert_allclose(model.residual_sd_, np.sqrt(rss / left))
