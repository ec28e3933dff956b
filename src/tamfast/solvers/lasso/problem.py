"""What every Lasso solver shares, and the solver that works on a Gram."""

import numbers
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._kernels.lasso import GramPath, sum_rows, to_moments
from ..._kernels.source import Rows
from ...data import passes
from ...data.arrays import as_numbers
from ...data.design import Design
from ...data.threads import WORTH_A_THREAD, map_in_threads, single_threaded_blas
from ..least_squares.factorization import noise_levels
from ..least_squares.lasting import lasting_sums
from ..sums import TOO_LARGE, Sums
from ..triangles import column_norms
from .active_set import ActiveSet

INTERCEPT, GAP, N_ITER = range(3)
# At this alpha only the unpenalized coefficients are not zero.
HUGE_ALPHA = np.array([np.finfo(float).max])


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
    pending: tuple[GramPath, ...] = ()
    # Solves again whatever the pending paths leave undecided.
    decide: Callable[[], None] | None = None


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
    for part in paths:
        for path in part.pending:
            if path.is_undecided and part.decide:
                part.decide()
                break


class Factor:
    """A QR factor of [X, y], centred and over the root of n. It is made on first use."""

    def __init__(self, read_sums: Callable[[], Sums], fit_intercept: bool) -> None:
        self._read_sums, self._fit_intercept = read_sums, fit_intercept

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sums, centred = self._read_sums(), self._fit_intercept
        factor, root = sums.centred_factor(centred), np.sqrt(sums.total_weight)
        noise = noise_levels(column_norms(factor[:, : sums.n_columns]), sums.about(centred))
        return factor / root, noise / root, sums.mean * centred

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def decide(
        self, settings: Settings, alphas: np.ndarray, coefs: np.ndarray, reports: np.ndarray
    ) -> None:
        """Replaces the entries of `Paths` whose gap is infinite."""
        (factor, noise, mean), d = self._parts, coefs.shape[-1]
        factors = np.ones(d) if settings.factors is None else settings.factors
        for t, i in np.argwhere(~np.isfinite(reports[..., GAP])):
            l1, l2 = np.outer([settings.l1_ratio, 1 - settings.l1_ratio], factors) * alphas[i]
            solver = ActiveSet(factor[:, :d], factor[:, d + t], noise, l1, l2, settings.positive)
            coef, gap, n_steps = solver.solve(coefs[t, max(i - 1, 0)], settings.max_iter + 10 * d)
            coefs[t, i], reports[t, i] = coef, (mean[d + t] - coef @ mean[:d], gap, n_steps)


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
    """The means and mean centred products of [X, y]. It takes over `shift` and `cross`.

    Without a `factor`, an undecided fit keeps its infinite gap.
    """

    factor: Factor | None = None

    def __init__(
        self, shift: np.ndarray, cross: np.ndarray, n_columns: int, fit_intercept: bool
    ) -> None:
        self.is_finite = to_moments(shift, cross, fit_intercept)
        self.mean, self.moments = shift, cross
        self.n_columns, self.n_targets = n_columns, len(shift) - n_columns - 1

    @classmethod
    def of_sums(
        cls, sums: Sums, fit_intercept: bool, read_rows: Callable[[], Design] | None = None
    ) -> "GramProblem":
        """The sums must be lasting, unless their rows can be read again."""
        factor = Factor(lambda: lasting_sums(read_rows()) if read_rows else sums, fit_intercept)
        own = sums.about(fit_intercept)
        problem = cls(own.shift.copy(), own.cross.copy(), own.n_columns, fit_intercept)
        problem.factor = factor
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
            shift = passes.estimate_shifts(rows, fit_intercept)[0]
            cross = passes.cross_products(rows, shift[None])[0][0]
        return cls(shift, cross, rows.n_columns, fit_intercept)

    @classmethod
    def of_design(cls, design: Design, fit_intercept: bool) -> "GramProblem":
        problem = cls.of_rows(design.rows, fit_intercept)
        problem.factor = Factor(partial(lasting_sums, design), fit_intercept)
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
        return bool((np.abs(self.mean[:d]) > 1e3 * np.sqrt(self.moments.diagonal()[:d])).any())

    def null_correlations(self, settings: Settings) -> np.ndarray:
        if not settings.has_unpenalized:
            return self.xty
        paths = solve_paths(self, settings._replace(l1_ratio=1), HUGE_ALPHA)
        return self.correlations(paths.coefs[:, 0])

    def begin(self, settings: Settings, alphas: np.ndarray, start: np.ndarray | None) -> Paths:
        d, moments, mean, factor = self.n_columns, self.moments, self.mean, self.factor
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
        decide = partial(factor.decide, settings, alphas, coefs, reports) if factor else None
        return Paths(coefs, reports, tuple(pending), decide)
