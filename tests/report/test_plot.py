import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracles import regression
from statsmodels.api import OLS, add_constant

import tamfast as tf
from tamfast.plot import Axis, Curves, Surface

AWKWARD = r"_$\nonsense{$ <b>"


@pytest.fixture
def ax():
    return Figure().add_subplot()


def drawn_text(ax):
    out = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(out, format="svg")
    return out.getvalue()


def test_residuals_are_studentized(rng, ax):
    X, y = regression(rng, 12, 2)
    assert tf.plot.residuals(tf.solve(X, y), X, y, kind="leverage", ax=ax) is ax
    influence = OLS(y, add_constant(X)).fit().get_influence()
    expected = [influence.hat_matrix_diag, influence.resid_studentized_internal]
    assert_allclose(np.sort(ax.collections[0].get_offsets().T), np.sort(expected))


def test_many_rows_make_few_marks_and_keep_the_outlier(rng):
    X, y = regression(rng, 100_000, 2)
    y[77] += 30
    group, axes = np.arange(len(y)) % 3, Figure().subplots(2, 2)
    for ax in tf.plot.diagnostics(tf.solve(X, y, group=group), X, y, group=group, axes=axes):
        points = ax.collections[0].get_offsets()
        assert len(points) < 10_000 and points[:, 1].max() > 5


def test_several_targets_need_a_choice(rng, ax):
    X, y = rng.normal(size=(20, 2)), rng.normal(size=(20, 2))
    fit = tf.solve(X, y)
    with pytest.raises(ValueError, match="target=0..1"):
        tf.plot.residuals(fit, X, y, ax=ax)
    points = tf.plot.residuals(fit, X, y, target=1, ax=ax).collections[0].get_offsets()
    assert_allclose(points[:, 0].max(), fit.predict(X)[:, 1].max())


def test_path_names_columns_as_text_and_holds_a_zero_penalty(rng, ax):
    X, y = regression(rng, 30, 2)
    tf.plot.path(tf.ridge_path(pd.DataFrame(X, columns=[AWKWARD, "b"]), y, [1, 0, 0.1]), ax=ax)
    assert r"_$\nonsense{$ &lt;b&gt;" in drawn_text(ax)
    assert ax.get_xlim()[0] <= 0


@pytest.mark.parametrize("cv", [None, 3])
def test_cross_validation_marks_the_least_error(rng, ax, cv):
    result = tf.ridge_path(*regression(rng, 30, 8, noise=3), np.logspace(-3, 2, 9), cv=cv)
    best = result.penalties[np.argmin(result.loo if cv is None else result.cv_mse)]
    assert tf.plot.cross_validation(result, ax=ax).lines[-1].get_xdata()[0] == best


@pytest.mark.parametrize("l1_ratio", [1.0, [0.2, 1.0]])
@pytest.mark.parametrize("target", [None, 1])
def test_lasso_curve_is_least_at_the_chosen_alpha(rng, ax, l1_ratio, target):
    X, y = regression(rng, 40, 8, noise=3)
    y = y if target is None else np.column_stack([-y[::-1], y])
    result = tf.lasso_cv(X, y, l1_ratio=l1_ratio)
    curve, mark, _ = tf.plot.cross_validation(result, target=target, ax=ax).lines
    assert curve.get_xdata()[curve.get_ydata().argmin()] == mark.get_xdata()[0]


def test_lasso_path_draws_each_column_that_enters(rng, ax):
    result = tf.lasso_path(*regression(rng, 40, 30))
    tf.plot.path(result, ax=ax)
    assert len(ax.lines[1:]) + len(ax.collections[0].get_paths()) == result.coef.any(axis=0).sum()


def test_a_negligible_effect_is_not_magnified():
    x = Axis("x", np.arange(2.0))
    panels = [Curves("", x, size * np.eye(1, 2)) for size in (100, 1e-9)]
    panels.append(Surface("", x, x, 1e-9 * np.eye(2)))
    _, line, heat = tf.plot.effects(panels, axes=Figure().subplots(1, 3))
    assert line.get_ylim() == heat.collections[0].get_clim() == (-1, 1)


def test_bias_variance_draws_the_total(rng, ax):
    split = tf.bias_variance(*regression(rng, 30, 3), 1.0, [1, 0.1, 0.01])
    assert_allclose(tf.plot.bias_variance(split, ax=ax).lines[0].get_ydata(), split.total[::-1])


@pytest.mark.parametrize("n_series", [1, 3, 48])
def test_effects_keep_all_names_as_text(rng, n_series):
    days = np.datetime64("2020-01-01") + np.arange(5)
    values, series = rng.normal(size=(n_series, 5)), [f"{AWKWARD}{i}" for i in range(n_series)]
    dates, factor = Axis(AWKWARD, days, days), Axis(AWKWARD, [AWKWARD, *"bcde"])
    panels = [Curves(AWKWARD, x, values, abs(values), series, AWKWARD) for x in (dates, factor)]
    panels.append(Surface(AWKWARD, dates, factor, np.eye(5), AWKWARD))
    axes = tf.plot.effects(panels, axes=Figure().subplots(1, 3))
    assert drawn_text(axes[0]).count(r"_$\nonsense{$") >= 12
    with pytest.raises(ValueError, match="3 panels"):
        tf.plot.effects(panels, axes=axes[:2])


def test_a_fit_with_no_diagnostics_is_refused():
    X, y = np.arange(6.0), [1, 0, 2, 1, 4, 3]
    with pytest.raises(TypeError, match="not a GLMFit"):
        tf.plot.residuals(tf.glm(X, y, "poisson"), X, y)
