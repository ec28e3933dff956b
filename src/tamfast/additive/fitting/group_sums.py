"""Each group's cross-products of [terms, target, ones]. Those of one layout merge.

A step that `checks` also gives a factor to each group whose lines need one. Its parts must have
been checked too, since no later step can restore their digits.
"""

from collections.abc import Callable

import numpy as np

from ..._kernels.terms import TermRows
from ...data import passes
from ...data.progress import Advance
from ...data.threads import single_threaded_blas
from ...solvers.inference.posterior import per_problem_sums, times_weights
from ...solvers.row_factors import row_factors
from ...solvers.smoothing import GramStack
from ...solvers.sums import shift_cross
from ...solvers.triangles import qr_triangle
from ..design.layout import Layout
from ..design.lines import Lines
from ..design.reader import Reader


def add_rows(
    sums: GramStack | None, reader: Reader, checks: bool = True, progress: Advance | None = None
) -> GramStack:
    """New sums with the reader's rows added, about the old shifts once every group has one."""
    if sums is not None and sums.total_weights.all():
        total = _summed(reader, sums.shifts, progress)
        total.crosses[:] += sums.crosses
        total.counts[:] += sums.counts
        total.total_weights[:] += sums.total_weights
    else:
        total = _summed(reader, None, progress)
        total = total if sums is None else _added(sums, total)
    parts = [] if sums is None else [sums]
    return _with_factors(reader.layout.lines, total, parts, reader) if checks else total


def merge_groups(lines: Lines, checks: bool, first: GramStack, second: GramStack) -> GramStack:
    """Of the same groups in the same order."""
    total = _added(first, second)
    return _with_factors(lines, total, [first, second]) if checks else total


def sum_parts(lines: Lines, read: Callable[[bool], GramStack]) -> GramStack:
    """Of parts that ``read(checks)`` sums: unchecked, and again only if that leaves a doubt."""
    sums = read(False)
    return read(True) if lines.doubt(sums) else sums


def _rows(reader: Reader) -> TermRows:
    table, offset = reader.table, reader.table.offset
    return reader.rows(table.target if offset is None else table.target - offset, table.weights)


def _summed(reader: Reader, shifts: np.ndarray | None, progress: Advance | None) -> GramStack:
    """The cross-products alone, in one pass."""
    table, rows = reader.table, _rows(reader)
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
    return GramStack(crosses, shifts, counts, squares[:, -1].copy())


def _require_finite_sums(layout: Layout, squares: np.ndarray) -> None:
    """For data known to be finite, with the Grams' diagonals (groups, width)."""
    for name, columns in zip(layout.names, layout.columns, strict=True):
        if not np.isfinite(squares[:, columns]).all():
            raise ValueError(f"the basis of {name} is not finite, or too large to square")
    if not np.isfinite(squares).all():
        raise ValueError("the target or the weights are too large to sum in float64; rescale them")


def _added(first: GramStack, second: GramStack) -> GramStack:
    """The cross-products alone. Each group keeps the shift of its heavier part."""
    is_heavier = (first.total_weights >= second.total_weights)[:, None]
    shifts = np.where(is_heavier, first.shifts, second.shifts)
    crosses = [shift_cross(part.crosses, part.shifts - shifts) for part in (first, second)]
    counts, totals = first.counts + second.counts, first.total_weights + second.total_weights
    return GramStack(crosses[0] + crosses[1], shifts, counts, totals)


def _norms_in_sums(sums: GramStack, directions: np.ndarray) -> np.ndarray:
    """Of the rows' values along each group's direction; from cross-products, a lower bound.

    The square would be lost in their rounding, but not the products with each column.
    """
    shifted, squares = sums.shifted(directions), sums.crosses.diagonal(axis1=1, axis2=2)
    products = np.abs(np.einsum("gij,gj->gi", sums.crosses, shifted))
    norms = (products / np.sqrt(np.where(squares > 0, squares, np.inf))).max(axis=1)
    for group in sums.factored:
        norms[group] = np.linalg.norm(sums.factors[group] @ shifted[group])
    return norms


def _norms_in_rows(reader: Reader, directions: np.ndarray) -> np.ndarray:
    rows, values = reader.rows(), np.zeros(reader.table.n_rows)
    passes.predict(rows, np.delete(directions, -2, axis=1)[:, None], values)
    return np.sqrt(per_problem_sums(rows, times_weights(values**2, reader.table.weights)))


@np.errstate(over="ignore", invalid="ignore")  # A row that does not count may hold anything.
def _with_factors(
    lines: Lines, total: GramStack, parts: list[GramStack], reader: Reader | None = None
) -> GramStack:
    """`total`, of these parts and rows, with a factor for each group that needs one."""
    if not (doubt := lines.doubt(total)):
        return total
    directions = doubt.directions
    norms = [_norms_in_sums(part, directions) for part in parts]
    norms += [_norms_in_rows(reader, directions)] if reader else []
    roundings = lines.roundings(total)
    limits = np.linalg.norm(total.shifted(directions) * roundings, axis=1)
    limits *= np.sqrt(total.total_weights)
    groups = np.flatnonzero((np.sum(norms, axis=0) > limits) | doubt.is_blurred).tolist()
    if not groups:
        return total
    factors = np.zeros_like(total.crosses)
    if reader:
        factors[groups] = row_factors(_rows(reader), total.shifts, groups)
    with single_threaded_blas():
        for group in groups if parts else ():
            stack = [factors[group]]
            for part in parts:
                own, move = lines.factor(part, group), part.shifts[group] - total.shifts[group]
                stack.append(own + np.outer(own[:, -1], move))
            factors[group] = qr_triangle(np.vstack(stack))
    return total._replace(factors=factors, roundings=roundings)
