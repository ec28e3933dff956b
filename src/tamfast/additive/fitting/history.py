"""The training windows of a backtest, each made by merging the sums of periods."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.chunks import naming
from ...solvers.smoothing import GramStack
from ..design.layout import Layout
from ..design.reader import Reader
from ..design.survey import Survey, positions, survey_of
from ..design.table import Table
from .group_sums import add_rows, merge_groups
from .periods import Periods, rolling_merges
from .solving import solve_sums
from .updating import extended_survey, faded, groups_with_rows, over_groups


class _Window(NamedTuple):
    survey: Survey  # Says which levels have rows in which groups.
    sums: GramStack


class History:
    """The training windows of a table, on bases and smoothing learned from the first."""

    def __init__(self, table: Table, periods: Periods, first: int, stop: int) -> None:
        self._table, self._periods, self._first, self._stop = table, periods, first, stop
        initial = table.take(periods.rows(first, stop))
        layout = Layout.of_table(initial)
        fitted = solve_sums(layout, add_rows(None, Reader(layout, initial)))
        # Later groups and declared levels get their places now, and no weight until they have rows.
        whole = survey_of(table)
        whole.ranges[...] = np.inf, -np.inf
        places = extended_survey(layout, whole)
        no_weights = {column: 0 * own for column, own in places.level_weights.items()}
        self._blank = replace(places, level_weights=no_weights)
        self._layout = layout.with_survey(self._blank)
        sums, self._log_weights = over_groups(fitted, places.groups)
        self._initial = _Window(self._blank.extended(layout.survey), sums)

    def _open(self, period: int, survey: Survey) -> tuple[Reader, np.ndarray]:
        """The period's rows on a layout that adds them to `survey`, and the groups they are in."""
        part = self._table.take(self._periods.rows(period, period + 1))
        with naming(f"period {self._periods.labels[period]!r}"):
            added = survey_of(part)
            reader = Reader(self._layout.with_survey(survey.extended(added)), part)
        return reader, groups_with_rows(added, survey.groups)

    def expanding(self, forget: float) -> Iterator[_Window]:
        window = self._initial
        for period in itertools.count(self._stop):
            yield window
            reader, has_news = self._open(period, window.survey)
            window = _Window(
                reader.layout.survey, add_rows(faded(window.sums, has_news, forget), reader)
            )

    def rolling(self) -> Iterator[_Window]:
        """Checking every merge is dear, so it starts with the first window that leaves a doubt."""
        first = self._first
        for window in self._merged_windows(first, False):
            if self._layout.lines.doubt(window.sums):
                break
            first += 1
            yield window
        yield from self._merged_windows(first, True)

    def _merged_windows(self, first: int, checks: bool) -> Iterator[_Window]:
        def summarize(period: int) -> _Window:
            # Each period has its own shift, so that an outlier takes its rounding with it.
            reader = self._open(period, self._blank)[0]
            return _Window(reader.layout.survey, add_rows(None, reader, checks))

        def merge(older: _Window, newer: _Window) -> _Window:
            return _Window(
                older.survey.extended(newer.survey),
                merge_groups(self._layout.lines, checks, older.sums, newer.sums),
            )

        return rolling_merges(summarize, merge, first, self._stop - self._first)

    def forecast(self, window: _Window, inputs: Table, rows: np.ndarray, out: np.ndarray) -> None:
        """Fills `out` at those of `rows` whose group the window has seen."""
        if inputs.group_labels is not None:
            weights = np.append(window.sums.total_weights, 0)
            at = positions(inputs.group_labels.levels, window.survey.groups)
            rows = rows[weights[at][inputs.group_labels.codes[rows]] > 0]
        if len(rows) and window.sums.total_weights.any():
            layout = self._layout.with_survey(window.survey)
            fitted = solve_sums(layout, window.sums, keep=self._log_weights)
            out[rows] = fitted.linear_predictor(Reader(layout, inputs.take(rows)))
