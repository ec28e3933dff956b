"""From a frame to a fitted model: survey the rows, sum them, and solve."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._kernels.criteria import LEAST_PENALTY
from ...data.frames import Frame
from ...data.progress import progress_bar
from ...effects import Linear
from ...solvers.convergence import ConvergenceWarning
from ...solvers.smoothing import smooth
from ..design.layout import Layout
from ..design.mixing import GroupSums
from ..design.reader import Reader
from ..design.specification import Specification
from ..design.table import Table
from .fitted import Fitted
from .group_sums import learn_mixing, sum_groups
from .reweighted import fit_reweighted


def fit_frame(spec: Specification, frame: Frame, sample_weight: Any, progress: bool) -> Fitted:
    spec = spec.for_frame(frame)
    table = Table(frame, spec, fitting=True, sample_weight=sample_weight)
    layout = Layout.of_table(table)
    reader = Reader(layout, table)
    if not spec.family.is_gaussian:
        with progress_bar(progress, "Reweighting", None, "passes") as advance:
            fitted, outcome = fit_reweighted(reader, advance)
            mixing = learn_mixing(reader, fitted.sums.crosses, fitted.sums.counts)
            if mixing.size:
                fitted, outcome = fit_reweighted(reader.mixed(mixing), advance)
        outcome.warn(layout.survey.groups, stacklevel=3)
        return _finished(fitted, outcome.thetas, stacklevel=3)
    with progress_bar(progress, "Summing", table.n_rows, "rows") as advance:
        sums = sum_groups(reader, advance)
    return solve_sums(layout, sums, progress)


def solve_sums(
    layout: Layout, sums: GroupSums, progress: bool = False, keep: np.ndarray | None = None
) -> Fitted:
    """Chooses the smoothing, unless it is to `keep` these log weights, and solves."""
    spec = layout.spec
    with progress_bar(progress, "Smoothing", len(sums.counts), "groups") as advance:
        smoothed = smooth(
            layout.plan,
            sums,
            spec.criterion if keep is None else None,
            shared=spec.shared_smoothing,
            log_weights=keep,
            progress=advance,
        )
    return _finished(Fitted(layout, sums, smoothed), smoothed.thetas, stacklevel=4)


def _unresolved_terms(fitted: Fitted) -> list[str]:
    """Linear terms with a column that the rank cut dropped, but the residuals still follow."""
    layout, (crosses, shifts, *_), lines = fitted.layout, fitted.sums, fitted.layout.lines
    is_dropped = fitted.smoothed.penalties[:, lines.coordinates] == np.inf
    if not is_dropped.any():
        return []
    # Lines that repeat only one another were judged when they were mixed.
    is_dropped &= (lines.ranks(crosses) > (~is_dropped).sum(axis=1))[:, None]
    residual = lines.residual_coefs(fitted.sums, fitted.smoothed.thetas)
    slopes = np.einsum("gij,gj->gi", crosses[:, lines.columns], residual)
    sizes = np.sqrt(crosses.diagonal(axis1=1, axis2=2))
    # A line is known only to the rounding of its raw values.
    raw = sizes[:, lines.columns] + sizes[:, -1:] * (
        np.abs(shifts[:, lines.columns]) + lines.origins
    )
    rounding = 1e-13 * raw * (np.abs(residual) * sizes).sum(axis=1)[:, None]
    is_lost = np.zeros(layout.width, bool)
    is_lost[lines.columns] = (is_dropped & (np.abs(slopes) > rounding)).any(axis=0)
    return [layout.names[term] for term in lines.terms if is_lost[layout.columns[term]].any()]


def _overshrunk_terms(fitted: Fitted) -> list[str]:
    """Penalized linear terms that the least penalty of the sums held back more than their own."""
    layout, smoothed, found = fitted.layout, fitted.smoothed, []
    squares = fitted.sums.crosses.diagonal(axis1=1, axis2=2)
    for term, effect in enumerate(layout.spec.effects):
        if type(effect) is Linear and term not in layout.lines.terms:
            floors = LEAST_PENALTY * squares[:, layout.columns[term]]
            is_floored = smoothed.penalties[:, layout.plan.coordinates[term + 1]] < 1.01 * floors
            costs = is_floored * floors * smoothed.thetas[:, layout.columns[term]] ** 2
            if (costs.sum(axis=1) > 1e-6 * smoothed.rss + 1e-10 * squares[:, -2]).any():
                found.append(layout.names[term])
    return found


def _finished(mixed: Fitted, thetas: np.ndarray, stacklevel: int) -> Fitted:
    """Checks the solution of the mixed sums, where residuals keep their digits, and unmixes."""
    layout = mixed.layout
    thetas = layout.with_own_mean_levels(thetas, mixed.sums.crosses)
    thetas = layout.lines.unmixed_coefs(thetas, mixed.sums.mixing)
    if not np.isfinite(thetas).all():
        raise ValueError("the coefficients overflow float64; rescale the target or the weights")
    for message in _shortcomings(mixed):
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
    return replace(mixed, smoothed=replace(mixed.smoothed, thetas=thetas))


def _shortcomings(mixed: Fitted) -> Iterator[str]:
    if count := np.count_nonzero(~mixed.smoothed.converged):
        yield f"the search for smoothing weights did not converge in {count} group(s)"
    if names := _unresolved_terms(mixed):
        yield (
            f"{', '.join(names)} nearly but not exactly repeats a factor or a smooth term, too "
            "closely to tell apart, and was left out; subtract the part that they share"
        )
    if names := _overshrunk_terms(mixed):
        yield (
            f"the penalized columns of {', '.join(names)} are too nearly collinear for so small a "
            "penalty, and were shrunk more than it asks; centre them, or remove the penalty"
        )
