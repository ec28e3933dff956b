"""Fitting an additive model whose family is not Gaussian."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...data import passes
from ...data.progress import Advance
from ...data.threads import single_threaded_blas
from ...solvers.reweighting.loop import Outcome, conclude, iterate, reweight
from ...solvers.reweighting.losses import QuantileLoss, open_loss
from ...solvers.reweighting.observations import Observations
from ...solvers.reweighting.smoothing_step import SmoothingStep, working_sums
from ...solvers.reweighting.working import SummedModel, WorkingModel
from ...solvers.row_factors import row_factors
from ...solvers.smoothing import GramStack, Smoothed, smooth
from ...solvers.triangles import column_norms, qr_triangle
from ..design.reader import Reader
from .fitted import Fitted
from .group_sums import add_rows

_TOLERANCE, _MOST_PASSES, _MOST_RETRIES = 1e-9, 300, 3
# Narrower corners, against the residuals and against y, need more digits than cross-products keep.
_NARROWEST_CORNER, _PRECISION = 1e-5, 1e-6


class _FactoringStep(SmoothingStep):
    """Reads the working rows again at each step, for the factors of the groups that need one."""

    def __init__(self, reader: Reader, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._reader, self._lines = reader, reader.layout.lines
        self._screened: Observations | None = None
        self._is_decided, self._ranks = False, np.zeros(len(self.converged))
        self._groups: list[int] = []

    def solve(self, model: SummedModel, which: np.ndarray) -> np.ndarray:
        if not (self._is_decided or model.data is self._screened):
            self._screened, self._is_decided = (
                model.data,
                bool(self._lines.doubt(working_sums(model))),
            )
            if self._is_decided:
                # The working weights of separated rows vanish, so the user's own decide.
                self._groups = add_rows(None, self._reader).factored
        self._model, self._factors = model, row_factors(model.rows, model.shifts, self._groups)
        return super().solve(model, which)

    def _smooth(
        self, sums: GramStack, scales: np.ndarray, which: np.ndarray, *rest: Any
    ) -> Smoothed:
        is_working = sums.crosses is self._model.crosses
        sums = self._with(sums, self._factors if is_working else self._expected_factors(sums))
        smoothed = super()._smooth(sums, scales, which, *rest)
        # A few rows can take nearly all of the working weight, but the lines keep their rank.
        for _ in range(_MOST_RETRIES if self._groups else 0):
            lost = np.intersect1d(
                np.flatnonzero(which)[smoothed.n_free < self._ranks[which]], self._groups
            )
            if not len(lost):
                break
            sums.roundings[lost] /= 16
            smoothed = super()._smooth(sums, scales, which, *rest)
        self._ranks[which] = np.maximum(self._ranks[which], smoothed.n_free)
        return smoothed

    def sums_of(self, model: WorkingModel) -> GramStack:
        return self._with(working_sums(model), row_factors(model.rows, model.shifts, self._groups))

    def _expected_factors(self, sums: GramStack) -> list[np.ndarray]:
        """Of `SummedModel.expected_crosses`: the user's weights, and the same gradient."""
        model, factors = self._model, []
        plain = row_factors(model.data.rows, sums.shifts, self._groups)
        for g, working, factor in zip(self._groups, self._factors, plain, strict=True):
            assert model.thetas is not None
            residual = sums.of([g]).residual_vectors(model.thetas[[g]])[0]
            factor *= np.sqrt(model.working_weights[g] / model.total_weights[g])
            factor[:, -2] = 0
            units = np.where(factor.any(axis=0), column_norms(factor), np.inf)
            gradient = working.T @ (working @ residual)
            gain = np.linalg.lstsq((factor / units).T, gradient / units, 1e-13)[0]
            factor[:, -2] = gain - factor @ residual
            rest = np.zeros(len(factor))
            rest[-2] = np.sqrt(max(model.squared_residuals()[g] - gain @ gain, 0))
            factors.append(qr_triangle(np.vstack([factor, rest])))
        return factors

    def _with(self, sums: GramStack, factors: list[np.ndarray]) -> GramStack:
        if not factors:
            return sums
        own, crosses, shifts = np.array(factors), sums.crosses.copy(), sums.shifts.copy()
        if self.plan.has_free_directions(0):
            # The response was shifted by an intercept that may cancel vast effects of levels.
            ones = own[..., -1]
            means = (ones * own[..., -2]).sum(axis=1) / (ones**2).sum(axis=1)
            own[..., -2] -= means[:, None] * ones
            shifts[self._groups, -2] += means
        every = np.zeros_like(crosses)
        every[self._groups], crosses[self._groups] = own, own.swapaxes(1, 2) @ own
        sums = sums._replace(crosses=crosses, shifts=shifts)
        return sums._replace(factors=every, roundings=self._lines.roundings(sums))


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
    step = _FactoringStep(
        reader,
        plan,
        rows.n_problems,
        spec.criterion,
        spec.shared_smoothing,
        scale,
        on_pass,
    )
    if isinstance(loss, QuantileLoss):
        # Choosing weights needs a curvature, so it is done while many rows are in the corner.
        # Its width follows the larger residuals, which neither ties nor overfitting make zero.
        loss.narrowest, loss.share = 1.5 / np.cbrt(data.totals.counts), 0.9
    outcome = reweight(loss, step, _TOLERANCE, _MOST_PASSES)
    if isinstance(loss, QuantileLoss):
        loss.narrowest, step.criterion, step.is_shared = _NARROWEST_CORNER, None, False
        outcome = iterate(loss, step, loss.evaluate(outcome.thetas), _TOLERANCE, _MOST_PASSES)
    sums = step.sums_of(conclude(loss, outcome))
    smoothed = smooth(plan, sums, None, log_weights=step.log_weights)
    ones = np.eye(1, rows.width, rows.width - 1)
    totals = np.vstack([passes.product(rows, ones, None, g)[0] for g in range(rows.n_problems)])
    smoothed = replace(smoothed, converged=step.converged)
    return Fitted(layout, sums, smoothed, row_means=totals[:, :-2] / totals[:, -1:]), outcome
