"""Pictures along a path of penalties."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator

from .canvas import GREY, LIGHT_GREY, finish, plain, zero_line

# The default cycle without its grey.
_COLORS = [f"C{i}" for i in range(10) if i != 7]


def _penalty_axis(ax: Axes, penalties: np.ndarray) -> None:
    """Logarithmic, with a linear stretch if it must hold zero."""
    positive = penalties[penalties > 0]
    if len(positive) == len(penalties):
        ax.set_xscale("log")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())), linscale=0.6)
        ax.locator_params(axis="x", numticks=9)
    ax.margins(x=0.02)


def _mark(ax: Axes, marks: Mapping[str, float]) -> None:
    for (name, penalty), style in zip(marks.items(), ["--", ":"], strict=False):
        ax.axvline(penalty, color=GREY, linestyle=style, label=f"{name} = {penalty:.3g}")


def draw_coefficients(
    ax: Axes, name: str, penalties: np.ndarray, coef: np.ndarray, columns: Sequence[Any]
) -> Axes:
    """`coef` is (penalties, columns). The largest are coloured and named, the rest grey."""
    order = np.argsort(penalties)
    penalties, coef = penalties[order], coef[order]
    sizes = np.abs(coef).max(axis=0)
    by_size = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    named, others = by_size[: len(_COLORS)], by_size[len(_COLORS) :]
    zero_line(ax)
    marker = "o" * (len(coef) == 1)
    for j, color in zip(named[np.argsort(-coef[0, named], kind="stable")], _COLORS, strict=False):
        ax.plot(penalties, coef[:, j], color=color, marker=marker, label=plain(columns[j]))
    if len(others):
        lines = np.stack(np.broadcast_arrays(penalties, coef[:, others].T), axis=-1)
        label = f"{len(others):,} more"
        ax.add_collection(
            LineCollection(list(lines), colors=LIGHT_GREY, lw=0.7, zorder=1, label=label)
        )
    _penalty_axis(ax, penalties)
    if len(named):
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return finish(ax, "Coefficient path", name, "coefficient")


def draw_errors(
    ax: Axes,
    name: str,
    penalties: np.ndarray,
    errors: Mapping[str, np.ndarray],
    marks: Mapping[str, float] | None = None,
    stderr: np.ndarray | None = None,
) -> Axes:
    """Validation errors, with a band of `stderr` each side; by default the least is marked."""
    order = np.argsort(penalties)
    for (label, error), style in zip(errors.items(), ["-", "-."], strict=False):
        (line,) = ax.plot(penalties[order], error[order], style, label=label)
        if stderr is not None:
            ends = (error - stderr)[order], (error + stderr)[order]
            ax.fill_between(penalties[order], *ends, color=line.get_color(), alpha=0.2, lw=0)
    _penalty_axis(ax, penalties)
    _error_axis(ax, np.concatenate(list(errors.values())))
    _mark(ax, marks or {"best": penalties[np.nanargmin(next(iter(errors.values())))]})
    ax.legend(frameon=False, fontsize="small")
    return finish(ax, "Cross-validation", name, "mean squared error")


def draw_folds(
    ax: Axes,
    name: str,
    penalties: np.ndarray,
    folds: np.ndarray,
    marks: Mapping[str, float] | None = None,
) -> Axes:
    """`folds` is (penalties, folds)."""
    count = folds.shape[1]
    errors = {f"mean of {count} folds" if count > 1 else "test error": folds.mean(axis=1)}
    stderr = folds.std(axis=1, ddof=1) / np.sqrt(count) if count > 1 else None
    return draw_errors(ax, name, penalties, errors, marks, stderr)


def _error_axis(ax: Axes, errors: np.ndarray) -> None:
    """Logarithmic if the worst errors would flatten the minimum."""
    errors = errors[np.isfinite(errors)]
    if len(errors) and 0 < 10 * errors.min() < errors.max():
        ax.set_yscale("log")
        if errors.max() < 1000 * errors.min():
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.yaxis.set_major_formatter("{x:g}")


def draw_bias_variance(ax: Axes, split: Any) -> Axes:
    order = np.argsort(split.penalties)
    penalties, total = split.penalties[order], split.total[order]
    ax.plot(penalties, total, color="black", linewidth=2, label="total")
    ax.plot(penalties, split.squared_bias[order], label="squared bias")
    ax.plot(penalties, split.variance[order], label="variance")
    ax.axhline(split.noise, color=LIGHT_GREY, zorder=0, label="noise")
    _penalty_axis(ax, penalties)
    _mark(ax, {"best": split.best_penalty})
    # The trade-off happens near the minimum, which a large error at either end would flatten.
    ax.set_ylim(0, 1.08 * min(total.max(), 4 * total.min()) or 1)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return finish(ax, "Bias and variance", "penalty", "expected squared error")
