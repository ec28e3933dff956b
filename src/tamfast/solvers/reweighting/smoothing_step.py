"""The step of a reweighted fit that also chooses smoothing weights: performance iteration.

Each working model is smoothed as if it were Gaussian data of known noise (Gu, 1992).
"""

from collections.abc import Callable

import numpy as np

from ..plan import Plan
from ..smoothing import GramStack, Smoothed, coordinate_edfs, smooth
from .working import SummedModel, WorkingModel

# Performance iteration can cycle, so the weights are kept after this many steps. A step that
# hardly changes the fit counts several times.
_PATIENCE, _SETTLED_COST = 120, 4


def working_sums(model: WorkingModel) -> GramStack:
    assert isinstance(model, SummedModel)
    return GramStack(model.crosses, model.shifts, model.counts, model.total_weights)


class SmoothingStep:
    """Set `criterion` to None to keep the `log_weights`. `on_pass` is called for every solve."""

    def __init__(
        self,
        plan: Plan,
        n_groups: int,
        criterion: str | None,
        is_shared: bool,
        known_scale: float | None,
        on_pass: Callable[[], object],
    ) -> None:
        self.plan, self.criterion, self.is_shared = plan, criterion, is_shared
        self._known_scale, self._on_pass = known_scale, on_pass
        self.log_weights = np.full((n_groups, len(plan.diagonals)), np.nan)
        self.converged = np.ones(n_groups, bool)
        self._penalties = np.zeros((n_groups, len(plan.order)))
        self._edfs, self._misfits = np.zeros(n_groups), np.zeros((n_groups, 2))
        self._patience = _PATIENCE
        self._inverses = [
            None if spectrum.basis is None else np.linalg.pinv(spectrum.basis)
            for _, spectrum in plan.terms
        ]

    def solve(self, model: SummedModel, which: np.ndarray) -> np.ndarray:
        self._on_pass()
        which = np.ones_like(which) if self.is_shared else which
        # A guess has no residuals yet, so an unknown scale is left to the criterion.
        knows_scale = self._known_scale is not None or model.thetas is not None
        scales = self._scales(model)[which] if knows_scale else np.ones(which.sum())
        # Outliers can hold the deviance still while the scale moves.
        misfits = np.column_stack([model.deviances[which], scales])
        has_moved = ~(abs(misfits - self._misfits[which]) < 0.02 * misfits).all(axis=1)
        self._misfits[which] = misfits
        self._patience -= 1 if has_moved.any() else _SETTLED_COST
        criterion = self.criterion if self._patience > 0 else None
        start = self.log_weights[which]
        if criterion:
            # A search that starts at a weight that is all but infinite may never leave it.
            start[has_moved] = np.nan
        sums = working_sums(model)
        if criterion and model.is_robust:
            # An outlier has a score but all but no curvature, so in Newton's model fitting it
            # seems to gain without limit. The expected curvature is the one to judge weights by.
            expected = sums._replace(crosses=model.expected_crosses())
            start = self._smooth(expected, scales, which, criterion, start, True).log_weights
            criterion = None
        smoothed = self._smooth(sums, scales, which, criterion, start, knows_scale)
        thetas = np.zeros((len(which), self.plan.width - 1))
        thetas[which] = smoothed.thetas
        return thetas

    def _scales(self, model: SummedModel) -> np.ndarray:
        if self._known_scale is not None:
            return np.full(len(model.counts), self._known_scale)
        scales = model.squared_residuals() / (model.counts - self._edfs).clip(1)
        return np.where(scales > 0, scales, 1)

    def _smooth(
        self,
        sums: GramStack,
        scales: np.ndarray,
        which: np.ndarray,
        criterion: str | None,
        start: np.ndarray,
        knows_scale: bool,
    ) -> Smoothed:
        sums = sums.of(which)
        sums.crosses[:] /= scales[:, None, None]
        sums.total_weights[:] /= scales
        smoothed = smooth(
            self.plan,
            sums,
            criterion,
            shared=self.is_shared,
            known_scale=1.0 if knows_scale else None,
            log_weights=start,
        )
        self.log_weights[which] = smoothed.log_weights
        self._penalties[which] = np.nan_to_num(smoothed.penalties, posinf=0) * scales[:, None]
        if criterion:
            self.converged[which] = smoothed.converged
            if self._known_scale is None:
                self._edfs[which] = coordinate_edfs(self.plan, sums, smoothed).sum(axis=1)
        return smoothed

    def penalties(self, points: np.ndarray) -> np.ndarray:
        thetas, total = points.reshape(-1, points.shape[-1]), np.zeros(points.shape[:-1])
        for (first, spectrum), inverse, own in zip(
            self.plan.terms, self._inverses, self.plan.coordinates, strict=False
        ):
            # The intercept follows the target among a Gram's columns, but not among `thetas`.
            values = thetas[:, min(first, thetas.shape[1] - 1) :]
            if inverse is None:
                values = values[:, : spectrum.n_coordinates]
            else:
                blocks = values[:, : spectrum.n_repeats * inverse.shape[1]]
                values = blocks.reshape(-1, inverse.shape[1]) @ inverse.T
            total += (self._penalties[:, own] * values.reshape(*total.shape, -1) ** 2).sum(axis=-1)
        return total
