import datetime
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from additive_oracles import rows_of, sample_frame
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import tamfast as tf

FORMULA = "y ~ s(x) + f(z, m=3) + l(v) + c(kind)"
FRAME = sample_frame()


def fit(formula=FORMULA, frame=FRAME, sample_weight=None, **options):
    return tf.AdditiveModel(formula, **options).fit(frame, sample_weight)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda frame: pd.DataFrame(frame).convert_dtypes(),
        lambda frame: pd.DataFrame(frame).convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: (
            pd.DataFrame(frame).astype({"kind": "category", "site": object}).iloc[:, ::-1]
        ),
        pl.DataFrame,
        lambda frame: pl.DataFrame(frame).cast(
            {"kind": pl.Categorical, "site": pl.Enum(["south", "north"])}
        ),
        pa.table,
        lambda frame: {name: column.tolist() for name, column in frame.items()},
    ],
)
def test_every_frame_library_gives_the_same_bits(convert):
    frame = convert(FRAME)
    model = fit(frame=frame, group="site")
    assert_array_equal(model.predict(frame), fit(group="site").predict(FRAME))
    parts = model.decompose(frame)
    assert type(parts) is type(frame)
    assert_array_equal(parts["s(x)"], model.decompose(FRAME)["s(x)"])


def test_decompose_keeps_a_pandas_index():
    frame = pd.DataFrame(FRAME, index=np.arange(300) // 2 * 7)
    parts = fit(FORMULA + " + offset(z)", frame).decompose(frame)
    assert parts.index.equals(frame.index)
    assert list(parts) == ["intercept", "s(x)", "f(z)", "l(v)", "c(kind)", "offset(z)"]


@pytest.mark.parametrize("keys", [["site"], ["site", "level"]])
@pytest.mark.parametrize("n_rows", [600, 60_000])
def test_groups_equal_separate_fits_in_the_callers_order(keys, n_rows):
    frame = pd.DataFrame(sample_frame(n_rows))
    model = fit(frame=frame, group=keys)
    predicted = model.predict(frame)
    for g, (key, part) in enumerate(frame.groupby(keys)):
        alone = fit(frame=part)
        assert model.groups_[g] == (key if len(keys) > 1 else key[0])
        assert_allclose(predicted[part.index], alone.predict(part), atol=1e-6)
        assert_allclose(model.edf_["s(x)"][g], alone.edf_["s(x)"], rtol=1e-4)


def test_a_degenerate_group_is_flagged_and_spoils_no_other():
    frame = FRAME | {
        "g": np.repeat([0, 1, 2], [280, 1, 19]),
        "x": np.append(FRAME["x"][:281], [0.5] * 19),
    }
    model = fit("y ~ s(x)", frame, group="g")
    predicted = model.predict(frame)
    assert model.degenerate_.tolist() == [False, True, True]
    healthy = rows_of(frame, slice(280))
    assert_allclose(predicted[:280], fit("y ~ s(x)", healthy).predict(healthy))
    assert_allclose(predicted[280:282], [frame["y"][280], frame["y"][281:].mean()])


def test_linear_terms_and_factors_are_least_squares():
    X = np.column_stack([FRAME["x"], np.eye(3)[FRAME["level"]]])
    assert_allclose(fit("y ~ l(x) + c(kind)").predict(FRAME), tf.solve(X, FRAME["y"]).predict(X))


def test_an_offset_is_a_known_addend():
    reduced = FRAME | {"y": FRAME["y"] - FRAME["z"] - FRAME["v"]}
    expected = fit("y ~ s(x)", reduced).predict(FRAME) + FRAME["z"] + FRAME["v"]
    assert_allclose(fit("y ~ s(x) + offset(z) + offset(v)").predict(FRAME), expected)
    assert_allclose(fit("y ~ 1").predict(FRAME), FRAME["y"].mean())


def test_a_row_is_predicted_alike_in_any_batch(rng):
    x = rng.uniform(size=5000)
    model = fit("y ~ s(x, k=30) + p(x)", {"x": x, "y": np.sin(20 * x)})
    x[7::100] += 1
    everything = model.predict({"x": x})
    for rows in (slice(1), slice(7, 8), slice(3, 53)):
        assert_array_equal(model.predict({"x": x[rows]}), everything[rows])
    assert model.predict({"x": x[:0]}).shape == (0,)


def test_a_second_fit_starts_afresh():
    other = sample_frame(seed=1) | {
        "x": 5 * FRAME["x"],
        "site": FRAME["level"],
        "kind": FRAME["site"],
    }
    assert_array_equal(
        fit(group="site").fit(other).predict(other), fit(frame=other, group="site").predict(other)
    )


def test_a_row_of_zero_weight_affects_nothing():
    used = np.arange(300) % 3 > 0
    junk = {"x": 1e9, "z": np.nan, "kind": "d", "site": "west", "y": np.inf}
    frame = FRAME | {name: np.where(used, FRAME[name], value) for name, value in junk.items()}
    model, clean = fit(frame=frame, sample_weight=used, group="site"), rows_of(FRAME, used)
    assert (model.groups_, model.levels_) == (["north", "south"], {"c(kind)": ["a", "b", "c"]})
    assert_allclose(model.predict(FRAME), fit(frame=clean, group="site").predict(FRAME), atol=1e-8)


def test_missing_rows_can_be_dropped():
    frame = pd.DataFrame(FRAME)
    frame.loc[3, "x"] = frame.loc[5, "kind"] = frame.loc[8, "site"] = frame.loc[9, "y"] = None
    model = fit(frame=frame, group="site", missing="drop")
    predicted, parts = model.predict(frame), model.decompose(frame)
    assert np.flatnonzero(np.isnan(predicted)).tolist() == [3, 5, 8]
    assert parts.iloc[[3, 5, 8]].isna().all(axis=None)
    expected = fit(frame=frame.dropna(), group="site").predict(frame.drop([3, 5, 8]))
    assert_allclose(np.delete(predicted, [3, 5, 8]), expected, atol=1e-8)


class TestLevels:
    def test_codes_are_labels(self):
        frame = {"g": np.array([1, 2, 50] * 4), "y": np.array([0, 10, 20] * 4)}
        for formula in ("y ~ c(g)", "y ~ c(g, ap=-9)"):
            assert_allclose(
                fit(formula, frame).predict({"g": [50.0, 1.0, 2.0]}), [20, 0, 10], atol=1e-6
            )

    def test_levels_match_by_label(self):
        model = fit("y ~ c(kind)")
        new = pd.DataFrame({"kind": pd.Categorical(["a", "c"], categories=["c", "a"])})
        assert_allclose(model.predict(new), [FRAME["y"][FRAME["kind"] == k].mean() for k in "ac"])

    @pytest.mark.parametrize("unseen", ["mean", "zero"])
    def test_an_unseen_level_can_have_no_effect(self, unseen):
        model = fit(f"y ~ c(kind, unseen={unseen})")
        assert_allclose(model.predict({"kind": ["new"]}), FRAME["y"].mean())

    @pytest.mark.parametrize("family", ["gaussian", "poisson"])
    def test_the_mean_level_is_that_of_the_groups_own_levels(self, family):
        frame = {"s": [0] * 4 + [1] * 4, "g": list("aabbccdd"), "y": [9, 11, 19, 21, 4, 6, 7, 9]}
        model = fit("y ~ c(g, unseen=mean)", frame, group="s", family=family)
        for group in (0, 1):
            own = {name: values[4 * group :][:4] for name, values in frame.items()}
            alone = fit("y ~ c(g, unseen=mean)", own, family=family)
            new = {"s": [group] * 2, "g": ["new", "ca"[group]]}
            assert_allclose(model.predict(new), alone.predict(new))
            bands = [each.predict_interval(new, kind="confidence") for each in (model, alone)]
            assert_allclose(*bands, rtol=1e-5)
        assert family != "gaussian" or model.predict(new) == pytest.approx([6.5, 6.5])

    def test_an_unseen_level_can_take_the_nearest(self):
        model = fit("y ~ c(g, unseen=edge)", {"g": [1, 2, 50], "y": [0, 10, 20]})
        assert_allclose(model.predict({"g": [-5, 3, 40, 99]}), [0, 10, 20, 20], atol=1e-12)

    def test_a_level_of_other_groups_is_unseen_unless_penalized(self):
        frame, new = (
            {"s": [0, 0, 1, 1], "g": list("abaa"), "y": [1, 2, 3, 3]},
            {"s": [1], "g": ["b"]},
        )
        with pytest.raises(ValueError, match="level 'b' in row 0, which is unseen for its group 1"):
            fit("y ~ c(g)", frame, group="s").predict(new)
        for term in ("c(g, ap=-3)", "c(g, unseen=mean)", "c(g, unseen=edge)"):
            assert_allclose(fit(f"y ~ {term}", frame, group="s").predict(new), 3)

    def test_ordinal_text_takes_its_declared_order(self):
        kind = pd.Categorical(FRAME["kind"], ["b", "a", "c"], ordered=True)
        frames = (
            pd.DataFrame(FRAME | {"kind": kind}),
            pl.DataFrame(FRAME).cast({"kind": pl.Enum(["b", "a", "c"])}),
        )
        for frame in frames:
            assert fit("y ~ c(kind, topo=ordinal)", frame).levels_ == {"c(kind)": ["b", "a", "c"]}

    def test_n_cat_interpolates_an_ordinal_level_without_rows(self):
        model = fit("y ~ c(g, n_cat=3, topo=ordinal, ap=-9)", {"g": [0, 2], "y": [0, 4]})
        assert_allclose(model.predict({"g": [1]}), 2)

    def test_two_thousand_levels(self, rng):
        g = np.append(np.arange(2000), rng.integers(0, 3, 200_000))
        y = rng.normal(size=len(g))
        model = fit("y ~ c(g)", {"g": g, "y": y})
        assert_allclose(
            model.predict({"g": np.arange(2000)}), np.bincount(g, y) / np.bincount(g), atol=1e-9
        )
        assert model.total_edf_ == 2000


def test_dates_and_times_in_any_unit():
    hours = np.arange(24 * 20)
    t = np.datetime64("2024-03-20T00", "h") + hours
    y = np.sin(2 * np.pi * hours / 24) + hours / 100
    model = fit("y ~ l(t) + f(t, m=2, period='24h')", {"t": t, "y": y})
    zoned = pd.DataFrame({"t": t.astype("M8[ns]")}).assign(
        t=lambda f: f.t.dt.tz_localize("UTC").dt.tz_convert("CET")
    )
    for frame in (
        zoned,
        pl.DataFrame({"t": t.astype("M8[ms]")}),
        {"t": t.astype("M8[us]").tolist()},
    ):
        assert_allclose(model.predict(frame), y, atol=1e-6)
    days = pl.DataFrame({"t": [datetime.date(2024, 3, 21)]})
    assert_allclose(model.predict(days), y[24], atol=1e-6)
    clock = pl.DataFrame({"t": [datetime.time(h % 24) for h in hours], "y": hours % 24})
    assert_allclose(fit("y ~ l(t)", clock).predict(clock), hours % 24, atol=1e-9)
    with pytest.raises(ValueError, match="holds numbers here, but times"):
        model.predict({"t": hours})
    with pytest.raises(ValueError, match="holds times; give its period as '24h'"):
        fit("y ~ f(t, period=24)", {"t": t, "y": y})


def test_memory_does_not_grow_with_the_rows():
    peaks = []
    for n_rows in (5_000, 5_000, 200_000):
        frame = sample_frame(n_rows)
        tracemalloc.start()
        fit("y ~ s(x) + s(z) + s(v)", frame)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 100_000


def test_models_pickle_and_clone():
    model = fit(group="site")
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(FRAME), model.predict(FRAME))
    assert not hasattr(clone(model), "coef_")
    assert_array_equal(clone(model).fit(FRAME).predict(FRAME), model.predict(FRAME))


def test_progress_bars(capsys):
    tf.AdditiveModel(FORMULA).fit(FRAME, progress=True)
    assert "Summing: 100%" in capsys.readouterr().err


def changed(name, row, value, dtype=object):
    column = FRAME[name].astype(dtype)
    column[row] = value
    return FRAME | {name: column}


@pytest.mark.parametrize(
    ("frame", "message", "also_predict"),
    [
        (changed("x", 4, np.nan, float), r"column 'x' has a missing value \(NaN\) in row 4", True),
        (changed("z", 4, np.inf, float), "column 'z' has an infinite value .* in row 4", True),
        (changed("y", 7, np.inf, float), "column 'y' has an infinite value .* in row 7", False),
        (changed("kind", 9, None), "column 'kind' has a missing value in row 9", True),
        (changed("site", 2, np.nan), "column 'site' has a missing value in row 2", True),
        (FRAME | {"v": FRAME["v"][1:]}, "column 'v' has 299 rows but 'x' has 300", True),
        ({k.replace("kind", "kinds"): v for k, v in FRAME.items()}, "did you mean 'kinds'", True),
        (FRAME | {"y": FRAME["y"] * 1e-200}, "too small to square", False),
        (FRAME | {"y": FRAME["y"] * 1e200}, "too large to sum", False),
        (rows_of(FRAME, slice(0)), "no rows", False),
    ],
)
def test_bad_data_is_named_and_leaves_the_model(frame, message, also_predict):
    model = fit(group="site")
    before = model.predict(FRAME)
    for method in [model.fit] + [model.predict, model.decompose] * also_predict:
        with pytest.raises(ValueError, match=message):
            method(frame)
    assert_array_equal(model.predict(FRAME), before)


def test_unseen_labels_are_refused():
    model = fit(group="site")
    with pytest.raises(ValueError, match="column 'site' has the unseen group 'west' in row 3"):
        model.predict(changed("site", 3, "west"))
    with pytest.raises(
        ValueError, match="column 'kind' has the level 'd' in row 5, which is unseen"
    ):
        model.predict(changed("kind", 5, "d"))


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ s(kind)", TypeError, r"holds text.*c\(kind\)"),
        ("y ~ c(kind, topo=ordinal)", ValueError, "has no order"),
        ("y ~ c(level, n_cat=2)", ValueError, "n_cat=2 cannot hold"),
        ("y ~ c(x, n_cat=2)", ValueError, "whole numbers"),
        ("y ~ c(kind, levels=[a, b])", ValueError, "label 'c'"),
        ("y ~ s(x, k=1e9)", MemoryError, "a basis of 1,000,000,004 coefficients"),
        ("y ~ te(s(x, k=999), s(z, k=999), s(v, k=999))", MemoryError, "GB"),
    ],
)
def test_terms_that_do_not_suit_the_data(formula, error, message):
    with pytest.raises(error, match=message):
        fit(formula)


def test_a_missing_label_names_the_way_out_and_a_missing_time_needs_no_type():
    frame = {"t": np.arange(4).astype("M8[D]"), "k": ["a", "b", None, "a"], "y": [1, 2, 3, 4]}
    with pytest.raises(ValueError, match="'k' has a missing value in row 2; pass missing='drop'"):
        fit("y ~ l(t) + c(k)", frame)
    model = tf.AdditiveModel("y ~ l(t) + c(k)", missing="drop").fit(frame)
    assert np.isnan(model.predict({"t": [None], "k": ["a"]})).all()


def test_an_unfitted_model_says_so():
    with pytest.raises(ValueError, match="not fitted"):
        tf.AdditiveModel(FORMULA).predict(FRAME)
