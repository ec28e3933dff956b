"""Fitting an additive model whose family is not Gaussian."""

from dataclasses import replace

import numpy as np

from ...data import passes
from ...data.progress import Advance
from ...data.threads import single_threaded_blas
from ...solvers.reweighting.loop import Outcome, conclude, iterate, reweight
from ...solvers.reweighting.losses import QuantileLoss, open_loss
from ...solvers.reweighting.observations import Observations
from ...solvers.reweighting.smoothing_step import SmoothingStep, working_sums
from ...solvers.smoothing import smooth
from ..design.mixing import GroupSums
from ..design.reader import Reader
from .fitted import Fitted

_TOLERANCE, _MOST_PASSES = 1e-9, 300
# Narrower corners, against the residuals and against y, need more digits than cross-products keep.
_NARROWEST_CORNER, _PRECISION = 1e-5, 1e-6


@single_threaded_blas()
def fit_reweighted(reader: Reader, progress: Advance) -> tuple[Fitted, Outcome]:
    """The last working model, solved exactly, and the outcome that has the coefficients.

    Its sums are those of the expected information at these coefficients.
    """
    layout, table = reader.layout, reader.table
    spec, plan = layout.spec, layout.plan
    rows = reader.rows(table.target, table.weights)
    data = Observations(
        rows,
        table.target,
        table.weights,
        table.offset,
        reader.groups,
        plan.has_free_directions(0),
        table.check_values,
    )
    data.check_response(spec.family, f"column {spec.target!r}")
    is_checked = False

    def on_pass() -> None:
        nonlocal is_checked
        if rows.saw_nonfinite and not is_checked:
            table.check_values()
            is_checked = True
        progress(1)

    loss, scale = open_loss(data, spec.family), spec.family.known_scale
    loss.precision = _PRECISION
    step = SmoothingStep(
        plan, rows.n_problems, spec.criterion, spec.shared_smoothing, scale, on_pass
    )
    if isinstance(loss, QuantileLoss):
        # Choosing weights needs a curvature, so it is done while many rows are in the corner.
        # Its width follows the larger residuals, which neither ties nor overfitting make zero.
        loss.narrowest, loss.share = 1.5 / np.cbrt(data.totals.counts), 0.9
    outcome = reweight(loss, step, _TOLERANCE, _MOST_PASSES)
    if isinstance(loss, QuantileLoss):
        loss.narrowest, step.criterion, step.is_shared = _NARROWEST_CORNER, None, False
        outcome = iterate(loss, step, loss.evaluate(outcome.thetas), _TOLERANCE, _MOST_PASSES)
    grams = working_sums(conclude(loss, outcome))
    sums = GroupSums(**vars(grams), mixing=reader.mixing)
    smoothed = smooth(plan, sums, None, log_weights=step.log_weights)
    ones = np.eye(1, rows.width, rows.width - 1)
    totals = np.vstack([passes.product(rows, ones, None, g)[0] for g in range(rows.n_problems)])
    smoothed = replace(smoothed, converged=step.converged)
    return Fitted(layout, sums, smoothed, row_means=totals[:, :-2] / totals[:, -1:]), outcome
