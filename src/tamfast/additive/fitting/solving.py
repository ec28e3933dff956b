"""From a frame to a fitted model: survey the rows, sum them, and solve."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ...data.frames import Frame
from ...data.progress import progress_bar
from ...solvers.convergence import ConvergenceWarning
from ...solvers.smoothing import GramStack, smooth
from ..design.layout import Layout
from ..design.reader import Reader
from ..design.specification import Specification
from ..design.table import Table
from .fitted import Fitted
from .group_sums import add_rows
from .reweighted import fit_reweighted


def fit_frame(spec: Specification, frame: Frame, sample_weight: Any, progress: bool) -> Fitted:
    spec = spec.for_frame(frame)
    table = Table(frame, spec, fitting=True, sample_weight=sample_weight)
    layout = Layout.of_table(table)
    reader = Reader(layout, table)
    if not spec.family.is_gaussian:
        with progress_bar(progress, "Reweighting", None, "passes") as advance:
            fitted, outcome = fit_reweighted(reader, advance)
        outcome.warn(layout.survey.groups, stacklevel=3)
        return _finished(fitted, outcome.thetas, stacklevel=3)
    with progress_bar(progress, "Summing", table.n_rows, "rows") as advance:
        sums = add_rows(None, reader, progress=advance)
    return solve_sums(layout, sums, progress)


def solve_sums(
    layout: Layout, sums: GramStack, progress: bool = False, keep: np.ndarray | None = None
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


def _finished(fitted: Fitted, thetas: np.ndarray, stacklevel: int) -> Fitted:
    thetas = fitted.layout.with_own_mean_levels(thetas, fitted.sums.crosses)
    if not np.isfinite(thetas).all():
        raise ValueError("the coefficients overflow float64; rescale the target or the weights")
    if count := np.count_nonzero(~fitted.smoothed.converged):
        message = f"the search for smoothing weights did not converge in {count} group(s)"
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
    return replace(fitted, smoothed=replace(fitted.smoothed, thetas=thetas))
