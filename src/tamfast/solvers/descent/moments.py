"""The columns' means and variances, from which descent takes its steps."""

import functools
import operator
from dataclasses import dataclass

import numpy as np

from ..._kernels.moments import Powers
from ..._kernels.source import Rows
from ...data import passes
from ...data.design import Design
from ...data.threads import Split


@dataclass(frozen=True)
class Moments:
    """The weighted `mean` and `variance` of [X, y], over `count` rows of total `weight`.

    `fourth` is roughly the mean of (w z^2)^2 for each centred column z of [X, y] and for the ones,
    with weights w of mean 1, over the latest rows alone.
    """

    mean: np.ndarray
    variance: np.ndarray
    fourth: np.ndarray
    weight: float
    count: int

    def merged(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        own, added = self.weight / weight, other.weight / weight
        variance = own * self.variance + added * other.variance + own * added * gap**2
        count = self.count + other.count
        return Moments(self.mean + added * gap, variance, other.fourth, weight, count)


def column_moments(design: Design) -> Moments:
    """In one pass, or two if a sparse column has an offset. Raises for a bad value."""
    rows = design.rows
    count = design.count_rows()
    with np.errstate(all="ignore"):
        moments = _about(rows, passes.estimate_shifts(rows)[0], count)
        has_offset = moments.mean**2 > moments.variance
        if has_offset[: rows.width - rows.n_dense].any():
            moments = _about(rows, np.append(moments.mean * has_offset, 0), count)
        if not np.isfinite(moments.variance + moments.mean**2).all():
            design.check_values()
            raise ValueError("the squares of X or y overflow float64; rescale them")
    refuse_underflow(moments.mean, moments.variance)
    return moments


def refuse_underflow(mean: np.ndarray, variance: np.ndarray) -> None:
    """For [X, y]. A column whose squares vanish would pass for a constant one."""
    is_lost = (variance < 1e-300) & (mean != 0) & (np.abs(mean) < 1e-150)
    if is_lost[:-1].any():
        raise ValueError(f"the squares of X's column {is_lost.argmax()} underflow; rescale it")


def _about(rows: Rows, shift: np.ndarray, count: int) -> Moments:
    split = Split(0, rows.n_positions, rows.n_positions * rows.read_cost, grain=256)
    parts = np.zeros((split.n_threads, rows.width, 5))
    split.run(Powers(rows, shift, parts))
    sums, squares, fourths, stored_weight, n_stored = functools.reduce(operator.iadd, parts).T
    weight = sums[-1]
    zeros_weight = np.where(n_stored < count, weight - stored_weight, 0)
    zeros_weight[-rows.n_dense :] = 0
    offset = (sums - zeros_weight * shift) / weight
    variance = (squares + zeros_weight * shift**2) / weight - offset**2
    mean = shift + offset
    # What varies by no more than its own rounding is constant.
    variance[variance <= (2e-16 * mean) ** 2] = 0
    return Moments(
        mean[:-1], variance[:-1], fourths / weight * count / weight, float(weight), count
    )
