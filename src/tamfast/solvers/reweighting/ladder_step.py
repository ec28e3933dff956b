"""The step of a reweighted fit whose penalty is given: the accuracy ladder."""

import copy

import numpy as np

from ...data.design import Design
from ...data.threads import WORTH_A_THREAD, Split, run_split
from ..least_squares.first_rung import COUNT, KEEPS_TEN_DIGITS, Attempt
from ..least_squares.fits import Fits, fit_design
from ..least_squares.ladder import climb
from ..penalty import Packed, is_matrix
from .working import KeptModel, SummedModel, WorkingModel

# Up to this many columns cross-products are always cheap, and they give the covariance.
_FEW_COLUMNS = 1000


def is_worth_summing(design: Design, packed: Packed) -> bool:
    """Whether to step by cross-products, or else by whatever way `solve` finds cheapest."""
    d = design.rows.n_columns
    if d <= _FEW_COLUMNS or is_matrix(packed, d):
        return True
    return not design.is_sparse and d <= design.rows.most_rows


class LadderStep:
    """Keeps nP fixed, where n is the sum of the user's weights, as the working weights change."""

    is_shared = False

    def __init__(self, design: Design, packed: Packed, fit_intercept: bool) -> None:
        is_penalized = packed != 0 if isinstance(packed, float) else packed.any()
        self._values = np.atleast_2d(packed) if is_penalized else None
        self._design, self._fit_intercept = design, fit_intercept
        # A few rows can take nearly all of the working weight, but the columns keep their rank.
        self._ranks: np.ndarray | None = None
        self._last: tuple[KeptModel, Fits] | None = None

    def fits(self, model: WorkingModel, which: np.ndarray | None = None) -> Fits:
        packed = None
        if self._values is not None:
            self._total_weights = model.total_weights
            shares = model.total_weights / np.maximum(model.working_weights, 1e-300)
            packed = self._values * shares[:, None]
        if isinstance(model, SummedModel):
            return self._fit_sums(model, packed, which)
        assert isinstance(model, KeptModel)
        if self._last is None or self._last[0] is not model:
            penalty = 0.0 if packed is None else packed[:, None]
            self._last = model, fit_design(self._reweighted(model), penalty, self._fit_intercept)
        return self._last[1]

    def _fit_sums(
        self, model: SummedModel, penalties: np.ndarray | None, which: np.ndarray | None
    ) -> Fits:
        n_problems, width = model.shifts.shape
        attempt = Attempt(model.shifts, model.crosses, width - 2)
        attempt.reports[:, COUNT] = model.counts
        task = penalties, which, KEEPS_TEN_DIGITS, attempt.thetas, attempt.reports, run_split
        if (cost := n_problems * width**2 * (5 + width / 100)) < WORTH_A_THREAD:
            left = model.sums.solve(*task, 0, n_problems)
        else:
            left = []
            Split(0, n_problems, cost).run(
                lambda _, a, b: left.extend(model.sums.solve(*task, a, b))
            )
        packed = 0.0 if penalties is None else penalties
        if self._ranks is None:
            self._ranks = np.full(n_problems, width - 2)
            self._ranks[left] = 0
        climbed = {}
        for p in left:
            answer = climb(
                model.rows, attempt, p, packed, self._fit_intercept, None, self._ranks[p]
            )
            model.sums.place_intercept(p, answer.theta)
            climbed[p], self._ranks[p] = answer, max(self._ranks[p], answer.system.rank)
        return Fits(attempt, climbed, packed, self._fit_intercept)

    def _reweighted(self, model: KeptModel) -> Design:
        design = copy.copy(self._design)
        order = None if design.groups is None else design.groups[1]
        values = np.zeros((2, *design.shape))
        values.reshape(2, -1)[:, slice(None) if order is None else order] = model.kept
        design.y, design.weights = values
        design.rows = design.rows_with(*values)
        return design

    def solve(self, model: WorkingModel, which: np.ndarray) -> np.ndarray:
        return self.fits(model, which).thetas[:, 0]

    def penalties(self, points: np.ndarray) -> np.ndarray | None:
        if self._values is None:
            return None
        coef, d = points[..., :-1], points.shape[-1] - 1
        if self._values.shape[1] <= d:
            pulls = coef * self._values
        else:
            pulls = (coef[..., None, :] @ self._values.reshape(-1, d, d))[..., 0, :]
        return self._total_weights * np.add.reduce(pulls * coef, axis=-1)
