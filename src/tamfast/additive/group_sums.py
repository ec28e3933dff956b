"""Each group's cross-products of [terms, target, ones]. Those of one layout merge."""

import numpy as np

from .._kernels.source import Rows
from ..data import passes
from ..data.progress import Advance
from ..solvers.smoothing import GramStack
from ..solvers.sums import shift_cross
from .layout import Layout, Reader


def shifts_for(layout: Layout, rows: Rows) -> np.ndarray:
    """A shift is absorbed by the intercept, which is free to only if it has no penalty."""
    if layout.plan.has_free_directions(0):
        return passes.estimate_shifts(rows)
    return np.zeros((rows.n_problems, rows.width))


def sum_groups(
    reader: Reader, shifts: np.ndarray | None = None, progress: Advance | None = None
) -> GramStack:
    """The sums of a Gaussian model, about these shifts if they are given."""
    table = reader.table
    offset = table.offset
    rows = reader.rows(table.target if offset is None else table.target - offset, table.weights)
    shifts = shifts_for(reader.layout, rows) if shifts is None else shifts
    crosses, counts = passes.cross_products(rows, shifts, progress)
    squares = crosses.diagonal(axis1=1, axis2=2)
    if rows.saw_nonfinite or not squares.max() < np.inf:
        table.check_values()
        require_finite_sums(reader.layout, squares)
    is_faint = squares[:, -2] < 1e-306
    if is_faint.any() and (np.abs(crosses[is_faint, -2, -1]) > 1e-306).any():
        raise ValueError("the target is too small to square in float64; rescale it or the weights")
    return GramStack(crosses, shifts, counts, squares[:, -1].copy())


def require_finite_sums(layout: Layout, squares: np.ndarray) -> None:
    """For data known to be finite, with the Grams' diagonals (groups, width)."""
    for name, columns in zip(layout.names, layout.columns, strict=True):
        if not np.isfinite(squares[:, columns]).all():
            raise ValueError(f"the basis of {name} is not finite, or too large to square")
    if not np.isfinite(squares).all():
        raise ValueError("the target or the weights are too large to sum in float64; rescale them")


def merge_groups(first: GramStack, second: GramStack) -> GramStack:
    """Of the same groups in the same order. Each keeps the shift of its heavier part."""
    is_heavier = (first.total_weights >= second.total_weights)[:, None]
    shifts = np.where(is_heavier, first.shifts, second.shifts)
    crosses = [shift_cross(part.crosses, part.shifts - shifts) for part in (first, second)]
    totals = first.total_weights + second.total_weights
    return GramStack(crosses[0] + crosses[1], shifts, first.counts + second.counts, totals)
