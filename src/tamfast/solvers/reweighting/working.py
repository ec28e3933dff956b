"""The rows of a reweighted fit, and the least squares problem that one pass makes of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._kernels.glm import WorkingRows
from ..._kernels.source import DenseRows, Rows
from ...data import passes
from ...data.arrays import describe_row
from ...data.threads import Split
from ..families import Family

# A subsample is made of runs of this many rows, so that it reads whole cache lines in any layout.
_RUN = 16
_SAMPLE_SHARE = 1 / 16
# In the units of `Split`.
_DEAR_PASS = 3e6


class Totals(NamedTuple):
    """Each problem's count of rows with weight, sum of the weights, and weighted sum of y."""

    counts: np.ndarray
    weights: np.ndarray
    responses: np.ndarray


@dataclass(frozen=True)
class Observations:
    """`rows` with the arrays that it reads as its target, weights and groups.

    `check_values` raises for a value that is not finite. `is_subset` says that `groups` holds only
    some of the rows.
    """

    rows: Rows
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    groups: tuple[np.ndarray, np.ndarray | None] | None
    fit_intercept: bool
    check_values: Callable[[], None]
    is_subset: bool = False

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where each problem's positions start, and where the last one's end."""
        if self.groups is not None:
            return self.groups[0]
        return np.arange(self.rows.n_problems + 1) * self.y.shape[-1]

    @cached_property
    def shifts(self) -> np.ndarray:
        if self.fit_intercept:
            return passes.estimate_shifts(self.rows)
        return np.zeros((self.rows.n_problems, self.rows.width))

    @cached_property
    def totals(self) -> Totals:
        n_stacked = len(self.y) if self.y.ndim == 2 else 0
        rows = DenseRows([self.y], self.y.shape[-1], None, self.weights, self.groups, n_stacked)
        crosses, counts = passes.cross_products(rows, np.zeros((rows.n_problems, 2)))
        return Totals(counts, crosses[:, 1, 1].copy(), crosses[:, 0, 1])

    @property
    def is_large(self) -> bool:
        """Whether a pass is too dear to spend on the last digits of the standard errors."""
        return self.bounds[-1] * self.rows.gram_cost > _DEAR_PASS

    def by_position(self, values: np.ndarray) -> np.ndarray:
        """One value for each row, in the order in which the rows are read."""
        order = None if self.groups is None else self.groups[1]
        return values.reshape(-1) if order is None else values[order]

    def check_response(self, family: Family, name: str = "y") -> None:
        low, high = family.limits
        least, greatest = float(self.y.min()), float(self.y.max())
        if not np.isfinite(greatest - least):
            self.check_values()
        elif low <= least and greatest <= high:
            return
        invalid = (self.y < np.float64(low)) | (self.y > np.float64(high))
        if self.weights is not None:
            invalid &= self.weights > 0
        if invalid.any():
            row = np.unravel_index(invalid.argmax(), invalid.shape)
            raise ValueError(
                f"{name} is {self.y[row]} in {describe_row(row)}; for the {family.name} family "
                f"it must be {family.valid_responses}"
            )

    def subsample(self) -> "Observations | None":
        """Evenly spread rows of each problem, if enough for a fit are few of them."""
        sizes = np.diff(self.bounds)
        wanted = np.maximum(sizes * _SAMPLE_SHARE, max(4096, 40 * self.rows.n_columns))
        if 4 * np.minimum(wanted, sizes).sum() > sizes.sum():
            return None
        parts = []
        for size, n_runs in zip(sizes, (wanted // _RUN).astype(np.intp), strict=True):
            stride, runs = size // n_runs, np.arange(n_runs)
            # Multiples of the golden ratio keep the runs out of step with any period in the rows.
            starts = runs * stride + (runs * 0.6180339887 % 1 * (stride - _RUN)).astype(np.intp)
            is_whole = stride < _RUN
            parts.append(np.arange(size) if is_whole else np.add.outer(starts, np.arange(_RUN)))
        lengths = [part.size for part in parts]
        order = np.concatenate(parts, axis=None)
        if self.groups is not None:
            order += np.repeat(self.bounds[:-1], lengths)
            order = order if self.groups[1] is None else self.groups[1][order]
        return replace(self, groups=(np.cumsum([0, *lengths]), order), is_subset=True)


class WorkingModel:
    """One pass at the coefficients `thetas` (problems, columns + 1), or at a guess made from y.

    `shifts`, `crosses` and `counts` are the sums of `rows`, whose target is the working response.
    `total_weights` are the user's, which multiply a penalty. `deviances` and `squared_scores` are
    weighted sums over the rows. A robust loss adds `previous_deviances`, at the last coefficients.
    Given a model `like` this one, the pass takes only the gradient, in O(nd), and is not fresh.
    """

    def __init__(
        self,
        data: Observations,
        family: Family,
        thetas: np.ndarray | None,
        parameters: np.ndarray,
        curvatures: np.ndarray,
        memory: tuple[np.ndarray, np.ndarray] | None,
        like: "WorkingModel | None" = None,
    ) -> None:
        d = data.rows.n_columns
        self.thetas = None if thetas is None else thetas.copy()
        self.total_weights = data.totals.weights
        self.shifts = data.shifts.copy()
        self.shifts[:, d] = 0
        if thetas is not None and data.fit_intercept:
            self.shifts[:, d] = (self.shifts[:, :d] * thetas[:, :d]).sum(axis=1) + thetas[:, d]
        point = (
            data.rows,
            family.name,
            getattr(family, "q", 0.5),
            self.thetas,
            parameters.copy(),
            curvatures,
            data.offset,
            memory,
            data.groups if data.is_subset else None,
        )
        self.rows, tallied = WorkingRows(*point, False), WorkingRows(*point, True)
        shifts = np.zeros((len(self.shifts), tallied.width))
        shifts[:, : d + 2] = self.shifts
        self.is_fresh = like is None
        if like is None:
            tallies = self._sum_products(tallied, shifts)
        else:
            tallies = self._sum_gradients(tallied, shifts, like)
        self.deviances, self.squared_scores, *rest = tallies.T.copy()
        self.previous_deviances = rest[0] if rest else None

    def _sum_products(self, tallied: WorkingRows, shifts: np.ndarray) -> np.ndarray:
        crosses, self.counts = passes.cross_products(tallied, shifts)
        width = self.rows.width
        tallies = crosses[:, -1, width - 1 : -1].copy()
        crosses[:, width - 1] = crosses[:, -1]
        crosses[:, :, width - 1] = crosses[:, :, -1]
        self.crosses = np.ascontiguousarray(crosses[:, :width, :width])
        return tallies

    def _sum_gradients(
        self, tallied: WorkingRows, shifts: np.ndarray, like: "WorkingModel"
    ) -> np.ndarray:
        """The least squares problem that has this pass's gradient and the Hessian of `like`."""
        assert self.thetas is not None
        d, width, n_rows = tallied.n_columns, tallied.width, tallied.n_positions
        split = Split(0, n_rows, n_rows * 2 * tallied.read_cost, grain=256)
        parts = np.zeros((split.n_threads, len(shifts), width + tallied.n_targets - 1))
        split.run(lambda slot, a, b: tallied.add_gradients(a, b, shifts, parts[slot]))
        sums = parts.sum(axis=0)
        gradients, tallies = sums[:, [*range(d + 1), width - 1]], sums[:, width:]
        multiples = self.total_weights / like.total_weights
        self.crosses, self.counts = like.crosses * multiples[:, None, None], like.counts * multiples
        fitted = self.as_vectors(self.thetas)
        fitted[:, -1] -= self.shifts[:, d]
        products = (self.crosses @ fitted[..., None])[..., 0] + gradients
        # The deviance stands in for the squared working residuals, on which no step depends.
        products[:, d] = (fitted * (products + gradients)).sum(axis=1) + tallies[:, 0]
        self.crosses[:, d] = self.crosses[:, :, d] = products
        return tallies

    @property
    def working_weights(self) -> np.ndarray:
        """Each problem's sum of them."""
        return self.crosses[:, -1, -1]

    def is_finite(self) -> np.ndarray:
        return np.isfinite(self.deviances + self.crosses.trace(axis1=1, axis2=2))

    def fall_back(self, earlier: "WorkingModel", which: np.ndarray) -> None:
        """Takes these problems' sums from an earlier pass."""
        for name in ("shifts", "crosses", "deviances", "squared_scores"):
            getattr(self, name)[which] = getattr(earlier, name)[which]

    def squared_residuals(self) -> np.ndarray:
        """The squared scores over the mean curvature. Per degree of freedom: the dispersion."""
        return self.squared_scores * (self.total_weights / self.working_weights.clip(1e-300))

    def as_vectors(self, thetas: np.ndarray) -> np.ndarray:
        """`thetas` as multipliers of the shifted columns, with zero for the response."""
        vectors = np.zeros_like(self.shifts)
        vectors[:, :-2] = thetas[:, :-1]
        vectors[:, -1] = thetas[:, -1] + (self.shifts[:, :-2] * thetas[:, :-1]).sum(axis=1)
        return vectors

    def squares(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sum of squares of each step's fitted values, and a bound on its error."""
        vectors = self.as_vectors(steps)
        sizes = np.sqrt(self.crosses.diagonal(axis1=1, axis2=2))
        squares = (vectors[:, None] @ self.crosses @ vectors[..., None])[:, 0, 0]
        return squares, 1e-15 * (np.abs(vectors) * sizes).sum(axis=1) ** 2

    def magnitudes(self, thetas: np.ndarray) -> np.ndarray:
        """The typical size of what is added up to a linear predictor, which sets its rounding."""
        squares = self.crosses.diagonal(axis1=1, axis2=2)
        sizes = np.sqrt(squares[:, :-2] / squares[:, -1:].clip(1e-300)) + abs(self.shifts[:, :-2])
        return (np.abs(thetas[:, :-1]) * sizes).sum(axis=1) + np.abs(thetas[:, -1])
