"""What every Lasso solver shares, and the solver that works on a Gram."""

import numbers
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._kernels.lasso import GramPath, sum_rows, to_moments
from ..._kernels.source import Rows
from ...data import passes
from ...data.arrays import as_numbers
from ...data.design import Design
from ...data.threads import WORTH_A_THREAD, map_in_threads
from ..sums import TOO_LARGE, Sums

INTERCEPT, GAP, N_ITER = range(3)
# At this alpha only the unpenalized coefficients are not zero.
HUGE_ALPHA = np.array([1e200])


class Settings(NamedTuple):
    l1_ratio: float
    factors: np.ndarray | None
    positive: bool
    tol: float
    max_iter: int

    @property
    def has_unpenalized(self) -> bool:
        return self.factors is not None and not self.factors.all()

    def pulls(self, correlations: np.ndarray) -> np.ndarray:
        """What the L1 weights must outweigh to keep coefficients at zero."""
        return correlations if self.positive else np.abs(correlations)


def read_settings(
    n_columns: int, l1_ratio: float, penalty_factor: Any, positive: bool, tol: float, max_iter: int
) -> Settings:
    if not 0 <= l1_ratio <= 1:
        raise ValueError(f"l1_ratio must be between 0 and 1, not {l1_ratio}")
    if not tol >= 0:
        raise ValueError(f"tol must not be negative or NaN, but is {tol}")
    if not (type(max_iter) is int or isinstance(max_iter, numbers.Integral)) or max_iter < 1:
        raise ValueError(f"max_iter must be a positive integer, not {max_iter!r}")
    factors = None
    if penalty_factor is not None:
        factors = np.ascontiguousarray(as_numbers(penalty_factor, "penalty_factor"), float)
        if factors.shape != (n_columns,):
            raise ValueError(
                f"penalty_factor has the shape {factors.shape} but X has {n_columns} columns"
            )
        if not ((factors >= 0) & (factors < np.inf)).all():
            raise ValueError("every penalty_factor must be finite and not negative")
    # The gap itself is computed to about 1e-15.
    return Settings(l1_ratio, factors, bool(positive), max(tol, 1e-14), max_iter)


class Paths(NamedTuple):
    """`coefs` is (targets, alphas, d) and `reports` (targets, alphas, 3), once `finish` has run."""

    coefs: np.ndarray
    reports: np.ndarray
    pending: list[GramPath]


class Problem(Protocol):
    n_columns: int
    n_targets: int

    def null_correlations(self, settings: Settings) -> np.ndarray:
        """X'Wr / n, (targets, d), when only the unpenalized columns are fitted."""

    def begin(self, settings: Settings, alphas: np.ndarray, start: np.ndarray | None) -> Paths:
        """The paths along decreasing `alphas`, from `start` (targets, d) or from zero."""


def finish(paths: list[Paths]) -> None:
    """Shares the pending paths among threads, in rounds short enough for Ctrl-C."""
    pending = [path for part in paths for path in part.pending]
    _, n_alphas, d = paths[0].coefs.shape
    while len(pending) > 1:
        done = map_in_threads(GramPath.advance, pending, len(pending) * n_alphas * d * (50 + d / 2))
        pending = [path for path, is_done in zip(pending, done, strict=True) if not is_done]
    while pending and not pending[0].advance():
        pass


def solve_paths(
    problem: Problem, settings: Settings, alphas: np.ndarray, start: np.ndarray | None = None
) -> Paths:
    paths = problem.begin(settings, alphas, start)
    finish([paths])
    return paths


def largest_alpha(correlations: np.ndarray, settings: Settings) -> float:
    """The least alpha that keeps every penalized coefficient at zero, from `null_correlations`.

    Ridge has none, so `l1_ratio` counts as at least 0.001.
    """
    pulls = settings.pulls(correlations)
    if settings.factors is not None:
        pulls = pulls / np.where(settings.factors > 0, settings.factors, np.inf)
    return float(pulls.max(initial=0)) / max(settings.l1_ratio, 1e-3)


class GramProblem:
    """The means and mean centred products of [X, y]. It takes over `shift` and `cross`."""

    def __init__(
        self, shift: np.ndarray, cross: np.ndarray, n_columns: int, fit_intercept: bool
    ) -> None:
        self.is_finite = to_moments(shift, cross, fit_intercept)
        self.mean, self.moments = shift, cross
        self.n_columns, self.n_targets = n_columns, len(shift) - n_columns - 1

    @classmethod
    def of_sums(cls, sums: Sums, fit_intercept: bool) -> "GramProblem":
        sums = sums.about(fit_intercept)
        problem = cls(sums.shift.copy(), sums.cross.copy(), sums.n_columns, fit_intercept)
        if not problem.is_finite:
            raise ValueError(TOO_LARGE)
        return problem

    @classmethod
    def of_rows(cls, rows: Rows, fit_intercept: bool) -> "GramProblem":
        """The caller checks `is_finite`."""
        width = rows.width
        shift = np.zeros(width)
        if rows.n_positions * rows.gram_cost < WORTH_A_THREAD:
            cross = np.zeros((width, width))
            sum_rows(rows, fit_intercept, shift, cross)
        else:
            shift = passes.estimate_shifts(rows)[0] if fit_intercept else shift
            cross = passes.cross_products(rows, shift[None])[0][0]
        return cls(shift, cross, rows.n_columns, fit_intercept)

    @classmethod
    def of_design(cls, design: Design, fit_intercept: bool) -> "GramProblem":
        problem = cls.of_rows(design.rows, fit_intercept)
        if not problem.is_finite:
            design.check_values()
            raise ValueError(TOO_LARGE)
        return problem

    @property
    def xty(self) -> np.ndarray:
        """A view, (targets, d)."""
        return self.moments[self.n_columns : -1, : self.n_columns]

    def correlations(self, coefs: np.ndarray) -> np.ndarray:
        return self.xty - coefs @ self.moments[: self.n_columns, : self.n_columns]

    def has_large_means(self) -> bool:
        """Whether centring costs digits if, as sparse ones are, the columns were not shifted."""
        d = self.n_columns
        return bool((self.mean[:d] ** 2 > 1e6 * self.moments.diagonal()[:d]).any())

    def null_correlations(self, settings: Settings) -> np.ndarray:
        if not settings.has_unpenalized:
            return self.xty
        paths = solve_paths(self, settings._replace(l1_ratio=1), HUGE_ALPHA)
        return self.correlations(paths.coefs[:, 0])

    def begin(self, settings: Settings, alphas: np.ndarray, start: np.ndarray | None) -> Paths:
        d, moments, mean = self.n_columns, self.moments, self.mean
        coefs = np.empty((self.n_targets, len(alphas), d))
        reports = np.empty((self.n_targets, len(alphas), 3))
        pending = []
        for t in range(self.n_targets):
            path = GramPath()
            path.open(
                settings, settings.factors, moments, moments[d + t], moments[d + t, d + t],
                mean, mean[d + t], None if start is None else start[t],
                alphas, coefs[t], reports[t],
            )  # fmt: skip
            pending.append(path)
        return Paths(coefs, reports, pending)
