import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import tamfast as tf


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.random((2400, 3)) * [1, 50, 3], columns=["x", "z", "w"])
    frame["date"] = np.datetime64("2020-01-01") + rng.integers(700, size=2400)
    frame["day"], frame["g"] = rng.choice(["$a", "b$", "_c"], 2400), np.arange(2400) % 12
    frame["x"] += frame.g / 20
    return frame.assign(y=np.sin(5 * frame.x) * frame.w + rng.normal(size=2400))


def term_at(model, frame, name, **columns):
    rows = frame.iloc[[0] * len(next(iter(columns.values())))].assign(**columns)
    return model.decompose(rows)[name].to_numpy()


def test_panels_hold_what_decompose_gives(frame):
    formula = "y ~ s(x) + s(date) + c(day) + te(s(z, k=2), s(w, k=2)) + f(z, m=2, by=day)"
    model = tf.AdditiveModel(formula, group="g").fit(frame)
    x, date, day, surface, by = model.partial_effects(frame, group=7)
    for panel in (x, date, day):
        points = {panel.x.name: np.ravel(panel.x.points)}
        expected = term_at(model, frame, panel.title, **points, g=7)
        assert_allclose(panel.values[0], expected, atol=1e-9)
    assert_allclose(x.x.points[0, [0, -1]], frame.x[frame.g == 7].agg(["min", "max"]))
    assert_allclose(x.x.observed, frame.x[frame.g == 7])
    along_z = term_at(model, frame, surface.title, z=surface.x.points, w=surface.y.points[5], g=7)
    assert_allclose(surface.values[:, 5], along_z)
    assert_allclose(by.values[1], term_at(model, frame, by.title, z=by.x.points, day="_c", g=7))


def test_a_numeric_by_shows_the_coefficient(frame):
    model = tf.AdditiveModel("y ~ s(x, by=w)").fit(frame)
    (panel,) = model.partial_effects(level=0.999)
    assert (abs(panel.values - np.sin(5 * panel.x.points)) < panel.half_widths).all()


def test_the_band_of_a_line_is_its_slopes_interval(frame):
    model = tf.AdditiveModel([tf.effects.Linear(["x", "z"])], target="y").fit(frame)
    half_widths = np.diff(tf.solve(frame[["x", "z"]], frame.y).coef_interval())[:, 0] / 2
    for panel, half in zip(model.partial_effects(), half_widths, strict=True):
        assert_allclose(panel.half_widths, half * abs(panel.x.points - frame[panel.x.name].mean()))


def test_a_level_that_a_group_lacks_is_a_gap(frame):
    model = tf.AdditiveModel("y ~ c(day)", group="g").fit(
        frame[(frame.g > 0) | (frame.day != "_c")]
    )
    assert np.argwhere(np.isnan(model.partial_effects()[0].values)).tolist() == [[0, 1]]


def test_durations_are_not_drawn_as_dates(frame):
    model = tf.AdditiveModel("y ~ s(z)").fit(frame.assign(z=pd.to_timedelta(frame.z, "h")))
    (panel,) = model.partial_effects()
    assert (panel.x.name, panel.x.points.max()) == ("z (hours)", pytest.approx(frame.z.max()))


@pytest.mark.parametrize(("group", "n_panels"), [(None, 4), ([1, 2], 6)])
def test_plot_draws_on_the_callers_axes(frame, group, n_panels):
    formula = "y ~ s(date) + c(day) + te(l(x), l(z), c(day)) + s(w, by=day)"
    model, given = tf.AdditiveModel(formula, group="g").fit(frame), Figure().subplots(1, 6)
    assert list(model.plot(frame, group=group, axes=given)) == list(given[:n_panels])
    given[0].figure.savefig(io.BytesIO())
    with pytest.raises(ValueError, match=r"did you mean 's\(date\)'"):
        model.plot(terms="s(dat)")


def test_residual_plots_take_a_frame(frame):
    model = tf.AdditiveModel("y ~ s(x)").fit(frame[:20], "w")
    ax = tf.plot.residuals(model, frame[:20], sample_weight="w", ax=Figure().add_subplot())
    assert_allclose(ax.collections[0].get_offsets()[:, 0].max(), model.predict(frame[:20]).max())
