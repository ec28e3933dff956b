"""Pictures of fitted effects."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, ListedColormap, Normalize
from matplotlib.dates import ConciseDateFormatter

from .canvas import GREY, finish, label_levels, plain, several_axes, spaced, zero_line
from .panels import Axis, Curves, Surface

# Up to here each series has its own colour, band and legend entry; past it, a colour ramp.
_FEW_SERIES = 8
_MOST_SERIES, _MOST_RUG_MARKS = 200, 600
# Without the palest yellow, which a white background hides.
_RAMP = ListedColormap(mpl.colormaps["viridis"](np.linspace(0, 0.93, 256)))


def draw_effects(panels: Sequence[Curves | Surface], axes: Any = None) -> np.ndarray:
    if not panels:
        raise ValueError("there is no effect to draw")
    axes = several_axes(axes, len(panels))
    # A key holds until a panel has other series.
    last_key = None
    for ax, panel in zip(axes, panels, strict=True):
        if isinstance(panel, Surface):
            _draw_surface(ax, panel)
            continue
        _draw_curves(ax, panel)
        if len(panel.series) and (key := (panel.series_name, list(panel.series))) != last_key:
            last_key = key
            _draw_key(ax, panel)
    _flatten_negligible(axes, panels)
    return axes


def _flatten_negligible(axes: np.ndarray, panels: Sequence[Curves | Surface]) -> None:
    """A term that its penalty has removed must look flat, not be magnified to fill its panel."""
    sizes = [np.nanmax(np.abs(panel.values), initial=0) for panel in panels]
    for ax, panel in zip(axes, panels, strict=True):
        alike = (s for s, p in zip(sizes, panels, strict=True) if p.value_name == panel.value_name)
        least = 0.01 * max(alike)
        if isinstance(panel, Surface):
            norm = ax.collections[0].norm
            norm.halfrange = max(norm.halfrange, least)
        elif np.abs(ax.get_ylim()).max() < least:
            ax.set_ylim(-least, least)


def _title(panel: Curves | Surface) -> str:
    return "\n".join(plain(line) for line in (panel.title, panel.note) if line)


def _positions(axis: Axis) -> np.ndarray:
    return np.arange(len(axis.points)) if axis.is_factor else np.asarray(axis.points)


def _label(ticks: Any, axis: Axis) -> None:
    if isinstance(axis.points, list):
        label_levels(ticks, axis.points)
    elif axis.points.dtype.kind == "M":
        ticks.get_major_locator().maxticks = dict.fromkeys(ticks.get_major_locator().maxticks, 7)
        ticks.get_major_locator().minticks = 3
        ticks.set_major_formatter(ConciseDateFormatter(ticks.get_major_locator()))
    else:
        ticks.get_major_locator().set_params(nbins=6)


def _draw_curves(ax: Axes, panel: Curves) -> None:
    count, x = len(panel.values), np.broadcast_to(_positions(panel.x), panel.values.shape)
    zero_line(ax)
    if count > _FEW_SERIES:
        marker = "o" * panel.x.is_factor
        for i in spaced(count, _MOST_SERIES):
            color = _RAMP(i / (count - 1))
            ax.plot(x[i], panel.values[i], color=color, lw=0.8, alpha=0.85, marker=marker, ms=2.5)
    else:
        for i in range(count):
            _draw_series(ax, panel, x[i], i)
    if panel.x.is_factor:
        ax.set_xlim(-0.6, x.shape[1] - 0.4)
    elif panel.x.observed is not None:
        marks = np.sort(panel.x.observed)
        marks = np.unique(np.append(marks[spaced(len(marks), _MOST_RUG_MARKS)], marks[-1:]))
        ax.margins(y=0.08)
        ax.vlines(marks, 0, 0.03, GREY, lw=0.5, alpha=0.5, transform=ax.get_xaxis_transform())
    _label(ax.xaxis, panel.x)
    finish(ax, _title(panel), plain(panel.x.name), plain(panel.value_name))


def _draw_series(ax: Axes, panel: Curves, x: np.ndarray, i: int) -> None:
    values, count = panel.values[i], len(panel.values)
    half = None if panel.half_widths is None else panel.half_widths[i]
    style: dict[str, Any] = {"color": f"C{i}"}
    label = plain(panel.series[i]) if len(panel.series) else None
    if panel.x.is_factor:
        beside = x + (i - (count - 1) / 2) * 0.6 / count
        size = 4.5 if values.size * count <= 40 else 2.5
        ax.errorbar(beside, values, half, fmt="o", ms=size, lw=size / 3.5, label=label, **style)
        return
    ax.plot(x, values, label=label, marker="o" * bool(x[0] == x[-1]), **style)
    if half is not None:
        ax.fill_between(x, values - half, values + half, alpha=0.2, lw=0, **style)


def _draw_key(ax: Axes, panel: Curves) -> None:
    count, name = len(panel.series), plain(panel.series_name)
    if count <= _FEW_SERIES:
        # A long legend would hide the lines.
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if count > 4 else {}
        ax.legend(title=name, fontsize="small", title_fontsize="small", handlelength=1.2, **place)
        return
    bar = ax.figure.colorbar(ScalarMappable(Normalize(0, count - 1), _RAMP), ax=ax, label=name)
    shown = spaced(count, 8)
    bar.set_ticks(shown.tolist(), labels=[plain(panel.series[i]) for i in shown])


def _draw_surface(ax: Axes, panel: Surface) -> None:
    x, y, values = _positions(panel.x), _positions(panel.y), panel.values.T
    mesh = ax.pcolormesh(
        x, y, values, shading="nearest", cmap="RdBu_r", norm=CenteredNorm(), rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax, label=plain(panel.value_name))
    if not (panel.x.is_factor or panel.y.is_factor) and np.ptp(values) > 0:
        ax.contour(x, y, values, colors="black", linewidths=0.4, alpha=0.4)
        if panel.x.observed is not None and panel.y.observed is not None:
            shown = spaced(len(panel.x.observed), _MOST_RUG_MARKS)
            ax.plot(panel.x.observed[shown], panel.y.observed[shown], "k.", ms=1, alpha=0.35)
    _label(ax.xaxis, panel.x)
    _label(ax.yaxis, panel.y)
    finish(ax, _title(panel), plain(panel.x.name), plain(panel.y.name))
