"""The least squares problem that one pass makes of a reweighted fit's rows."""

from functools import cached_property
from typing import Any

import numpy as np

from ..._kernels.glm import LOSSES, Gradients, WorkingRows
from ..._kernels.quadratics import Quadratics, Tally
from ...data import passes
from ...data.memory import require_gram_memory
from ...data.threads import WORTH_A_THREAD, Split, get_num_threads
from ..families import Family
from .observations import Observations


def _tally(index: Tally) -> Any:
    return property(lambda self: self.tallies[index])


class WorkingModel:
    """One pass at the coefficients `thetas` (problems, columns + 1), or at a guess made from y.

    The target of `rows` is the working response, and their weights are the working ones.
    `total_weights` are the user's, which multiply a penalty. `tallies` are sums over the rows.
    """

    shifts: np.ndarray
    tallies: np.ndarray
    # Whether the Hessian is that of this pass.
    is_fresh = True

    deviances = _tally(Tally.DEVIANCE)
    squared_scores = _tally(Tally.SQUARED_SCORE)
    working_weights = _tally(Tally.WORKING_WEIGHT)
    magnitudes = _tally(Tally.MAGNITUDE)

    def __init__(
        self,
        data: Observations,
        family: Family,
        thetas: np.ndarray | None,
        parameters: np.ndarray,
        curvatures: np.ndarray,
        memory: tuple[np.ndarray, np.ndarray] | None,
    ) -> None:
        self.data, self.is_robust = data, memory is not None
        self.thetas = None if thetas is None else thetas.copy()
        self.counts, self.total_weights = data.totals[:2]
        self._point = (
            data.rows,
            family.name if family.name in LOSSES else family.working_terms,
            getattr(family, "q", 0.5),
            self.thetas,
            parameters,
            curvatures,
            data.offset,
            memory,
            data.groups if data.is_subset else None,
        )

    @cached_property
    def rows(self) -> WorkingRows:
        return WorkingRows(*self._point, False)

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.deviances).all())

    def fall_back(self, earlier: Any, which: np.ndarray) -> None:
        """Takes these problems from an earlier pass."""
        np.copyto(self.tallies, earlier.tallies, where=which)
        if self.thetas is not None and earlier.thetas is not None:
            np.copyto(self.thetas, earlier.thetas, where=which[:, None])

    def squared_residuals(self) -> np.ndarray:
        """The squared scores over the mean curvature. Per degree of freedom: the dispersion."""
        return self.squared_scores * (self.total_weights / np.maximum(self.working_weights, 1e-300))

    def squares(
        self, steps: np.ndarray, which: np.ndarray | None, tolerances: np.ndarray | None = None
    ) -> np.ndarray:
        """For `which` problems, the weighted sum of squares of each step's fitted values.

        It is right to a tenth of itself or of its tolerance. Without one, it is a lower bound.
        """
        out = np.zeros(len(steps))
        for problem in self._bound_squares(steps, which, tolerances, out):
            vector, shift = self._as_vectors(steps)[problem, None], self.shifts[problem]
            out[problem] = passes.product(self.rows, vector, shift, problem)[1][0]
        return out

    def _bound_squares(self, steps: Any, which: Any, tolerances: Any, out: Any) -> list[int]:
        """Fills what it can of `out` without the rows, and returns the problems that need them."""
        return [p for p in range(len(steps)) if which is None or which[p]]

    def _as_vectors(self, thetas: np.ndarray) -> np.ndarray:
        """`thetas` as multipliers of the shifted columns, with zero for the response."""
        vectors = np.zeros_like(self.shifts)
        vectors[:, :-2] = thetas[:, :-1]
        vectors[:, -1] = thetas[:, -1] + (self.shifts[:, :-2] * thetas[:, :-1]).sum(axis=1)
        return vectors

    def _tallied_shifts(self, tallied: WorkingRows) -> np.ndarray:
        return np.pad(self.shifts, [(0, 0), (0, tallied.n_targets - 1)])

    def _gradients(self, tallied: WorkingRows, kept: np.ndarray | None = None) -> np.ndarray:
        """The `Gradients` of all rows, in O(nd)."""
        shifts, n_rows = self._tallied_shifts(tallied), tallied.n_positions
        split = Split(0, n_rows, n_rows * 2 * tallied.read_cost, grain=256, is_compiled=True)
        parts = np.zeros((split.n_threads, len(shifts), tallied.width + tallied.n_targets - 1))
        split.run(Gradients(tallied, shifts, parts, kept))
        return parts.sum(axis=0)


class SummedModel(WorkingModel):
    """Has the cross-products of `rows`, `crosses`, at least for `which` problems.

    Given a model `like` this one, the pass takes only the gradient, and is not fresh.
    """

    def __init__(
        self, point: tuple[Any, ...], which: np.ndarray | None, like: "SummedModel | None" = None
    ) -> None:
        super().__init__(*point)
        data, tallied = self.data, WorkingRows(*self._point, True)
        n_problems, cost = len(self.counts), data.pass_cost
        if not (is_light := cost + n_problems * tallied.width**2 < WORTH_A_THREAD):
            require_gram_memory(tallied.width, n_problems)
        self.sums = sums = Quadratics(self.thetas, data.shifts, data.fit_intercept)
        self.shifts, self.crosses, self.tallies = sums.shifts, sums.crosses, sums.tallies
        if like is not None:
            self.is_fresh = False
            sums.take(self._sums_like(tallied, like))
        elif is_light:
            sums.sum_problems(tallied, which, 0, n_problems)
        elif tallied.most_rows * tallied.gram_cost > min(cost / (8 * get_num_threads()), 3e7):
            # Threads share a large problem. Small ones go whole, and are skipped once done.
            sums.take(passes.cross_products(tallied, self._tallied_shifts(tallied))[0])
        else:
            share = 1 if which is None else which.mean()
            Split(0, n_problems, share * cost).run(
                lambda slot, a, b: sums.sum_problems(tallied, which, a, b)
            )

    def _sums_like(self, tallied: WorkingRows, like: "SummedModel") -> np.ndarray:
        """The least squares problem that has this pass's gradient and the Hessian of `like`."""
        d, width, found = tallied.n_columns, tallied.width, self._gradients(tallied)
        own, tallies = np.r_[: d + 1, width - 1], found[:, width:]
        crosses = like.crosses * (self.total_weights / like.total_weights)[:, None, None]
        # The deviance stands in for the squared working residuals, on which no step depends.
        self._set_response(crosses, found[:, own], tallies[:, 0])
        sums = np.zeros((len(found), width, width))
        sums[:, own[:, None], own], sums[:, d + 1 : -1, -1] = crosses, tallies
        return sums

    def expected_crosses(self) -> np.ndarray:
        """`crosses` of the same gradient, if every row had the mean curvature."""
        crosses = self.data.crosses * (self.working_weights / self.total_weights)[:, None, None]
        gradients = self.crosses[:, -2] - (self.crosses @ self._fitted()[..., None])[..., 0]
        self._set_response(crosses, gradients, self.squared_residuals())
        return crosses

    def _fitted(self) -> np.ndarray:
        """Multipliers of the columns that give the linear predictor, shifted as the response."""
        assert self.thetas is not None
        fitted = self._as_vectors(self.thetas)
        fitted[:, -1] -= self.shifts[:, -2]
        return fitted

    def _set_response(self, crosses: np.ndarray, gradients: np.ndarray, rss: np.ndarray) -> None:
        """Gives `crosses` the response that has these `gradients` and `rss` at `thetas`."""
        fitted = self._fitted()
        products = (crosses @ fitted[..., None])[..., 0] + gradients
        products[:, -2] = (fitted * (products + gradients)).sum(axis=1) + rss
        crosses[:, -2] = crosses[:, :, -2] = products

    def fall_back(self, earlier: "SummedModel", which: np.ndarray) -> None:
        super().fall_back(earlier, which)
        np.copyto(self.shifts, earlier.shifts, where=which[:, None])
        np.copyto(self.crosses, earlier.crosses, where=which[:, None, None])

    def _bound_squares(self, steps: Any, which: Any, tolerances: Any, out: Any) -> list[int]:
        return self.sums.bound_squares(steps, which, tolerances, out)


class KeptModel(WorkingModel):
    """For too many columns to sum. `kept` is the working response and weight of each position."""

    def __init__(self, point: tuple[Any, ...]) -> None:
        super().__init__(*point)
        tallied, bounds = WorkingRows(*self._point, True), self.data.bounds
        self.shifts = np.zeros((len(self.counts), self.data.rows.width))
        self.kept = np.empty((2, bounds[-1]))
        self.tallies = np.zeros((Tally.N_TALLIES, len(self.counts)))
        found = self._gradients(tallied, self.kept)[:, tallied.width :]
        self.tallies[: found.shape[1]] = found.T
        self.working_weights[:] = np.add.reduceat(self.kept[1], bounds[:-1])
        if self.thetas is not None:
            typical = np.sqrt(self.squares(self.thetas, None) / self.working_weights)
            self.magnitudes[:] = typical + np.abs(self.thetas[:, -1])

    def fall_back(self, earlier: "KeptModel", which: np.ndarray) -> None:
        super().fall_back(earlier, which)
        np.copyto(self.kept, earlier.kept, where=self.data.per_position(which))
