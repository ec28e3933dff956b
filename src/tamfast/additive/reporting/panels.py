"""Which pictures each term of a model gets, as plain data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...effects import Linear
from ...effects.tensor import Varying
from ...report.panels import Axis, Curves, Surface
from ...report.table import as_label, as_text
from ..design.reader import Reader
from ..fitting.fitted import Fitted
from .partial import PartialEffect
from .selection import group_name

_CURVE_POINTS, _SURFACE_POINTS = 200, 60
# A term of two columns is drawn for each of up to this many groups, and averaged over more.
_FEW_GROUPS = 3
_DAY = 86_400
_LINKS = {"binomial": "log-odds of {}", "poisson": "log {}", "gamma": "log {}"}


class Panels:
    """`reader` holds the rows for a rug, if any; `level` is None for no bands."""

    def __init__(
        self, fitted: Fitted, groups: list[int], level: float | None, reader: Reader | None
    ) -> None:
        self._fitted, self._groups, self._level, self._reader = fitted, groups, level, reader
        if reader is not None:
            reader.table.check_values()
        self._layout, spec = fitted.layout, fitted.layout.spec
        self._value_name = "effect on " + _LINKS.get(spec.family.name, "{}").format(spec.target)

    def of(self, term: int) -> Iterator[Curves | Surface]:
        effect, name = self._layout.spec.effects[term], self._layout.names[term]
        columns = list(dict.fromkeys(source.column for source in effect.inputs()))
        multiplier = effect.parts[0] if isinstance(effect, Varying) else None
        if type(effect) is Linear and len(columns) > 1:
            for column in columns:
                share = np.array([each == column for each in effect.columns])
                partial = PartialEffect(self._fitted, term, self._groups, share=share)
                held = dict.fromkeys(columns, np.zeros(1))
                yield self._curves(f"l({column})", partial, column, held, self._value_name)
            return
        held, value_name = {}, self._value_name
        if type(multiplier) is Linear and not multiplier.normalize and multiplier.n_coefs == 1:
            by = multiplier.columns[0]
            if sum(source.column == by for source in effect.inputs()) == 1:
                held, value_name = {by: np.ones(1)}, f"effect per unit of {by}"
                columns.remove(by)
        if len(columns) == 1:
            partial = PartialEffect(self._fitted, term, self._groups, centred=not held)
            yield self._curves(name, partial, columns[0], held, value_name)
            return
        for groups, note in self._pools(columns):
            partial = PartialEffect(self._fitted, term, groups, centred=not held)
            yield self._two_way(name, note, partial, columns, held, value_name)

    def _observed(self, column: Any, groups: list[int]) -> np.ndarray | None:
        if self._reader is None:
            return None
        table, labels = self._reader.table, self._reader.group_labels
        shown = np.ones(table.n_rows, bool) if labels is None else np.isin(labels.codes, groups)
        counted = shown if table.counted is None else shown & table.counted
        return table.numbers[column][counted].astype(float)

    def _axis(self, column: Any, partial: PartialEffect, points: np.ndarray) -> Axis:
        """In the column's own terms, from positions among levels or from a model's numbers."""
        if column in partial.levels:
            return Axis(column, list(partial.levels[column]))
        name, values = column, [points, self._observed(column, partial.groups)]
        if column in self._layout.survey.times:
            reach = np.abs(points).max()
            if reach > 366 * _DAY:
                values = [v if v is None else (v * 1e6).astype("M8[us]") for v in values]
            else:
                # A model reads durations and times of day as it would dates in 1970.
                unit, size = ("days", _DAY) if reach > 3 * _DAY else ("hours", 3600)
                name, values = f"{column} ({unit})", [v if v is None else v / size for v in values]
        return Axis(name, np.asarray(values[0]), values[1])

    def _curves(
        self, title: str, partial: PartialEffect, column: Any, held: dict[Any, Any], value_name: str
    ) -> Curves:
        """One series for each group, over its own range."""
        points: np.ndarray
        if column in partial.levels:
            points = np.arange(len(partial.levels[column]))
        else:
            low, high = self._layout.survey.ranges_of(column)[self._groups].T
            points = np.linspace(low, high, _CURVE_POINTS, axis=1)
        values, half_widths = partial.evaluate(held | {column: points}, self._level)
        labels = [self._layout.survey.groups[group] for group in self._groups]
        series = labels if self._layout.spec.group_columns else []
        x, series_name = self._axis(column, partial, points), group_name(self._layout)
        return Curves(title, x, values, half_widths, series, series_name, value_name)

    def _pools(self, columns: list[Any]) -> list[tuple[list[int], str]]:
        """The groups that each picture of a two-way term averages, with a note that says so."""
        survey, groups = self._layout.survey, self._groups
        if not self._layout.spec.group_columns:
            return [(groups, "")]
        ranges = [
            survey.ranges_of(column)[groups] for column in columns if column in survey.columns
        ]
        if len(groups) > _FEW_GROUPS and all(r[:, 0].max() < r[:, 1].min() for r in ranges):
            return [(groups, f"mean of {len(groups):,} groups")]
        name = group_name(self._layout)
        return [
            ([group], f"{name} = {as_label(survey.groups[group])}")
            for group in groups[:_FEW_GROUPS]
        ]

    def _two_way(
        self,
        title: str,
        note: str,
        partial: PartialEffect,
        columns: list[Any],
        held: dict[Any, Any],
        value_name: str,
    ) -> Curves | Surface:
        """Over the ranges that the groups share. Columns past the second are held at one value."""
        x, y, *rest = sorted(columns, key=partial.levels.__contains__)
        is_lines = y in partial.levels and x not in partial.levels
        groups, grids, notes = partial.groups, {}, [note] * bool(note)
        for column in columns:
            if column in partial.levels:
                grids[column] = np.arange(len(partial.levels[column]))
            else:
                low, high = self._layout.survey.ranges_of(column)[groups].T
                count = _CURVE_POINTS if is_lines else _SURFACE_POINTS
                grids[column] = np.linspace(low.max(), high.min(), 3 if column in rest else count)
        for column in rest:
            middle = (len(grids[column]) - 1) // 2
            held = held | {column: grids[column][middle]}
            shown = self._axis(column, partial, grids[column]).points[middle]
            notes.append(f"{column} = {as_text(shown)}")
        mesh = np.meshgrid(grids[x], grids[y])
        level = self._level if is_lines and len(groups) == 1 else None
        values, half_widths = partial.evaluate(
            held | {x: mesh[0].ravel(), y: mesh[1].ravel()}, level
        )
        values = np.ma.masked_invalid(values).mean(axis=0).filled(np.nan).reshape(mesh[0].shape)
        x_axis, y_axis = (self._axis(column, partial, grids[column]) for column in (x, y))
        note = ", ".join(notes)
        if not is_lines:
            return Surface(title, x_axis, y_axis, values.T, value_name, note)
        half_widths = None if half_widths is None else half_widths.reshape(values.shape)
        return Curves(title, x_axis, values, half_widths, partial.levels[y], y, value_name, note)
