"""Ill-conditioned straight lines, against least squares on a sound basis of their span."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import tamfast as tf

POWERS = ["x1", "x2", "x3", "x4"]
LINES = "l(x1) + l(x2) + l(x3) + l(x4)"


def years(n_rows=400, seed=0, first=1990):
    rng = np.random.default_rng(seed)
    year = np.sort(rng.integers(first, first + 31, n_rows)).astype(float)
    frame = pd.DataFrame({name: year ** (1 + i) for i, name in enumerate(POWERS)})
    frame["kind"], frame["w"] = rng.integers(0, 3, n_rows), rng.uniform(0.5, 2, n_rows)
    return frame.assign(y=np.sin(year / 4) + frame.kind + rng.normal(size=n_rows) / 10)


def basis(frame):
    u = (frame.x1 - frame.x1.mean()) / 15
    return np.column_stack([np.vander(u, 5), frame.kind == 1, frame.kind == 2])


def oracle(frame, weights=1.0):
    root = np.sqrt(np.broadcast_to(weights, len(frame)))
    return basis(frame) @ np.linalg.lstsq(basis(frame) * root[:, None], frame.y * root)[0]


def model(terms=LINES, **options):
    return tf.AdditiveModel(f"y ~ c(kind) + {terms}", **options)


@pytest.mark.parametrize(
    "terms",
    [LINES, LINES.replace(")", ", raw=True)"), "l(x4) + l(x2) + l(x3) + l(x1)", LINES + " + l(x2)"],
)
def test_raw_powers_are_least_squares(terms):
    frame = years()
    fit = model(terms).fit(frame, "w")
    assert_allclose(fit.predict(frame), oracle(frame, frame.w), atol=1e-5)
    assert fit.total_edf_ == 7
    assert np.isfinite(fit.predict_interval(frame)).all()


def test_reports_are_of_the_users_columns():
    frame = years()
    fit = tf.AdditiveModel("y ~ " + LINES.replace(")", ", scaled=1, raw=True)")).fit(frame)
    exact = tf.solve(frame[POWERS], frame.y)
    assert_allclose(np.hstack(list(fit.coef_.values()))[1:], exact.coef, rtol=1e-5)
    assert_allclose(np.hstack(list(fit.stderr_.values()))[1:], exact.stderr, rtol=1e-5)
    assert_allclose(fit.predict_interval(frame), exact.predict_interval(frame), atol=1e-4)
    assert_allclose(fit.leverage(frame), exact.leverage(frame), rtol=1e-4)
    parts = fit.decompose(frame)
    assert_allclose(parts["l(x2)"], exact.coef[1] * (frame.x2 - frame.x2.mean()), rtol=1e-5)
    p_values = 2 * stats.t.sf(np.abs(exact.coef / exact.stderr), len(frame) - 5)
    assert_allclose(list(fit.p_values_.values()), p_values, rtol=1e-3)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(size=st.integers(8, 250), seed=st.integers(0, 99), repeats=st.booleans())
def test_chunks_of_a_few_years_each_merge(size, seed, repeats):
    frame = years(seed=seed).eval("total = x1 + x2 / 7")
    chunks = [frame[start : start + size] for start in range(0, len(frame), size)]
    fit = model(LINES + " + l(total)" * repeats).fit_chunks(chunks)
    assert_allclose(fit.predict(frame), oracle(frame), atol=1e-4)
    assert fit.total_edf_ == 7


@pytest.mark.parametrize("n_first", [20, 200])
def test_updates_and_files(n_first, tmp_path):
    frame = years()
    model().fit(frame[:n_first]).save(tmp_path / "model")
    fit = tf.load(tmp_path / "model")
    for start in range(n_first, len(frame), 10):
        fit.partial_fit(frame[start : start + 10])
    assert_allclose(fit.predict(frame), oracle(frame), atol=1e-4)


def test_each_group_has_its_own_mixing_and_so_does_a_new_one():
    parts = [years(first=first).assign(site=first) for first in (-15, 1000, 1990)]
    fit = model(group="site").fit(pd.concat(parts[::2]))
    fit.partial_fit(parts[1]).partial_fit(parts[0])
    for part in parts:
        assert_allclose(fit.predict(part), oracle(part), atol=1e-4)


def test_a_rolling_backtest_is_a_refit():
    frame = years(600)
    found = tf.backtest(model(), frame, "x1", start=2015, window=20).prediction
    for year in (2015, 2020):
        past, now = frame[frame.x1.between(year - 20, year - 1)], frame.x1 == year
        assert_allclose(found[now], model().fit(past).predict(frame[now]), atol=1e-3)


def test_dask_partitions_mix_and_draw_as_one_frame():
    dd = pytest.importorskip("dask.dataframe")
    import tamfast.dask

    frame, terms = years(12_000), LINES + " + rbf(w, 5, ap=-3)"
    fit = tamfast.dask.fit(model(terms), dd.from_pandas(frame, npartitions=9))
    assert_allclose(fit.predict(frame), model(terms).fit(frame).predict(frame), atol=1e-4)


def test_another_family():
    frame = years()
    frame["y"] = np.random.default_rng(0).poisson(np.exp(frame.y))
    mean = model(family="poisson").fit(frame).predict(frame)
    assert_allclose(basis(frame).T @ (frame.y - mean) / frame.y.sum(), 0, atol=1e-5)


def test_an_exact_repeat_is_dropped_in_silence_and_costs_no_mixing():
    frame = years().eval("total = x1 + x2 / 7")
    fit = model("s(x1) + l(x1) + l(x2) + l(total)").fit(frame)
    assert fit.edf_["l(total)"] == 0
    assert fit._fitted.sums.mixing.size == 0


def test_a_line_lost_to_a_factor_is_reported():
    frame = years().eval("near = kind + 1e-7 * y")
    with pytest.warns(tf.ConvergenceWarning, match=r"l\(near\) nearly but not exactly"):
        model("l(near)").fit(frame)


@pytest.mark.parametrize("in_dask", [False, True])
def test_a_power_that_is_rounding_in_the_first_chunks_keeps_its_digits(in_dask):
    frame = years(first=2400).eval("x5 = x1 ** 5")
    whole, fit = model(LINES + " + l(x5)").fit(frame), model(LINES + " + l(x5)")
    if in_dask:
        parts = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=50)
        pytest.importorskip("tamfast.dask").fit(fit, parts)
    else:
        fit.fit_chunks([frame[start : start + 8] for start in range(0, len(frame), 8)])
    assert_allclose(fit.noise_variance_, whole.noise_variance_, rtol=1e-3)
    assert_allclose(fit.leverage(frame), whole.leverage(frame), rtol=1e-2)


def test_a_penalty_below_the_sums_precision_is_not_raised_in_silence():
    frame = years()
    with pytest.warns(tf.ConvergenceWarning, match="shrunk more than it asks"):
        tf.AdditiveModel([tf.effects.Linear(POWERS, penalty=1e-15)], target="y").fit(frame)
    fit = tf.AdditiveModel([tf.effects.Linear(POWERS[:2], penalty=1e-15)], target="y").fit(frame)
    exact = tf.solve(frame[POWERS[:2]], frame.y, 1e-15)
    assert_allclose(fit.predict(frame), exact.predict(frame), atol=1e-6)
