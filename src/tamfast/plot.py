"""Pictures of fits. Each function takes matplotlib axes, or makes them, and returns them.

Needs the extra ``tamfast[plot]``. Nothing here shows a figure or changes a matplotlib setting.
"""

from typing import Any

import numpy as np

from .report.canvas import Axes, one_axes, several_axes
from .report.effects import draw_effects
from .report.panels import Axis, Curves, Surface
from .report.paths import draw_bias_variance, draw_coefficients, draw_errors, draw_folds
from .report.residuals import KINDS, draw_residuals

__all__ = [
    "Axis",
    "Curves",
    "Surface",
    "bias_variance",
    "cross_validation",
    "diagnostics",
    "effects",
    "path",
    "residuals",
]


def _one_target(values: np.ndarray, has_targets: bool, target: int | None, axis: int) -> np.ndarray:
    count = values.shape[axis] if has_targets else 1
    if not (count == 1 if target is None else 0 <= target < count):
        raise ValueError(f"this fit has {count} target(s); choose one with target=0..{count - 1}")
    return values.take(target or 0, axis) if has_targets else values


def _checked_rows(fit: Any, data: Any, options: Any, target: int | None) -> list[np.ndarray]:
    """The fitted values, studentized residuals and leverage of the rows that have all three."""
    if not hasattr(fit, "diagnostics"):
        raise TypeError(
            f"residual plots take a Solution or an AdditiveModel, not a {type(fit).__name__}"
        )
    found = fit.diagnostics(*data, **options)
    has_targets = found.fitted.ndim > found.leverage.ndim
    fitted, studentized = (
        _one_target(values, has_targets, target, -1) for values in (found.fitted, found.studentized)
    )
    shown = np.isfinite(studentized)
    if not shown.any():
        raise ValueError("the fit passes through every row, so there are no residuals to draw")
    return [values[shown] for values in (fitted, studentized, found.leverage)]


def residuals(
    fit: Any,
    *data: Any,
    kind: str = "fitted",
    target: int | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """One picture of studentized residuals. Groups are pooled, each scaled by its own noise.

    Parameters
    ----------
    fit : Solution or AdditiveModel
    *data, **options
        The fitted rows, as ``fit.diagnostics`` takes them: ``X, y`` or a frame.
    kind : {"fitted", "qq", "scale", "leverage"}
        Residuals against fitted values, against normal quantiles, their size against fitted
        values, or residuals against leverage.
    """
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {kind!r}")
    rows = _checked_rows(fit, data, options, target)
    return draw_residuals(one_axes(ax), kind, *rows)


def diagnostics(
    fit: Any, *data: Any, target: int | None = None, axes: Any = None, **options: Any
) -> np.ndarray:
    """All four kinds of `residuals`, on four axes.

    Examples
    --------
    >>> import tamfast as tf
    >>> X, y = [[1], [2], [3], [4]], [2, 3, 5, 6]
    >>> len(tf.plot.diagnostics(tf.solve(X, y), X, y))
    4
    """
    rows = _checked_rows(fit, data, options, target)
    axes = several_axes(axes, len(KINDS))
    for ax, kind in zip(axes, KINDS, strict=True):
        draw_residuals(ax, kind, *rows)
    return axes


def path(result: Any, *, target: int | None = None, ax: Axes | None = None) -> Axes:
    """The coefficients of `tf.lasso_path` or `tf.ridge_path`; the nine largest are named."""
    name = "alpha" if hasattr(result, "alphas") else "penalty"
    penalties = getattr(result, "alphas" if name == "alpha" else "penalties", None)
    if penalties is None or result.coef.ndim < 2 or len(result.coef) != len(penalties):
        raise TypeError(
            f"expected what lasso_path or ridge_path returns, not {type(result).__name__}"
        )
    coef = _one_target(result.coef, result.coef.ndim == 3, target, 1)
    columns = result.feature_names or [f"x{j}" for j in range(coef.shape[1])]
    return draw_coefficients(one_axes(ax), name, penalties, coef, columns)


def cross_validation(result: Any, *, target: int | None = None, ax: Axes | None = None) -> Axes:
    """The validation error of `tf.lasso_cv` or `tf.ridge_path`, with the best penalty marked.

    Folds are drawn as their mean, in a band of one standard error. A ridge path without folds
    shows its leave-one-out and GCV errors. Of several `l1_ratio`, the chosen one is drawn.
    """
    if hasattr(result, "mse_path"):
        has_targets = np.ndim(result.alpha) > 0
        marks = {
            name: float(_one_target(getattr(result, name), has_targets, target, 0))
            for name in ("alpha", "alpha_1se")
        }
        alphas, folds = result.alphas, _one_target(result.mse_path, has_targets, target, -1)
        if alphas.ndim == 2:
            best_ratio = folds.mean(axis=2).min(axis=1).argmin()
            alphas, folds = alphas[best_ratio], folds[best_ratio]
        return draw_folds(one_axes(ax), "alpha", alphas, folds, marks)
    if not hasattr(result, "gcv"):
        raise TypeError(f"expected what lasso_cv or ridge_path returns, not {result!r}")
    has_targets = result.gcv.ndim == 2
    if result.fold_mse is not None:
        folds = _one_target(result.fold_mse, has_targets, target, 1)
        return draw_folds(one_axes(ax), "penalty", result.penalties, folds)
    errors = {
        label: _one_target(error, has_targets, target, 1)
        for label, error in {"leave-one-out": result.loo, "GCV": result.gcv}.items()
        if error is not None
    }
    return draw_errors(one_axes(ax), "penalty", result.penalties, errors)


def bias_variance(result: Any, *, ax: Axes | None = None) -> Axes:
    """The squared bias, variance, noise and total of `tf.bias_variance`."""
    return draw_bias_variance(one_axes(ax), result)


def effects(panels: list[Curves | Surface], *, axes: Any = None) -> np.ndarray:
    """Effects given as plain data, one panel on each axes. `AdditiveModel.plot` draws with this."""
    return draw_effects(panels, axes)
