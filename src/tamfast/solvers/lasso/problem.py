"""What every Lasso solver shares: its settings, its results and the running of its paths."""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._kernels.lasso import GramPath
from ...data.arrays import as_numbers
from ...data.threads import map_in_threads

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
