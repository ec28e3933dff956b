"""A table cut into periods, and merged summaries of each run of periods."""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from ...data.labels import code_labels, read_labels, sort_levels
from ..design.table import Table

Summary = TypeVar("Summary")


class Periods:
    """The distinct `labels` of a column in ascending order, and the rows of each."""

    def __init__(self, table: Table, column: Any) -> None:
        name = f"column {column!r}"
        labels = read_labels(table.frame[column], name)
        if len(labels.codes) != table.n_rows:
            raise ValueError(f"{name} has {len(labels.codes)} rows, not {table.n_rows}")
        self.labels = sort_levels(labels.present())
        coded = code_labels(labels, self.labels, name, "period")
        self.codes = coded.codes
        self._bounds, self._order = coded.groups()

    def rows(self, first: int, stop: int) -> np.ndarray:
        start, end = self._bounds[first], self._bounds[stop]
        return np.arange(start, end) if self._order is None else self._order[start:end]


def rolling_merges(
    summarize: Callable[[int], Summary],
    merge: Callable[[Summary, Summary], Summary],
    first: int,
    window: int,
) -> Iterator[Summary]:
    """The merge of `window` periods from `first`, then from `first + 1`, and so on.

    A window is a tail, which shrinks, and a head, which grows. Tails are merged backwards from
    checkpoints, so nothing is subtracted, about 2 sqrt(window) summaries are held, and each period
    is summarized three times.
    """
    stride = math.isqrt(window)

    def tails(start: int, stop: int, later: Summary | None) -> list[Summary]:
        """Of the periods from each of stop - 1, ..., start, each merged with `later`."""
        merged = []
        for period in reversed(range(start, stop)):
            later = summarize(period) if later is None else merge(summarize(period), later)
            merged.append(later)
        return merged

    while True:
        anchor = first + window
        pieces: list[tuple[int, int, Summary | None]] = []
        later = None
        for stop in range(anchor, first, -stride):
            pieces.append((max(stop - stride, first), stop, later))
            if stop - stride > first:
                later = tails(*pieces[-1])[-1]
        head = None
        while pieces:
            for tail in reversed(tails(*pieces.pop())):
                yield tail if head is None else merge(tail, head)
                first += 1
                if first < anchor:
                    newest = summarize(first + window - 1)
                    head = newest if head is None else merge(head, newest)
