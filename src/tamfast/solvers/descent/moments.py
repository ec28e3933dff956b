"""The columns' means and variances, from which descent takes its steps."""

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
        squares = moments.mean**2
        has_offset = squares > moments.variance
        if has_offset[: rows.width - rows.n_dense].any():
            moments = _about(rows, np.append(moments.mean * has_offset, 0), count)
        if not moments.variance.max() + squares.max() < np.inf:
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
    cost = rows.n_positions * rows.read_cost
    # Each thread has sums of its own to clear and add up.
    most_threads = 1 + int(rows.n_positions * rows.n_nonzero) // (4 * rows.width)
    split = Split(0, rows.n_positions, cost, grain=256, most_threads=most_threads, is_compiled=True)
    powers, found = Powers(rows, shift, split.n_threads), np.empty((3, rows.width))
    split.run(powers)
    weight = powers.finish(count, found)
    return Moments(found[0, :-1], found[1, :-1], found[2], weight, count)
