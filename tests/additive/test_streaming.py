import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tamfast as tf
from tamfast.additive.fitting import chunks

FIXED = "y ~ s(x, ap=-3) + l(z) + c(kind)"


def make(n_rows, seed=0):
    """Both groups reach the ends of both ranges in the first rows, so all bases agree."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, n_rows))
    x[:4] = z[:4] = 0, 0, 1, 1
    y = 1e6 + np.sin(6 * x) + z + 0.2 * rng.normal(size=n_rows)
    labels = {"kind": rng.choice(list("abc"), n_rows), "site": np.arange(n_rows) % 2}
    return pd.DataFrame({"x": x, "z": z, "y": y, "w": rng.choice([0.5, 2], n_rows), **labels})


def assert_same(model, other, frame):
    assert_allclose(model.predict(frame), other.predict(frame), rtol=0, atol=1e-7)
    assert_allclose(model.total_edf_, other.total_edf_, rtol=1e-6)


@settings(max_examples=20)
@given(cuts=st.lists(st.integers(0, 400), max_size=6), by=st.sampled_from(["site", "kind", "x"]))
def test_any_chunking_gives_the_one_shot_reml_fit(cuts, by):
    frame = make(400).sort_values(by).assign(w=lambda own: own["w"] * (np.arange(400) >= 20))
    edges = [0, *sorted(cuts), 400]
    parts = [frame[a:b] for a, b in zip(edges, edges[1:], strict=False)]
    model, whole = (tf.AdditiveModel("y ~ s(x) + s(z, by=kind)", group="site") for _ in range(2))
    assert_same(model.fit_chunks(parts, "w"), whole.fit(frame, "w"), frame[20:])


def test_parquet_batches_and_memory_maps(tmp_path, monkeypatch, capsys):
    frame, path = make(500), tmp_path / "rows.parquet"
    frame.to_parquet(path)
    maps = {}
    for name in frame:
        np.save(tmp_path / f"{name}.npy", np.array(frame[name].tolist()))
        maps[name] = np.load(tmp_path / f"{name}.npy", mmap_mode="r")
    monkeypatch.setattr(chunks, "_SLICE_ROWS", 99)
    whole = tf.AdditiveModel(FIXED).fit(frame)
    for source in (
        lambda: pyarrow.parquet.ParquetFile(path).iter_batches(64),
        lambda: pl.read_parquet(path).iter_slices(77),
        maps,
        frame,
    ):
        assert_same(tf.AdditiveModel(FIXED).fit_chunks(source, progress=True), whole, frame)
    assert "500/500" in capsys.readouterr().err


def test_memory_does_not_grow_with_the_chunks():
    frame, peaks = dict(make(5000)[["x", "y"]].items()), []
    for n_chunks in (2, 10, 100):
        tracemalloc.start()
        tf.AdditiveModel("y ~ s(x)").fit_chunks([frame] * n_chunks)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 100_000


def test_bad_sources_leave_the_model_as_it_was():
    frame = make(100)
    model, once = tf.AdditiveModel(FIXED).fit(frame), iter([frame])
    before = model.predict(frame)
    for source, message in [
        (iter([frame]), "reads its source twice"),
        ("rows.parquet", "not a str"),
        (lambda: once, "100 rows at first and 0 when read again"),
        ([], "no rows"),
        ([frame, frame.assign(x=np.nan)], "chunk 1: column 'x' has a missing value"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            model.fit_chunks(source)
    assert_array_equal(model.predict(frame), before)


@pytest.mark.parametrize("options", [{}, {"tam_compatible": True, "smoothing": "fixed"}])
def test_updates_of_a_loaded_model_equal_a_weighted_fit(options, tmp_path):
    frame = make(300).assign(y=lambda own: own["y"] - 1e6)
    model = tf.AdditiveModel(FIXED, group="site", **options).partial_fit(frame[:100], 0.1, "w")
    model.save(tmp_path / "model.tamfast")
    model = tf.load(tmp_path / "model.tamfast").partial_fit(frame[100:200], 0.9, "w")
    model.partial_fit(frame[:0], 0.5).partial_fit(frame[200:], 0.5, frame["w"][200:] * 0)
    model.partial_fit(frame[200:], 0.5, (frame["w"] * frame["site"])[200:])
    ages = np.where(frame["site"], np.repeat([0.45, 0.5, 1], 100), np.repeat([0.9, 1, 0], 100))
    whole = tf.AdditiveModel(FIXED, group="site", **options).fit(frame, frame["w"] * ages)
    assert_same(model, whole, frame)


def test_smoothing_is_kept_unless_asked_for():
    frame = make(600)
    model = tf.AdditiveModel("y ~ s(x)").fit(frame[:100])
    (weight,) = model.penalties_["s(x)"]
    kept = tf.AdditiveModel([tf.effects.Spline("x", penalty=float(weight))], target="y")
    assert_same(model.partial_fit(frame[100:300]), kept.fit(frame[:300]), frame)
    model.partial_fit(frame[300:], resmooth=True)
    assert_same(model, tf.AdditiveModel("y ~ s(x)").fit(frame), frame)


@pytest.mark.parametrize("formula", [FIXED, "y ~ s(x)"])
def test_a_new_group_takes_the_pooled_ranges(formula):
    old, new = make(200).assign(site=5), make(200, seed=1).assign(site=3, y=lambda own: -own["y"])
    model = tf.AdditiveModel(formula, group="site").fit(old)
    before = model.predict(old)
    model.partial_fit(new[50:], forget=0.5)
    assert model.groups_ == [3, 5]
    assert_array_equal(model.predict(old), before)
    # Rows of almost no weight give a fresh fit the same ranges.
    stated = formula.replace("s(x)", f"s(x, penalty={model.penalties_['s(x)'][1, 0]})")
    fresh = tf.AdditiveModel(stated).fit(new, np.where(np.arange(200) < 50, 1e-30, 1))
    assert_allclose(model.predict(new), fresh.predict(new), rtol=0, atol=1e-7)


def test_new_levels_and_values_beyond_the_range(tmp_path):
    frame = make(200)
    first = frame[frame["kind"] != "c"].query("z < 0.5")
    later = frame.drop(first.index)
    model = tf.AdditiveModel("y ~ l(z) + c(kind)").fit(first)
    before = model.predict(first)
    for bad, message in [(later, "level 'c'"), (first.assign(y=np.inf), "infinite")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(bad, forget=0.5)
    assert_array_equal(model.predict(first), before)
    declared = tf.AdditiveModel("y ~ l(z) + c(kind, levels=['a', 'b', 'c'])").fit(first)
    declared.partial_fit(later).save(tmp_path / "model.tamfast")
    assert_same(tf.load(tmp_path / "model.tamfast"), model.fit(frame), frame)


def test_refuses_what_cannot_be_exact():
    model = tf.AdditiveModel("y ~ s(x)", family="poisson")
    for method in (model.partial_fit, model.fit_chunks):
        with pytest.raises(ValueError, match="needs family='gaussian'"):
            method(make(10))
    for forget in (0, 1.5, np.nan, "0.9"):
        with pytest.raises(ValueError, match="forget must be"):
            tf.AdditiveModel("y ~ s(x)").partial_fit(make(10), forget)


@pytest.mark.parametrize("term", ["te(s(k), s(x))", "te(f(k), s(x))", "n(x, others='k')"])
def test_a_constant_input_has_no_effect_and_no_interval_when_it_changes(term, rng):
    x = rng.uniform(size=200)
    frame = {"x": x, "k": np.full(200, 3.0), "y": np.sin(6 * x) + rng.normal(size=200) / 10}
    model = tf.AdditiveModel(f"y ~ l(k) + {term}").fit(frame)
    assert_allclose(model.predict(frame | {"k": 4 + x}), model.predict(frame))
    assert np.isinf(model.predict_interval(frame | {"k": 4 + x})).all()


@pytest.mark.parametrize("constant", [0.0, 3.0, -1e-20, 1e18])
def test_a_constant_input_is_learned_once_it_varies(constant, tmp_path):
    steps = np.array([0, 0, 0, 1, 2, 3, 4])
    frame = {"t": np.arange(7), "k": constant + steps * (constant or 1), "y": 1.0 + steps}
    first, second = ({n: c[rows] for n, c in frame.items()} for rows in (slice(3), slice(3, 5)))
    model = tf.AdditiveModel("y ~ l(k)").fit(first).partial_fit(second)
    model.save(tmp_path / "model.tamfast")
    assert_allclose(tf.load(tmp_path / "model.tamfast").predict(frame), frame["y"])
    for options in ({"start": 3}, {"window": 3}):
        assert_allclose(tf.backtest(model, frame, "t", **options).prediction[3:], [1, 3, 4, 5])
