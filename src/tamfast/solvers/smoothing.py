"""Smoothing weights and coefficients of additive models, from their Grams alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import lapack

from .._kernels.smoothing import Smoother
from ..data.progress import Advance
from ..data.threads import Split, run_split, single_threaded_blas
from .spectrum import Spectrum
from .triangles import invert_triangle

_TARGET = Spectrum(None, np.zeros((0, 1)), ())
# Fewer levels than this are solved as fast with the rest.
_FEWEST_APART = 48


class Plan:
    """The terms of a Gram over [design, target, ones], in the form that the kernel reads.

    `terms` holds each one's first column and spectrum. Where terms share an unpenalized
    direction the earlier keeps it. `ridge` is added to every coordinate's penalty. No two
    coordinates of a term in `disjoint` share a row; the `n_apart` of one may be solved for apart.

    Term t has the coordinates ``coordinates[t]``, and its weights to choose are the rows
    ``chosen[t]`` of `diagonals`. See `_kernels.reduction.Plan` for the rest.
    """

    def __init__(
        self,
        width: int,
        terms: list[tuple[int, Spectrum]],
        ridge: float = 0.0,
        disjoint: Iterable[int] = (),
    ) -> None:
        self.width, self.terms = width, terms
        self.coordinates: list[slice] = []
        self.chosen: list[slice] = []
        n_coordinates = 1 + sum(spectrum.n_coordinates for _, spectrum in terms)
        stated = np.full(n_coordinates, ridge)
        diagonals = np.zeros((sum(s.weights.count(None) for _, s in terms), n_coordinates))
        blocks, tables = [], [np.empty(0)]
        at = n_tabled = n_chosen = 0
        for column, spectrum in [*terms, (width - 2, _TARGET)]:
            own, first_chosen = slice(at, at + spectrum.n_coordinates), n_chosen
            for weight, diagonal in zip(spectrum.weights, spectrum.diagonals, strict=True):
                if weight is None:
                    diagonals[n_chosen, own] = diagonal
                    n_chosen += 1
                elif weight:
                    stated[own] += weight * diagonal
            if spectrum.basis is None:
                blocks.append((column, at, spectrum.n_coordinates, spectrum.n_coordinates, -1))
            else:
                height, count = spectrum.basis.shape
                for i in range(spectrum.n_repeats):
                    blocks.append((column + i * height, at + i * count, height, count, n_tabled))
                tables.append(spectrum.basis.ravel())
                n_tabled += spectrum.basis.size
            self.coordinates.append(own)
            self.chosen.append(slice(first_chosen, n_chosen))
            at = own.stop
        is_penalized = (stated + diagonals.sum(axis=0) > 0)[:-1]
        free, penalized = (~is_penalized).nonzero()[0], is_penalized.nonzero()[0]
        self.first_apart, self.n_apart, self.apart_stage = n_coordinates, 0, -1
        for term in disjoint:
            own = self.coordinates[term]
            count = own.stop - own.start
            if count < max(_FEWEST_APART, n_coordinates // 2 + 1):
                continue
            if is_penalized[own].all():
                self.first_apart, self.n_apart = own.start, count
                penalized = np.roll(penalized, -penalized.searchsorted(own.start))
            elif not is_penalized[own].any():
                self.first_apart, self.n_apart, self.apart_stage = own.start, count, term
        self.blocks, self.tables = np.array(blocks, np.intp), np.concatenate(tables)
        self.order = np.concatenate([free, penalized, [n_coordinates - 1]], dtype=np.intp)
        self.stages = free.searchsorted([own.start for own in self.coordinates])
        self.stated, self.diagonals = stated[penalized], diagonals.take(penalized, axis=1)

    def has_free_directions(self, term: int) -> bool:
        return bool(self.stages[term + 1] > self.stages[term])

    def transform(self) -> np.ndarray:
        """(width, coordinates): the Gram's columns that make up each coordinate."""
        transform = np.zeros((self.width, len(self.order)))
        for column, at, height, count, table in self.blocks.tolist():
            block = np.eye(count) if table < 0 else self.tables[table : table + height * count]
            transform[column : column + height, at : at + count] = block.reshape(height, count)
        return transform


@dataclass(frozen=True)
class GramStack:
    """Each group's Gram. Penalties are multiplied by `total_weights`."""

    crosses: np.ndarray
    shifts: np.ndarray
    counts: np.ndarray
    total_weights: np.ndarray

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
    thetas, penalties = np.empty((n_groups, plan.width)), np.empty((n_groups, len(plan.order)))
    result = (log_weights, thetas, penalties, edfs, reports := np.empty((n_groups, 3)))
    q = len(plan.stated)
    cost = n_groups * plan.width**2 * (5 + plan.width / 100)
    step_cost = n_groups * q**2 * (10 + q / 20)
    split = Split(0, n_groups, step_cost) if shared and choose else None

    def work(slot: int, first: int, last: int) -> None:
        smoother = Smoother(
            plan, grams, result, criterion == "gcv", split, known_scale or 0.0, run_split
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
def posterior_root(plan: Plan, cross: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """B (width, rank) for one group: BB' is the inverse system, on the Gram's shifted columns.

    The noise variance times BB' is the coefficients' posterior covariance. The target's row is 0.
    """
    active = np.isfinite(penalties)
    transform = plan.transform()[:, active]
    system = transform.T @ cross @ transform + np.diag(penalties[active])
    triangle, failed = lapack.dpotrf(system)
    if failed:
        triangle = lapack.dpotrf(system + 1e-12 * np.diag(system.diagonal()))[0]
    return transform @ invert_triangle(triangle)
