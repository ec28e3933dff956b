"""Smoothing weights and coefficients of additive models, from their Grams alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from .._kernels.smoothing import Smoother
from ..data.progress import Advance
from ..data.threads import Split, run_split, single_threaded_blas
from .factored import Reduction, reduce_factor
from .plan import Plan
from .triangles import invert_triangle, qr_triangle, solve_triangle

_NOT_GIVEN: Any = None


@dataclass(frozen=True)
class GramStack:
    """Each group's Gram. Penalties are multiplied by `total_weights`.

    Where cross-products lack the digits, a group also has a factor F, with F'F a multiple of its
    `crosses`, and the `roundings` of its columns' values. The other groups' factors are zero; if no
    group has one, both arrays are empty.
    """

    crosses: np.ndarray
    shifts: np.ndarray
    counts: np.ndarray
    total_weights: np.ndarray
    factors: np.ndarray = _NOT_GIVEN
    roundings: np.ndarray = _NOT_GIVEN

    def __post_init__(self) -> None:
        if self.factors is _NOT_GIVEN:
            object.__setattr__(self, "factors", np.empty((len(self.counts), 0, 0)))
            object.__setattr__(self, "roundings", np.empty((len(self.counts), 0)))

    @property
    def factored(self) -> list[int]:
        """The groups that have a factor."""
        return np.flatnonzero(self.factors[..., -1:].any(axis=(1, 2))).tolist()

    def has_factor(self, group: int) -> bool:
        return bool(self.factors[group, :, -1:].any())

    def residual_vectors(self, thetas: np.ndarray) -> np.ndarray:
        """(groups, width): what makes the residuals of `thetas` from the shifted columns."""
        return self.shifted(np.insert(-thetas, -1, 1, axis=1))

    def shifted(self, vectors: np.ndarray) -> np.ndarray:
        """Multipliers (groups, width) of the raw columns, as those of the shifted ones."""
        level = vectors[:, -1] + (vectors * self.shifts).sum(axis=1)
        return np.column_stack([vectors[:, :-1], level])

    def of(self, groups: Any) -> "GramStack":
        return GramStack(*(own[groups] for own in self))

    def factor(self, group: int) -> tuple[np.ndarray, np.ndarray]:
        """F with F'F the group's `crosses`, and the norms of its columns' rounding."""
        factor, root = self.factors[group], np.sqrt(self.crosses[group, -1, -1])
        return factor * (root / np.linalg.norm(factor[:, -1])), self.roundings[group] * root

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(vars(self).values())

    def _replace(self, **arrays: np.ndarray) -> Self:
        return replace(self, **arrays)


@dataclass(frozen=True)
class Smoothed:
    """Every array has a first axis of groups."""

    log_weights: np.ndarray  # Natural logs of the chosen weights.
    thetas: np.ndarray  # (design + 1,): the coefficients of the unshifted columns, intercept last.
    penalties: np.ndarray  # nP on each coordinate; infinite on one that was dropped.
    rss: np.ndarray
    n_free: np.ndarray  # The unpenalized directions that were kept.
    converged: np.ndarray


def _run(
    plan: Plan,
    grams: GramStack,
    log_weights: np.ndarray,
    criterion: str | None,
    shared: bool = False,
    known_scale: float | None = None,
    edfs: np.ndarray | None = None,
    progress: Advance | None = None,
) -> Smoothed:
    n_groups, choose = len(grams.counts), criterion is not None and len(plan.diagonals) > 0
    thetas, penalties = np.zeros((n_groups, plan.width)), np.empty((n_groups, len(plan.order)))
    result = (log_weights, thetas, penalties, edfs, reports := np.empty((n_groups, 3)))
    q = len(plan.stated)
    cost = n_groups * plan.width**2 * (5 + plan.width / 100)
    step_cost = n_groups * q**2 * (10 + q / 20)
    split = Split(0, n_groups, step_cost) if shared and choose else None

    reduced = None
    if grams.factors.size:
        plan = plan.for_factors

        def reduced(g: int) -> Reduction | None:
            return reduce_factor(plan, *grams.factor(g)).squared() if grams.has_factor(g) else None

    def work(slot: int, first: int, last: int) -> None:
        smoother = Smoother(
            plan, grams, reduced, result, criterion == "gcv", split, known_scale or 0.0, run_split
        )
        smoother.solve(first, last, choose)
        if progress:
            progress(last - first)

    Split(0, n_groups, cost + 8 * choose * step_cost, grain=n_groups if split else 1).run(work)
    # From the shifted columns to the raw ones; the target's entry is zero and gives up its place.
    thetas[:, -2] = thetas[:, -1] + (grams.shifts[:, -2] - (thetas * grams.shifts).sum(axis=1))
    rss, n_free, iterations = reports.T
    return Smoothed(log_weights, thetas[:, :-1].copy(), penalties, rss, n_free, iterations >= 0)


def smooth(
    plan: Plan,
    grams: GramStack,
    criterion: str | None,
    *,
    shared: bool = False,
    known_scale: float | None = None,
    log_weights: np.ndarray | None = None,
    progress: Advance | None = None,
) -> Smoothed:
    """Chooses the plan's open weights by ``"reml"`` or ``"gcv"``, and solves every group.

    The search starts from `log_weights`, except in rows of NaN. With no criterion they are kept.
    """
    shape = (len(grams.counts), len(plan.diagonals))
    start = np.full(shape, np.nan) if log_weights is None else np.array(log_weights, order="C")
    if start.shape != shape or grams.crosses.shape != (shape[0], plan.width, plan.width):
        raise ValueError("the sums and smoothing weights do not match the model's terms")
    return _run(plan, grams, start, criterion, shared, known_scale, None, progress)


def coordinate_edfs(plan: Plan, grams: GramStack, smoothed: Smoothed) -> np.ndarray:
    """(groups, coordinates): each coordinate's effective degrees of freedom."""
    edfs = np.zeros(smoothed.penalties.shape)
    _run(plan, grams, smoothed.log_weights, None, edfs=edfs)
    return edfs


@single_threaded_blas()
def posterior_root(plan: Plan, grams: GramStack, group: int, penalties: np.ndarray) -> np.ndarray:
    """B (width, rank) for one group: BB' is the inverse system, on the Gram's shifted columns.

    The noise variance times BB' is the coefficients' posterior covariance. The target's row is 0.
    """
    if grams.has_factor(group):
        own = reduce_factor(plan.for_factors, *grams.factor(group))
        active, scale = own.coordinates[:-1], own.scale[:-1]
        rows = [own.matrix[:-1, :-1], np.diag(np.sqrt(penalties[active]) * scale)]
        # Solved column by column, so that it is R times the inverse that is accurate.
        inverse = solve_triangle(qr_triangle(np.vstack(rows)), np.eye(len(active)))
        return plan.transform()[:, active] * scale @ inverse
    active, cross = np.isfinite(penalties), grams.crosses[group]
    transform = plan.transform()[:, active]
    system = transform.T @ cross @ transform + np.diag(penalties[active])
    triangle, failed = lapack.dpotrf(system)
    if failed:
        triangle = lapack.dpotrf(system + 1e-12 * np.diag(system.diagonal()))[0]
    return transform @ invert_triangle(triangle)
