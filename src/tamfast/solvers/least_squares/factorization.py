"""The factored system, whichever rung of the ladder made it."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from ..penalty import Penalty
from ..sums import Sums
from ..triangles import (
    column_norms,
    invert_triangle,
    pivoted_cholesky,
    power_of_two_near,
    qr_triangle,
    solve_triangle,
)
from .least_norm import least_norm_expansion

# Condition numbers of 1e3 and 1e9, as shares of noise. Past the first, a QR with the penalty in it
# fits the rounding of dependent columns. Past the second, refinement does too.
_FAINT, _UNSEEN = 1e-10, 1e-4


@dataclass(frozen=True)
class Factorization:
    """The pseudo-inverse of A = X'WX + nP, for X centred if there is an intercept.

    It is E (R'R)^-1 E', where R is `triangle`, the factor of A on independent columns, and E is
    `expansion`, which spreads their coefficients over all columns. At full rank E is None.
    Otherwise the columns ``order[rank:]`` are the columns ``order[:rank]`` times `relations`.
    """

    triangle: np.ndarray
    expansion: np.ndarray | None
    penalty: Penalty
    order: np.ndarray | None = None
    relations: np.ndarray | None = None

    @classmethod
    def of_cross(cls, sums: Sums, penalty: Penalty, fit_intercept: bool) -> "Factorization":
        """For a system that the kernel has found well enough conditioned."""
        system = sums.centred(fit_intercept)[: sums.n_columns, : sums.n_columns]
        penalty.add_to(system)
        return cls(lapack.dpotrf(system)[0] if system.size else system, None, penalty)

    @property
    def rank(self) -> int:
        return len(self.triangle)

    def solve(self, right: np.ndarray) -> np.ndarray:
        """The pseudo-inverse times each row of `right`."""
        reduced = right.T if self.expansion is None else self.expansion.T @ right.T
        return self.expand(
            solve_triangle(self.triangle, solve_triangle(self.triangle, reduced, True))
        )

    def expand(self, basic: np.ndarray) -> np.ndarray:
        """Coefficients (k, d) of least norm that fit as the independent columns' `basic` (r, k)."""
        return (basic if self.expansion is None else self.expansion @ basic).T

    def root(self) -> np.ndarray:
        """B (d, rank) such that BB' is the pseudo-inverse."""
        return self.expand(invert_triangle(self.triangle)).T

    def edf(self) -> float:
        """The trace of the hat matrix, without the intercept."""
        if not self.penalty.values.any():
            return self.rank
        return max(self.rank - self.penalty.squares(self.root().T).sum(), 0.0)

    def condition(self) -> float:
        """Of the independent columns, scaled to unit length."""
        if self.rank == 0:
            return 1.0
        values = scipy.linalg.svdvals(self.triangle / column_norms(self.triangle))
        return float(values[0] / values[-1])


def factor_dependent(
    triangle: np.ndarray,
    relations: np.ndarray,
    order: np.ndarray,
    noise: np.ndarray,
    penalty: Penalty,
) -> Factorization:
    """For columns ``order[rank:]`` that equal the columns ``order[:rank]`` times `relations`."""
    expansion, relations = least_norm_expansion(triangle, relations, order, noise)
    return Factorization(triangle, expansion, penalty, order, relations)


def factor_singular(
    system: np.ndarray, sizes: np.ndarray, penalty: Penalty, cut: float
) -> Factorization:
    """From a penalized `system` alone: a pivot below `cut` times its size squared is zero."""
    leading, order = pivoted_cholesky(system, sizes, cut)
    triangle, rest = np.hsplit(leading, [len(leading)])
    return factor_dependent(triangle, solve_triangle(triangle, rest), order, 1e-13 * sizes, penalty)


def solve_by_qr(
    factor: np.ndarray, sums: Sums, penalty: Penalty, known_rank: int = 0
) -> tuple[Factorization, np.ndarray]:
    """The system and coefficients (k, d), from any `factor` of the centred sums of [X, y].

    Up to a `known_rank`, found under other weights, a direction counts until rounding drowns it.
    """
    d = sums.n_columns
    # Sparse columns are not shifted, so their means have added to the rounding.
    norms = np.maximum(column_norms(factor[:, :d]), sums.total_weight**0.5 * abs(sums.offset[:d]))
    noise, stacked = sums.noise_levels(norms), factor
    if penalty.values.any():
        stacked = _penalized(factor, penalty.root)
        noise = sums.noise_levels(np.maximum(norms, column_norms(penalty.root)))
    system, targets = _factor_columns(stacked, noise, penalty, known_rank)
    solved = system, targets
    if penalty.is_diagonal and penalty.values.all() and _is_weak(system, noise, _FAINT):
        other = _factor_with_faint_penalty(factor, sums.noise_levels(norms), penalty)
        if other and other[0].condition() < 10 * system.condition():
            solved, system = other, other[0] if _is_weak(system, noise, _UNSEEN) else system
    return system, solved[0].expand(solve_triangle(solved[0].triangle, solved[1]))


def _penalized(factor: np.ndarray, root: np.ndarray) -> np.ndarray:
    d = root.shape[1]
    stacked = np.vstack([np.pad(root, [(0, 0), (0, factor.shape[1] - d)]), factor])
    # Householder QR keeps small rows accurate if the large ones come first.
    sizes = np.abs(stacked[:, :d]) / power_of_two_near(column_norms(stacked[:, :d]))
    return stacked[np.argsort(-sizes.max(axis=1, initial=0), kind="stable")]


def _factor_columns(
    factor: np.ndarray, noise: np.ndarray, penalty: Penalty, known_rank: int = 0
) -> tuple[Factorization, np.ndarray]:
    """The system of the first ``len(noise)`` columns, and the others' coordinates in its basis."""
    d = len(noise)
    if len(factor) >= d:
        factor = qr_triangle(factor)[:d]
    columns, targets = factor[:, :d], factor[:, d:]
    units = np.where(noise > 0, noise, 1)
    scaled = columns / units
    if len(factor) == d and scaled.diagonal().all() and np.linalg.norm(invert_triangle(scaled)) < 1:
        return Factorization(columns, None, penalty), targets
    rank, order = 0, np.arange(d)
    if scaled.size:
        basis, scaled, order = scipy.linalg.qr(scaled, mode="economic", pivoting=True)
        targets = basis.T @ targets
        values = scipy.linalg.svdvals(qr_triangle(scaled.T))
        rank = int(max((values > 1).sum(), (values[:known_rank] > 1e-3).sum()))
    triangle, rest = np.hsplit(scaled[:rank] * units[order], [rank])
    relations = solve_triangle(triangle, rest)
    return factor_dependent(triangle, relations, order, noise, penalty), targets[:rank]


def _is_weak(system: Factorization, noise: np.ndarray, share: float) -> bool:
    """Whether the columns' `noise` is this share of some direction's length."""
    if system.expansion is not None:
        return True
    return not np.linalg.norm(invert_triangle(system.triangle / noise)) < share


def _factor_with_faint_penalty(
    factor: np.ndarray, noise: np.ndarray, penalty: Penalty
) -> tuple[Factorization, np.ndarray] | None:
    """However faint, a positive diagonal shares among dependent columns by its own norm.

    So the dependence is found without it, and the rest is a regular problem. None at full rank.
    """
    d, roots = len(noise), np.sqrt(penalty.values)
    units = roots / roots.max()
    scaled = np.hstack([factor[:, :d] / units, factor[:, d:]])
    if not np.isfinite(scaled).all():
        return None
    system, targets = _factor_columns(scaled, noise / units, penalty)
    if system.expansion is None:
        return None
    stacked = _penalized(np.hstack([system.triangle, targets]), roots.max() * system.expansion)
    triangle, targets = np.hsplit(qr_triangle(stacked)[: system.rank], [system.rank])
    return Factorization(triangle, system.expansion / units[:, None], penalty), targets
