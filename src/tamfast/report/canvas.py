"""What all plots share: axes, colours, and users' names as plain text."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from .table import as_label

GREY, LIGHT_GREY = "0.4", "0.75"
_LONGEST_LABEL = 40


def plain(label: Any) -> str:
    """A name as matplotlib must be given it to draw it as it is, shortened if it is long."""
    text = as_label(label)
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL - 11]}...{text[-8:]}"
    # A legend skips a label that starts with an underscore.
    return " " * text.startswith("_") + text.replace("$", r"\$")


def one_axes(ax: Axes | None) -> Axes:
    return plt.subplots(figsize=(6.4, 4.2), layout="constrained")[1] if ax is None else ax


def several_axes(axes: Any, count: int) -> np.ndarray:
    """A flat array of `count` axes: the caller's, or those of a new figure."""
    if axes is not None:
        given = np.ravel(np.array(axes, object))
        if len(given) < count:
            raise ValueError(f"this picture has {count} panels but there are {len(given)} axes")
        return given[:count]
    n_columns = 2 if count == 4 else min(count, 3)
    n_rows = math.ceil(count / n_columns)
    figure = plt.figure(figsize=(4.2 * n_columns + 0.6, 3.2 * n_rows + 0.2), layout="constrained")
    return np.array([figure.add_subplot(n_rows, n_columns, i + 1) for i in range(count)], object)


def finish(ax: Axes, title: str, x_label: str, y_label: str) -> Axes:
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold")
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def zero_line(ax: Axes) -> None:
    ax.axhline(0, color=LIGHT_GREY, linewidth=0.8, zorder=0)


def spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of range(count), at a constant step."""
    return np.arange(0, count, max(math.ceil(count / most), 1))


def label_levels(axis: Any, levels: Sequence[Any]) -> None:
    """Names the positions 0, 1, ... of an axis, as many as stay legible."""
    shown = spaced(len(levels), 16)
    labels = [plain(levels[i]) for i in shown]
    axis.set_ticks(shown, labels)
    if axis.axis_name == "x" and len(labels) * (max(map(len, labels)) + 1) > 40:
        plt.setp(axis.get_ticklabels(), rotation=45, ha="right", rotation_mode="anchor")
