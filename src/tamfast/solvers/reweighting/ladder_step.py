"""The step of a reweighted fit whose penalty is given: the accuracy ladder."""

import numpy as np

from ..._kernels.cholesky import Status
from ..least_squares.first_rung import COUNT, STATUS, Attempt
from ..least_squares.fits import Fits
from ..least_squares.ladder import climb
from ..penalty import Packed
from .working import WorkingModel


class LadderStep:
    """Keeps nP fixed, where n is the sum of the user's weights, as the working weights change."""

    is_shared = False

    def __init__(self, packed: Packed, fit_intercept: bool) -> None:
        self._values = np.atleast_2d(packed) if np.any(packed) else None
        self._fit_intercept = fit_intercept

    def fits(self, model: WorkingModel, which: np.ndarray | bool = True) -> Fits:
        packed: Packed = 0.0
        if self._values is not None:
            self._total_weights = model.total_weights
            shares = model.total_weights / model.working_weights.clip(1e-300)
            packed = self._values * shares[:, None]
        attempt = Attempt(model.shifts, model.crosses, model.rows.n_columns)
        attempt.reports[:, COUNT] = model.counts
        attempt.solve_sums(packed, self._fit_intercept)
        unsolved = np.flatnonzero(which & (attempt.reports[:, STATUS] > Status.REFINED)).tolist()
        climbed = {p: climb(model.rows, attempt, p, packed, self._fit_intercept) for p in unsolved}
        return Fits(attempt, climbed, packed, self._fit_intercept)

    def solve(self, model: WorkingModel, which: np.ndarray) -> np.ndarray:
        return self.fits(model, which).thetas[:, 0]

    def penalties(self, thetas: np.ndarray) -> np.ndarray:
        if self._values is None:
            return np.zeros(len(thetas))
        coef, d = thetas[:, :-1], thetas.shape[1] - 1
        if self._values.shape[1] <= d:
            pulls = coef * self._values
        else:
            pulls = (coef[:, None] @ self._values.reshape(-1, d, d))[:, 0]
        return self._total_weights * (pulls * coef).sum(axis=1)
