"""From a frame to a fitted model: survey the rows, sum them, and solve."""

import warnings
from typing import Any

import numpy as np

from ..data.frames import Frame
from ..data.progress import progress_bar
from ..solvers.convergence import ConvergenceWarning
from ..solvers.smoothing import GramStack, smooth
from .fitted import Fitted
from .group_sums import sum_groups
from .layout import Layout
from .reweighted import fit_reweighted
from .specification import Specification
from .survey import survey_of
from .table import Table


def fit_frame(spec: Specification, frame: Frame, sample_weight: Any, progress: bool) -> Fitted:
    spec = spec.for_frame(frame)
    table = Table(frame, spec, fitting=True, sample_weight=sample_weight)
    layout = Layout.learn(spec, survey_of(table), lambda scaling: scaling.draw(table))
    if not spec.family.is_gaussian:
        with progress_bar(progress, "Reweighting", None, "passes") as advance:
            fitted, outcome = fit_reweighted(layout.open(table), advance)
        outcome.warn(layout.survey.groups, stacklevel=3)
        return _checked(fitted, stacklevel=3)
    with progress_bar(progress, "Summing", table.n_rows, "rows") as advance:
        sums = sum_groups(layout.open(table), progress=advance)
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
    fitted = _checked(Fitted(layout, sums, smoothed), stacklevel=4)
    if names := fitted.unresolved_terms():
        warnings.warn(
            f"{', '.join(names)} nearly but not exactly repeats earlier terms, too closely for "
            "cross-products to tell apart, and was left out; centre the columns before taking "
            "powers, use p(), or fit with tf.solve",
            ConvergenceWarning,
            stacklevel=4,
        )
    return fitted


def _checked(fitted: Fitted, stacklevel: int) -> Fitted:
    smoothed = fitted.smoothed
    if not np.isfinite(smoothed.thetas).all():
        raise ValueError("the coefficients overflow float64; rescale the target or the weights")
    if not smoothed.converged.all():
        count = np.count_nonzero(~smoothed.converged)
        message = f"the search for smoothing weights did not converge in {count} group(s)"
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
    return fitted
