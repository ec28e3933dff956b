"""Each group's cross-products of [terms, target, ones]. Those of one layout merge."""

import numpy as np

from ...data import passes
from ...data.progress import Advance
from ...data.threads import single_threaded_blas
from ...solvers.sums import shift_cross
from ..design.layout import Layout
from ..design.mixing import GroupSums, Lines, no_mixing
from ..design.reader import Reader


def sum_groups(reader: Reader, progress: Advance | None = None) -> GroupSums:
    """The sums of a Gaussian model. The rows are read again only if their lines need mixing."""
    sums = summed(reader, None, progress)
    mixing = learn_mixing(reader, sums.crosses, sums.counts)
    return summed(reader.mixed(mixing)) if mixing.size else sums


def learn_mixing(reader: Reader, crosses: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """From a QR factorization of the lines alone, in the groups whose sums leave a doubt."""
    lines = reader.layout.lines
    doubtful = lines.in_doubt(crosses, counts)
    if not len(doubtful):
        return no_mixing(len(counts))
    rows = reader.rows(None, reader.table.weights, lines.terms)
    root, shifts = np.zeros((len(counts), rows.width, rows.width)), passes.estimate_shifts(rows)
    with single_threaded_blas():
        for group in doubtful.tolist():
            root[group] = passes.triangular_factor(rows, shifts[group], group)
        return lines.mixing_for(root + root[..., -1:] * shifts[:, None])


def summed(
    reader: Reader, shifts: np.ndarray | None = None, progress: Advance | None = None
) -> GroupSums:
    """One pass, under the reader's mixing."""
    table, offset = reader.table, reader.table.offset
    rows = reader.rows(table.target if offset is None else table.target - offset, table.weights)
    if shifts is None:
        # A shift is absorbed by the intercept, which is free to only if it has no penalty.
        shifts = passes.estimate_shifts(rows, reader.layout.plan.has_free_directions(0))
    crosses, counts = passes.cross_products(rows, shifts, progress)
    squares = crosses.diagonal(axis1=1, axis2=2)
    if rows.saw_nonfinite or not squares.max() < np.inf:
        table.check_values()
        _require_finite_sums(reader.layout, squares)
    is_faint = squares[:, -2] < 1e-306
    if is_faint.any() and (np.abs(crosses[is_faint, -2, -1]) > 1e-306).any():
        raise ValueError("the target is too small to square in float64; rescale it or the weights")
    return GroupSums(crosses, shifts, counts, squares[:, -1].copy(), reader.mixing)


def _require_finite_sums(layout: Layout, squares: np.ndarray) -> None:
    """For data known to be finite, with the Grams' diagonals (groups, width)."""
    for name, columns in zip(layout.names, layout.columns, strict=True):
        if not np.isfinite(squares[:, columns]).all():
            raise ValueError(f"the basis of {name} is not finite, or too large to square")
    if not np.isfinite(squares).all():
        raise ValueError("the target or the weights are too large to sum in float64; rescale them")


def add_rows(sums: GroupSums | None, reader: Reader) -> GroupSums:
    """New sums with the reader's rows added, about the old shifts once every group has one."""
    if sums is None:
        return sum_groups(reader)
    if sums.total_weights.all():
        total = summed(reader.mixed(sums.mixing), sums.shifts)
        total.crosses[:] += sums.crosses
        total.counts[:] += sums.counts
        total.total_weights[:] += sums.total_weights
        if not len(reader.layout.lines.in_doubt(total.crosses)):
            return total
    return merge_groups(reader.layout.lines, sums, sum_groups(reader))


def merge_groups(lines: Lines, first: GroupSums, second: GroupSums) -> GroupSums:
    """Of the same groups in the same order, under a mixing that suits all their rows."""
    if np.array_equal(first.mixing, second.mixing):
        total = added(first, second)
        if not len(lines.in_doubt(total.crosses)):
            return total
    mixing = lines.mixing_for(np.concatenate([lines.root(first), lines.root(second)], axis=1))
    return added(lines.remixed(first, mixing), lines.remixed(second, mixing))


def added(first: GroupSums, second: GroupSums) -> GroupSums:
    """Under one mixing. Each group keeps the shift of its heavier part."""
    is_heavier = (first.total_weights >= second.total_weights)[:, None]
    shifts = np.where(is_heavier, first.shifts, second.shifts)
    crosses = [shift_cross(part.crosses, part.shifts - shifts) for part in (first, second)]
    counts, totals = first.counts + second.counts, first.total_weights + second.total_weights
    return GroupSums(crosses[0] + crosses[1], shifts, counts, totals, first.mixing)
