"""What must hold for every effect."""

import functools
import pickle

import numpy as np
import pytest
from additive_oracles import rows_of, sample_frame
from every_effect import EVERY_EFFECT
from numpy.testing import assert_allclose, assert_array_equal

import tamfast as tf

FRAME, NEW = sample_frame(), sample_frame(40, seed=1)
NEW["x"] = 1.2 * NEW["x"] - 0.1


@pytest.fixture(params=EVERY_EFFECT)
def term(request):
    return request.param


def stated(term, **options):
    """With its penalty stated, so that no search blurs a comparison."""
    return tf.AdditiveModel(f"y ~ {term[:-1]}, ap=-3)", **options)


@functools.cache
def chosen(term):
    return tf.AdditiveModel(f"y ~ {term}", group="site").fit(FRAME)


def assert_same(first, second, frame=NEW):
    assert_allclose(first.predict(frame), second.predict(frame), atol=1e-6)


def test_every_name_of_the_formula_language_is_listed():
    assert {each.split("(")[0] for each in EVERY_EFFECT} == set(tf.effects.TERMS) - {
        "offset",
        "pid",
    }


def test_automatic_smoothing_explains_something(term):
    assert np.var(FRAME["y"] - chosen(term).predict(FRAME)) < 0.85 * np.var(FRAME["y"])


def test_groups_are_fitted_apart(term):
    # Each group has its own ranges, but a period is common to all.
    x = FRAME["x"] if "period" in term else 3 * FRAME["x"] + 7
    copy = FRAME | {"y": 5 - 2 * FRAME["y"], "x": x}
    both = {name: np.append(FRAME[name], copy[name]) for name in FRAME}
    both["g"] = np.repeat([0, 1], 300)
    alone = stated(term).fit(FRAME).predict(FRAME)
    together = stated(term, group="g").fit(both).predict(both)
    assert_allclose(together, np.append(alone, 5 - 2 * alone), atol=1e-6)


def test_weights_are_repeats_at_any_scale_and_in_any_order(term, rng):
    counts = rng.integers(0, 4, 300)
    repeated = stated(term).fit(rows_of(FRAME, rng.permutation(np.arange(300).repeat(counts))))
    assert_same(stated(term).fit(FRAME, counts), repeated)
    assert_same(stated(term).fit(FRAME, 1e-3 * counts), repeated)


def test_the_parts_are_centred_and_sum_to_the_prediction(term):
    model = chosen(term)
    intercept, effect = model.decompose(FRAME).values()
    assert_allclose(intercept + effect, model.predict(FRAME), atol=1e-9)
    assert abs(effect[FRAME["site"] == "south"].mean()) < 1e-9


def test_units_do_not_matter(term):
    def converted(frame):
        return frame | {"x": 1e4 * frame["x"] - 3e4, "z": 1e-3 * frame["z"], "y": frame["y"] + 5e4}

    moved = stated(term).fit(converted(FRAME)).predict(converted(NEW))
    assert_allclose(moved - 5e4, stated(term).fit(FRAME).predict(NEW), atol=1e-6)


def test_a_row_does_not_depend_on_its_batch_or_the_instruction_set(term, simd_level):
    model = chosen(term)
    singles = [model.predict(rows_of(NEW, [row]))[0] for row in range(11)]
    tf.set_simd_level(tf.simd_levels()[0])
    assert_allclose(singles, model.predict(NEW)[:11], atol=1e-7)


@pytest.mark.parametrize("mode", ["constant", "linear", "saturation"])
def test_extrapolation(term, mode):
    points = rows_of(FRAME, [0] * 4) | {"x": FRAME["x"].max() + np.array([0, 100, 200, 300])}
    follows_modes = not term.startswith(("te", "c")) and "period" not in term
    model = stated(f"{term[:-1]}, extrapolate={mode})" if follows_modes else term)
    values = model.fit(FRAME).predict(points)
    assert np.isfinite(values).all()
    if follows_modes:
        left = {"constant": np.diff(values), "linear": np.diff(values, 2)}
        assert_allclose(left.get(mode, np.diff(values[1:])), 0, atol=1e-5)


def test_a_constant_column_has_no_effect(term):
    frame = FRAME | {"x": np.full(300, 2.5), "z": np.ones(300), "v": np.ones(300)}
    frame |= {"kind": np.full(300, "a"), "level": np.zeros(300)}
    model = tf.AdditiveModel(f"y ~ {term}").fit(frame)
    assert_allclose(model.predict(frame | {"x": 2 + FRAME["x"]}), FRAME["y"].mean(), atol=1e-6)


def test_a_second_fit_forgets_the_first(term):
    assert_same(stated(term).fit(NEW).fit(FRAME), stated(term).fit(FRAME))


def test_pickling(term):
    copy = pickle.loads(pickle.dumps(chosen(term)))
    assert_array_equal(copy.predict(NEW), chosen(term).predict(NEW))


def test_chunks_give_the_same_fit(term):
    chunks = [rows_of(FRAME, slice(start, start + 70)) for start in range(0, 300, 70)]
    assert_same(
        stated(term, group="site").fit_chunks(chunks), stated(term, group="site").fit(FRAME)
    )


def test_partial_fit_keeps_the_basis(term):
    first, second = (stated(term).fit(FRAME | {"y": FRAME["y"] + k * FRAME["v"]}) for k in (0, 1))
    assert_same(first.partial_fit(FRAME | {"y": FRAME["y"] + 2 * FRAME["v"]}), second)


def test_a_loaded_model_predicts_the_same_bits(term, tmp_path):
    chosen(term).save(tmp_path / "model.tamfast")
    loaded = tf.load(tmp_path / "model.tamfast")
    assert_array_equal(loaded.predict(NEW), chosen(term).predict(NEW))
    assert_allclose(loaded.predict_interval(NEW), chosen(term).predict_interval(NEW), atol=1e-6)


def test_a_poisson_fit_keeps_the_total_count(term, rng):
    counts = FRAME | {"y": rng.poisson(np.exp(FRAME["y"] / 2))}
    model = tf.AdditiveModel(f"y ~ {term}", family="poisson").fit(counts)
    assert_allclose(model.predict(counts).sum(), counts["y"].sum(), rtol=1e-5)
