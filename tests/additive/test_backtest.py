import itertools
import operator

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import least_squares

import tamfast as tf
from tamfast.additive.fitting.periods import rolling_merges


@pytest.fixture
def frame(rng):
    day, x = np.arange(25).repeat(12), rng.normal(size=300)
    columns = {"day": day, "x": x, "site": np.arange(300) % 2, "w": rng.uniform(1, 2, 300)}
    frame = pd.DataFrame({**columns, "y": 1 + 2 * x + day / 9 + rng.normal(size=300)})
    return frame.sample(frac=1, random_state=0)


@pytest.mark.parametrize("window", range(1, 12))
def test_rolling_merges_hold_exactly_their_periods(window):
    merges = rolling_merges(lambda period: [period], operator.add, 3, window)
    for first, found in enumerate(itertools.islice(merges, 30), 3):
        assert found == list(range(first, first + window))


@pytest.mark.parametrize(
    ("window", "forget", "gap"), [(None, 1, 0), (None, 0.8, 2), (1, 1, 0), (5, 1, 1)]
)
def test_each_period_equals_a_fresh_fit_of_earlier_rows(frame, window, forget, gap):
    frame = frame[(frame["site"] == 1) | (frame["day"] > 9)]
    options = {"window": window, "forget": forget, "gap": gap, "sample_weight": "w"}
    model = tf.AdditiveModel("y ~ l(x)", group="site")
    result = tf.backtest(model, frame, "day", start=7, **options)
    expected = pd.Series(np.nan, frame.index)
    for (day, site), test in frame[frame["day"] >= 7].groupby(["day", "site"]):
        last = day - gap - 1
        train = frame[frame["day"].between(last + 1 - (window or 99), last) & (frame.site == site)]
        if len(train):
            weights = train["w"] * forget ** (last - train["day"].clip(6 - gap))
            coef, intercept = least_squares(train[["x"]], train["y"], weights=weights)
            expected[test.index] = test["x"] * coef[0] + intercept
    assert_allclose(result.prediction, expected, rtol=1e-9)
    scored = frame.assign(square=(frame["y"] - expected) ** 2).dropna()
    assert_allclose(result.rmse**2, np.average(scored["square"], weights=scored["w"]))
    first = scored[scored["day"] == 7]
    assert_allclose(result.period_rmse[0] ** 2, np.average(first["square"], weights=first["w"]))
    assert result.periods == list(range(7, 25))
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("window", [None, 8])
def test_no_forecast_depends_on_later_rows(frame, window):
    model = tf.AdditiveModel("y ~ s(x)", group="site")
    changed = frame.assign(
        y=frame["y"].where(frame["day"] < 15, 1e9), x=frame["x"].where(frame["day"] <= 15, 50)
    )
    results = [tf.backtest(model, own, "day", start=8, window=window) for own in (frame, changed)]
    assert_array_equal(*(result.prediction[frame["day"] <= 15] for result in results))


def test_a_spike_leaves_the_window(frame):
    spiked = frame.assign(y=frame["y"].where(frame["day"] != 2, 1e14))
    model = tf.AdditiveModel("y ~ s(x, ap=-2)")
    results = [tf.backtest(model, own, "day", window=6) for own in (frame, spiked)]
    assert_allclose(*(result.prediction[frame["day"] > 8] for result in results), atol=1e-9)


def test_dates_and_a_missing_target(frame):
    model = tf.AdditiveModel("y ~ l(x)", missing="drop")
    expected = tf.backtest(model, frame, "day", start=20).prediction
    frame["y"] = frame["y"].where(frame["day"] < 24)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["day"], "D")
    result = tf.backtest(model, frame, "day", start="2024-01-21")
    assert_allclose(result.prediction, expected)
    assert np.isnan(result.period_rmse).tolist() == [False] * 4 + [True]


def test_refusals(frame):
    frame["kind"] = np.where(frame["day"].isin([0, 9]) & (frame["site"] == 0), "rare", "usual")
    model = tf.AdditiveModel("y ~ c(kind)")
    for options, message in [
        ({}, "needs start="),
        ({"start": 0}, "0 come before the start"),
        ({"window": 25}, "needs 25 period"),
        ({"window": 3, "forget": 0.9}, "not both"),
        ({"window": 3}, "period 9: column 'kind' has the level 'rare'"),
    ]:
        with pytest.raises(ValueError, match=message):
            tf.backtest(model, frame, "day", **options)
