"""Pictures of studentized residuals."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from .canvas import finish, zero_line

KINDS = ("fitted", "qq", "scale", "leverage")
# Points closer than one of this many steps across the picture are drawn as one.
_STEPS = 160


def _binned_means(bins: np.ndarray, x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """The mean x, mean y and count of each bin that has points."""
    counts = np.bincount(bins)
    used = counts > 0
    return [*(np.bincount(bins, v)[used] / counts[used] for v in (x, y)), counts[used]]


def _scatter(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """Every row shows, but the marks are bounded: merged points are as dark as their stack."""
    size, alpha = (16, 0.7) if len(x) <= 300 else (6, 0.35)
    column, row = (((v - v.min()) / (np.ptp(v) or 1) * (_STEPS - 1)).astype(int) for v in (x, y))
    x, y, counts = _binned_means(column * _STEPS + row, x, y)
    ax.scatter(x, y, s=size, alpha=1 - (1 - alpha) ** counts, color="C0", linewidths=0)


def _trend(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """The means of all rows in bins of equal count."""
    n_bins = np.clip(round(len(x) ** 0.35), 2, 30)
    edges = np.quantile(x, np.arange(1, n_bins) / n_bins)
    ax.plot(*_binned_means(np.searchsorted(edges, x), x, y)[:2], color="C3", linewidth=1.6)


def draw_residuals(
    ax: Axes, kind: str, fitted: np.ndarray, studentized: np.ndarray, leverage: np.ndarray
) -> Axes:
    """The arrays are flat and finite."""
    name = "studentized residual"
    if kind == "qq":
        expected = ndtri((np.arange(len(fitted)) + 0.5) / len(fitted))
        _scatter(ax, expected, np.sort(studentized))
        ax.axline((0, 0), slope=1, color="C3", linewidth=1)
        return finish(ax, "Normal Q-Q", "normal quantile", name)
    if kind == "scale":
        sizes = np.sqrt(np.abs(studentized))
        _scatter(ax, fitted, sizes)
        _trend(ax, fitted, sizes)
        return finish(ax, "Spread", "fitted value", f"root of |{name}|")
    zero_line(ax)
    if kind == "leverage":
        _scatter(ax, leverage, studentized)
        ax.set_xlim(left=0)
        ax.locator_params(axis="x", nbins=5)
        return finish(ax, "Influence", "leverage", name)
    _scatter(ax, fitted, studentized)
    _trend(ax, fitted, studentized)
    return finish(ax, "Residuals", "fitted value", name)
