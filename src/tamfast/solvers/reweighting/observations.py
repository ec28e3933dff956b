"""The rows of a reweighted fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._kernels import statistics
from ..._kernels.source import DenseRows, Rows
from ...data import passes
from ...data.arrays import describe_row
from ...data.threads import Split
from ..families import Family

# A subsample is made of runs of this many rows, so that it reads whole cache lines in any layout.
_RUN = 16
_SAMPLE_SHARE, _LEAST_SAMPLE = 1 / 16, 4096
# In the units of `Split`.
_DEAR_PASS = 3e6


class Totals(NamedTuple):
    """Each problem's count of rows with weight, sum of the weights, and weighted sum of y."""

    counts: np.ndarray
    weights: np.ndarray
    responses: np.ndarray
    # Of y, over all problems.
    least: float
    greatest: float


@dataclass
class Observations:
    """`rows` with the arrays that it reads as its target, weights and groups.

    `check_values` raises for a value that is not finite. `is_subset` says that `groups` holds only
    some of the rows. Without `is_summed`, there are too many columns to take cross-products.
    """

    rows: Rows
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    groups: tuple[np.ndarray, np.ndarray | None] | None
    fit_intercept: bool
    check_values: Callable[[], None]
    is_summed: bool = True
    is_subset: bool = False

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where each problem's positions start, and where the last one's end."""
        if self.groups is not None:
            return self.groups[0]
        return np.arange(self.rows.n_problems + 1) * self.y.shape[-1]

    @cached_property
    def shifts(self) -> np.ndarray:
        return passes.estimate_shifts(self.rows, self.fit_intercept)

    @cached_property
    def totals(self) -> Totals:
        n_stacked = len(self.y) if self.y.ndim == 2 else 0
        rows = DenseRows([self.y], self.y.shape[-1], None, self.weights, self.groups, n_stacked)
        sums, least, greatest = statistics.totals(rows)
        return Totals(sums[0], sums[1], sums[2], least, greatest)

    @cached_property
    def crosses(self) -> np.ndarray:
        """Under the user's weights."""
        return passes.cross_products(self.rows, self.shifts)[0]

    @cached_property
    def pass_cost(self) -> float:
        """In the units of `Split`."""
        n_rows = self.rows.n_positions if self.groups is None else int(self.bounds[-1])
        return n_rows * self.rows.gram_cost

    @property
    def is_large(self) -> bool:
        """Whether a pass is too dear to spend on the last digits of the standard errors."""
        return self.pass_cost > _DEAR_PASS

    def by_position(self, values: np.ndarray) -> np.ndarray:
        """One value for each row, in the order in which the rows are read."""
        order = None if self.groups is None else self.groups[1]
        return values.reshape(-1) if order is None else values[order]

    def per_position(self, values: np.ndarray) -> np.ndarray:
        """Each problem's value, for all of its positions."""
        return values.repeat(np.diff(self.bounds))

    @cached_property
    def weights_by_position(self) -> np.ndarray | None:
        if self.weights is None:
            return None
        return np.ascontiguousarray(self.by_position(self.weights), float)

    def quantiles(
        self,
        values: np.ndarray,
        share: float | np.ndarray,
        which: np.ndarray | None = None,
        of_sizes: bool = False,
    ) -> np.ndarray:
        """Weighted, of `values` by position or their sizes, skipping NaN; NaN outside `which`."""
        n_problems, weights = self.rows.n_problems, self.weights_by_position
        out, shares = np.full(n_problems, np.nan), np.full(n_problems, share)
        Split(0, n_problems, 10 * len(values)).run(
            lambda slot, a, b: statistics.quantiles(
                values, weights, self.bounds, shares, which, of_sizes, out, a, b
            )
        )
        return out

    def check_response(self, family: Family, name: str = "y") -> None:
        low, high = family.limits
        if not math.isfinite(sum(self.totals.responses.tolist())):
            self.check_values()
        if low <= self.totals.least and self.totals.greatest <= high:
            return
        invalid = (self.y < np.float64(low)) | (self.y > np.float64(high))
        if self.weights is not None:
            invalid &= self.weights > 0
        if invalid.any():
            row = np.unravel_index(invalid.argmax(), invalid.shape)
            raise ValueError(
                f"{name} is {self.y[row]} in {describe_row(row)}; for the {family.name} family "
                f"it must be {family.valid_responses}"
            )

    def subsample(self) -> "Observations | None":
        """Evenly spread rows of each problem, if enough for a fit are few of them."""
        if self.rows.n_positions < 4 * _LEAST_SAMPLE or not self.is_summed:
            return None
        sizes = np.diff(self.bounds)
        wanted = np.maximum(sizes * _SAMPLE_SHARE, max(_LEAST_SAMPLE, 40 * self.rows.n_columns))
        if 4 * np.minimum(wanted, sizes).sum() > sizes.sum():
            return None
        parts = []
        for size, n_runs in zip(sizes, (wanted // _RUN).astype(np.intp), strict=True):
            stride, runs = size // n_runs, np.arange(n_runs)
            # Multiples of the golden ratio keep the runs out of step with any period in the rows.
            starts = runs * stride + (runs * 0.6180339887 % 1 * (stride - _RUN)).astype(np.intp)
            is_whole = stride < _RUN
            parts.append(np.arange(size) if is_whole else np.add.outer(starts, np.arange(_RUN)))
        lengths = [part.size for part in parts]
        order = np.concatenate(parts, axis=None)
        if self.groups is not None:
            order += np.repeat(self.bounds[:-1], lengths)
            order = order if self.groups[1] is None else self.groups[1][order]
        return replace(self, groups=(np.cumsum([0, *lengths]), order), is_subset=True)
