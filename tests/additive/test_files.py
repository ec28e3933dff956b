import datetime
import decimal
import enum
import fractions
import functools
import os
import pickle
import stat
import uuid

import numpy as np
import pandas as pd
import pytest
from model_files import EVERY_TERM, rows
from numpy.testing import assert_allclose, assert_array_equal

import tamfast as tf
from tamfast.effects import Effect, Intercept, Linear, Offset, Spline, Tensor
from tamfast.families import Huber, Quantile

TRAIN, TEST = rows(400, 0), rows(40, 1)


class Bumps(Effect):
    needs_sample = True

    def __init__(self, column, count, **common):
        super().__init__(column, **common)
        self.ap = common.get("ap")
        self.options = {"count": count, "limits": (-np.inf, np.float32(0.1))}

    def learn(self, training):
        sample = training.sample(self.inputs())[:, 0]
        self._centres = np.random.default_rng().choice(sample, self.options["count"])

    @functools.cached_property
    def bump(self):
        return lambda u: np.exp(-((u - self._centres) ** 2) / self.options["limits"][1])

    def basis(self, u):
        return self.bump(u)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tamfast"


def reloaded(model, path, effects=()):
    model.save(path)
    return tf.load(path, effects)


def line():
    return tf.AdditiveModel("y ~ l(x)").fit(TRAIN)


@pytest.mark.parametrize("term", EVERY_TERM)
@pytest.mark.parametrize("options", [{}, {"group": ["g", "flag"], "tam_compatible": True}])
def test_a_loaded_model_predicts_the_same_bits(term, options, path):
    model = tf.AdditiveModel(f"y ~ l(v) + {term}", **options).fit(TRAIN)
    loaded = reloaded(model, path)
    assert_array_equal(loaded.predict(TEST), model.predict(TEST))
    assert_allclose(loaded.total_edf_, model.total_edf_, rtol=1e-9)
    assert loaded.get_params() == model.get_params()


def test_a_loaded_model_updates_refits_and_pickles_like_the_original(path):
    formula = "y ~ l(v) + f(z, m=2, cyclic=True) + s(x) + c(kind) + offset(z)"
    model = tf.AdditiveModel(formula, group="g").fit(TRAIN, np.exp(TRAIN["x"]))
    loaded = pickle.loads(pickle.dumps(reloaded(model, path)))
    for method, seed in [("partial_fit", 2), ("fit", 3)]:
        ours, theirs = (getattr(m, method)(rows(99, seed)).predict(TEST) for m in (loaded, model))
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", Huber(2.0), Quantile(0.9)])
def test_families_keep_their_parameters_and_intervals(family, path):
    model = tf.AdditiveModel("y ~ l(v) + s(x)", group="g", family=family).fit(TRAIN)
    loaded = reloaded(model, path)
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(TEST), model.predict(TEST))
    if isinstance(family, str):
        kind = "prediction" if family == "gaussian" else "confidence"
        assert_allclose(*(m.predict_interval(TEST, kind=kind) for m in (loaded, model)), rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"smoothing": "gcv"}, {"shared_smoothing": True}])
def test_degenerate_and_updated_groups(options, path):
    x, g = np.r_[0, [1] * 9, 0:10, 0:10], np.repeat([0, 1, 2, 3], [1, 9, 10, 10])
    frame = {"x": x, "g": g, "y": np.where(g == 2, 0, x)}
    model = tf.AdditiveModel("y ~ s(x)", group="g", **options).fit(frame)
    model.partial_fit({"x": [2], "g": [7], "y": [1]}, forget=0.5)
    loaded = reloaded(model, path)
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert_array_equal(loaded.degenerate_, model.degenerate_)


def test_saving_a_loaded_model_gives_the_same_file(path):
    loaded = reloaded(tf.AdditiveModel("y ~ l(v) + te(s(x), c(kind))").fit(TRAIN), path)
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


def test_the_file_is_small_and_holds_no_rows(path):
    model = tf.AdditiveModel("y ~ s(x) + s(z, cyclic=True)", group="g")
    model.fit(rows(20_000, 0)).save(path)
    assert path.stat().st_size < 25_000


def test_own_effects_need_no_saving_code(path):
    terms = [Tensor(Bumps("x", 3, ap=-3), Spline("z", 2)), Linear("v"), Intercept(0.1), Offset("z")]
    model = tf.AdditiveModel(terms, target="y").fit(TRAIN)
    loaded = reloaded(model, path, [Bumps])
    assert_array_equal(loaded.predict(TEST), model.predict(TEST))
    assert loaded.fit(TEST).total_edf_ > 1
    with pytest.raises(ValueError, match=r"pass effects=\[Bumps\]"):
        tf.load(path)
    with pytest.raises(TypeError, match="subclasses"):
        tf.load(path, [dict])
    with pytest.raises(ValueError, match="two classes"):
        tf.load(path, [Bumps, type("Bumps", (Bumps,), {})])


LABELS = [
    ["é", "\ud800", ""],
    [1, "1", 2**70],
    [0.1, np.inf, -np.inf],
    [b"a", b"\xff", 1j],
    [(1, "a"), (1, ("b", 2.5)), frozenset([1])],
    [datetime.date(2024, 2, 29), datetime.datetime(1999, 1, 1, 2, 3, 4, 5), datetime.time(7)],
    [decimal.Decimal("0.10"), fractions.Fraction(1, 3), uuid.UUID(int=5)],
    list(enum.StrEnum("Colour", "red green blue")),
    pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"),
    pd.to_timedelta([1, 2, -3], unit="h"),
    pd.period_range("2024-01", periods=3, freq="M"),
    pd.interval_range(0.5, 3.5),
    pd.interval_range(pd.Timestamp("2024-01-01"), periods=3),
]


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("formula, group", [("y ~ c(a)", None), ("y ~ 1", ["a", "b"])])
def test_labels_of_any_type(labels, formula, group, path):
    frame = {"a": np.fromiter(list(labels) * 2, object), "b": [True] * 6, "y": [1, 2, 4] * 2}
    loaded = reloaded(tf.AdditiveModel(formula, group=group).fit(frame), path)
    assert_allclose(loaded.predict(frame), frame["y"])


def test_columns_named_by_numbers(path):
    frame = pd.DataFrame({0: TRAIN["x"], 1: TRAIN["kind"], 2: TRAIN["y"]})
    model = tf.AdditiveModel([Spline(np.int64(0), by=1)], target=2).fit(frame)
    assert_array_equal(reloaded(model, path).predict(frame), model.predict(frame))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    line().save(path)
    before, effect = path.read_bytes(), Bumps("x", 2)
    effect.transform = np.sin
    with pytest.raises(TypeError, match="'transform' of <Bumps"):
        tf.AdditiveModel([effect], target="y").fit(TRAIN).save(path)
    with pytest.raises(ValueError, match="not fitted"):
        tf.AdditiveModel("y ~ s(x)").save(path)

    def full_disk(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        tf.AdditiveModel("y ~ s(x)").fit(TRAIN).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_paths_that_cannot_be_files(path):
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        line().save(path / "inside")
    with pytest.raises(OSError, match="not a regular file"):
        line().save(path.parent)


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions and links")
def test_permissions_and_links_are_those_of_a_plain_write(path):
    plain, link = path.with_name("plain"), path.with_name("link")
    plain.write_text("")
    line().save(str(path))
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    line().save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_model_that_would_not_load_is_not_saved(path):
    effect = Spline("x")
    effect.weight = None
    model = tf.AdditiveModel([Spline("x")], target="y").fit(TRAIN)
    model.get_params()["formula"][0] = effect
    with pytest.raises(ValueError, match=r"cannot be saved.*'weight'"):
        model.save(path)
    assert not list(path.parent.iterdir())
