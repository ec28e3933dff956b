"""Ill-conditioned straight lines, against exact arithmetic or a sound basis of their span."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import tamfast as tf
from tamfast.effects import Factor, Intercept, Linear, Spline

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
    assert_allclose(fit.leverage(frame, "w").sum(), 7, rtol=1e-6)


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


def test_each_group_has_its_own_factor_and_so_does_a_new_one():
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


def test_dask_partitions_merge_and_draw_as_one_frame():
    dd = pytest.importorskip("dask.dataframe")
    import tamfast.dask

    frame, terms = years(12_000), LINES + " + rbf(w, 5, ap=-3)"
    fit = tamfast.dask.fit(model(terms), dd.from_pandas(frame, npartitions=9))
    assert_allclose(fit.predict(frame), model(terms).fit(frame).predict(frame), atol=1e-4)


def with_small_parts(frame):
    """The powers of a centred year, and a column `z` that `near` and `along` all but hide."""
    rng = np.random.default_rng(1)
    x, z = rng.uniform(size=len(frame)), rng.normal(size=len(frame))
    powers = {f"u{k}": ((frame.x1 - 2005) / 15) ** k for k in range(1, 6)}
    frame = frame.assign(x5=frame.x1**5, x=x, z=z, **powers)
    return frame.eval("near = kind + 1e-9 * z \n along = x + 1e-9 * z \n y = y + sin(5 * x) + z")


RAW, SOUND = LINES + " + l(x5)", "l(u1) + l(u2) + l(u3) + l(u4) + l(u5)"
SAME_SPANS = [(RAW, SOUND), ("l(near)", "l(z)"), ("l(along)", "l(z)")]


@pytest.mark.parametrize("family", ["gaussian", "poisson", "huber"])
@pytest.mark.parametrize(("terms", "sound"), SAME_SPANS)
@pytest.mark.parametrize("formula", ["y ~ {} + s(x) + c(kind)", "y ~ c(kind) + s(x) + {}"])
def test_a_fit_is_that_of_a_sound_basis_of_the_same_span(family, terms, sound, formula):
    frame = with_small_parts(years())
    if family == "poisson":
        frame["y"] = np.random.default_rng(0).poisson(np.exp(frame.y / 2))
    fit, expected = (
        tf.AdditiveModel(formula.format(each), family=family).fit(frame, "w")
        for each in (terms, sound)
    )
    assert_allclose(fit.predict(frame), expected.predict(frame), rtol=1e-3, atol=1e-3)
    assert_allclose(fit.total_edf_, expected.total_edf_, rtol=1e-3)
    if family != "poisson":
        assert_allclose(fit.decompose(frame).sum(axis=1), fit.predict(frame), atol=1e-4)
    if family != "huber":
        found, wanted = (
            each.predict_interval(frame, kind="confidence") for each in (fit, expected)
        )
        assert_allclose(found, wanted, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "huber"])
@pytest.mark.parametrize(("terms", "sound"), SAME_SPANS)
def test_beside_many_levels_the_rows_stay_sparse(family, terms, sound, monkeypatch):
    frame = with_small_parts(years(1500)).assign(unit=np.arange(1500) % 300)
    monkeypatch.delattr("tamfast.data.passes.triangular_factor")
    fit, expected = (
        model(f"{each} + s(x) + c(unit, ap=-3)", family=family).fit(frame, "w")
        for each in (terms, sound)
    )
    assert_allclose(fit.predict(frame), expected.predict(frame), atol=1e-4)


def test_a_nearly_repeated_line_has_the_tests_of_its_small_part():
    frame = with_small_parts(years(60)).eval("y = y - 0.97 * z")
    fit, expected = (model(f"s(x) + l({name}) + {SOUND}").fit(frame) for name in ("near", "z"))
    assert expected.p_values_["l(z)"] > 1e-6
    assert_allclose(fit.p_values_["l(near)"], expected.p_values_["l(z)"], rtol=1e-3)
    assert_allclose(fit.robust_stderr(frame)["l(u1)"], expected.robust_stderr(frame)["l(u1)"], 1e-4)


def test_an_exact_repeat_is_dropped_and_costs_no_factor():
    frame = with_small_parts(years()).eval("total = z + kind / 7")
    fit = model("s(x) + l(x) + l(z) + l(total)").fit(frame[:200]).partial_fit(frame[200:])
    assert fit.edf_["l(total)"] == fit.edf_["l(x)"] == 0
    assert not fit._fitted.sums.factored


def test_an_exact_repeat_of_a_small_part_is_dropped():
    frame = with_small_parts(years()).eval("total = 3 * x1 + x / 7")
    for seed in range(10):
        rows = frame.sample(100, random_state=seed)
        assert model("l(total) + l(x1) + l(x)").fit(rows).total_edf_ == 5


@pytest.mark.parametrize("how", ["chunks", "dask", "updates"])
def test_a_power_that_is_rounding_in_the_first_rows_keeps_its_digits(how):
    frame = years(first=2400).eval("x5 = x1 ** 5")
    whole, fit = model(RAW).fit(frame), model(RAW)
    chunks = [frame[start : start + 8] for start in range(0, len(frame), 8)]
    if how == "dask":
        parts = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=50)
        pytest.importorskip("tamfast.dask").fit(fit, parts)
    elif how == "chunks":
        fit.fit_chunks(chunks)
    else:
        for chunk in chunks:
            fit.partial_fit(chunk)
    assert_allclose(fit.predict(frame), whole.predict(frame), atol=1e-3)
    assert_allclose(fit.leverage(frame), whole.leverage(frame), rtol=1e-3)


@pytest.mark.parametrize("options", [{"window": 20}, {"forget": 0.9}])
def test_a_backtest_keeps_the_fifth_power(options):
    frame = with_small_parts(years(600))
    found, expected = (
        tf.backtest(model(terms), frame, "x1", start=2012, **options).prediction
        for terms in (RAW, SOUND)
    )
    assert_allclose(found, expected, atol=1e-3)


@mpmath.workdps(80)
def exactly(columns, y, weights, penalties):
    """The coefficients, the edf and REML of a diagonal penalty."""
    exact = np.vectorize(mpmath.mpf, otypes=[object])
    X, y, weights = (exact(np.asarray(each, float)) for each in (np.transpose(columns), y, weights))
    cross, right = mpmath.matrix(X.T @ (X * weights[:, None])), X.T @ (weights * y)
    added = exact(np.array(penalties, float)) * weights.sum()
    system = cross + mpmath.diag(added)
    inverse = np.array((system**-1).tolist())
    coefs = inverse @ right
    reml = (len(y) - penalties.count(0)) * mpmath.log(weights @ y**2 - coefs @ right)
    reml += mpmath.log(mpmath.det(system) / np.prod(added[added > 0]))
    return (X @ coefs).astype(float), float(len(added) - inverse.diagonal() @ added), float(reml)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    exponents=st.lists(st.none() | st.integers(-24, 0), min_size=6, max_size=6),
    gap=st.integers(-10, -5),
    order=st.permutations(range(8)),
    size=st.sampled_from([7, 30, 90]),
)
def test_stated_penalties_are_exact_in_any_order_of_terms_and_split_of_rows(
    exponents, gap, order, size
):
    frame = with_small_parts(years(90))
    frame["near"] = frame.kind + 10.0**gap * frame.z
    names, stated = [*POWERS, "x5", "near"], [0 if e is None else 10.0**e for e in exponents]
    terms = [Linear(name, penalty=penalty) for name, penalty in zip(names, stated, strict=True)]
    terms += [Factor("kind"), Spline("x", penalty=1e15)]
    fit = tf.AdditiveModel([terms[i] for i in order], target="y")
    fit.fit_chunks([frame[start : start + size] for start in range(0, 90, size)], "w")
    columns = [*frame[names].T.values, frame.x, *(frame.kind == level for level in range(3))]
    fitted, edf, _ = exactly(columns, frame.y, frame.w, [*stated, 0, 0, 0, 0])
    # A change in the columns' last bits moves the exact fit by 6e-4.
    assert_allclose(fit.predict(frame), fitted, atol=6e-4)
    assert_allclose([fit.total_edf_, fit.leverage(frame, "w").sum()], edf, atol=1e-3)


@pytest.mark.parametrize("intercept", [0, 1e-22])
def test_a_faint_ridge_on_raw_powers(intercept):
    frame = years(100)
    terms = [Linear(POWERS, penalty=1e-15), Intercept(penalty=intercept)]
    fit = tf.AdditiveModel(terms, target="y").fit(frame, "w")
    columns = [np.ones(100), *frame[POWERS].T.values]
    fitted, edf, _ = exactly(columns, frame.y, frame.w, [intercept] + [1e-15] * 4)
    assert_allclose(fit.predict(frame), fitted, atol=1e-5)
    assert_allclose(fit.total_edf_, edf, rtol=1e-6)


@pytest.mark.parametrize("power", [1, 2, 3, 4])
def test_reml_finds_the_best_of_a_ridge_s_distant_minima(power):
    frame = years(100)
    frame["y"] = ((frame.x1 - 2005) / 15) ** power + np.random.default_rng(0).normal(size=100) / 50
    fit = tf.AdditiveModel([Linear(POWERS, penalty="auto")], target="y").fit(frame, "w")
    columns, chosen = (
        [np.ones(100), *frame[POWERS].T.values],
        np.exp(fit._fitted.smoothed.log_weights),
    )
    fitted, _, reml = exactly(columns, frame.y, frame.w, [0] + [chosen.item()] * 4)
    assert_allclose(fit.predict(frame), fitted, atol=1e-6)
    others = [*10.0 ** np.arange(-24, 24, 2), chosen.item() * 1.1, chosen.item() / 1.1]
    assert all(reml < exactly(columns, frame.y, frame.w, [0] + [p] * 4)[2] for p in others)


@pytest.mark.parametrize("options", [{}, {"smoothing": "gcv"}, {"shared_smoothing": True}])
def test_chosen_penalties_of_separate_lines_beside_many_levels_in_groups(options):
    parts = [years(300, first=first).assign(site=first) for first in (-15, 1990)]
    frame = pd.concat(parts).eval("y = sin(x1 / 4 - site / 4) + kind")
    frame["y"] += np.random.default_rng(0).normal(size=600) / 10
    frame["unit"] = np.arange(600) % 60
    terms = LINES.replace(")", ", ap='auto')") + " + c(unit, ap='auto')"
    fit, free = (model(each, group="site", **options).fit(frame) for each in (terms, LINES))
    assert fit._fitted.sums.factored == [1]
    assert (np.array(fit.noise_variance_) < 1.1 * np.array(free.noise_variance_)).all()


@pytest.mark.filterwarnings("error::tamfast.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(6))
def test_a_quantile_fit_on_sixth_powers_reaches_the_linear_programs_optimum(seed):
    rng, n, q = np.random.default_rng(seed), 200, [0.1, 0.5, 0.9][seed % 3]
    year = rng.integers(1950, 2021, n).astype(float)
    u = (year - 1985) / 35
    y = np.sin(5 * u) + 0.3 * rng.normal(size=n)
    frame = {f"p{k}": year**k for k in range(1, 7)}
    formula = "y ~ " + " + ".join(f"l({name})" for name in frame)
    model = tf.AdditiveModel(formula, family=tf.families.Quantile(q)).fit(frame | {"y": y})
    residuals = y - model.predict(frame)
    # The dual program, on an orthonormal basis of the columns as float64 rounds them.
    with mpmath.workdps(60):
        columns = mpmath.matrix(np.column_stack([np.ones(n), *frame.values()]).tolist())
        basis = np.array(mpmath.qr(columns, "skinny")[0].tolist(), float)
    least = -scipy.optimize.linprog(-y, A_eq=basis.T, b_eq=np.zeros(7), bounds=(q - 1, q)).fun
    assert residuals @ (q - (residuals < 0)) == pytest.approx(least, rel=1e-4)
