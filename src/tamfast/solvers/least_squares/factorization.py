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


@dataclass(frozen=True)
class Factorization:
    """The pseudo-inverse of A = X'WX + nP, for X centred if there is an intercept.

    It is E (R'R)^-1 E', where R is `triangle`, the factor of A on independent columns, and E is
    `expansion`, which spreads their coefficients over all columns. At full rank E is None.
    """

    triangle: np.ndarray
    expansion: np.ndarray | None
    penalty: Penalty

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


def noise_levels(norms: np.ndarray, sums: Sums) -> np.ndarray:
    """For columns of these centred norms, the length below which a direction is rounding error."""
    raw = np.sqrt(sums.total_weight) * np.abs(sums.shift[: len(norms)])
    return np.maximum(1e-13 * norms, 1e-15 * raw)


def factor_dependent(
    triangle: np.ndarray,
    relations: np.ndarray,
    order: np.ndarray,
    noise: np.ndarray,
    penalty: Penalty,
) -> Factorization:
    """For columns ``order[rank:]`` that equal the columns ``order[:rank]`` times `relations`."""
    rank = len(triangle)
    kept, dropped = order[:rank], order[rank:]
    relations = _without_noise(triangle, relations, noise[kept], noise[dropped])
    expansion = np.zeros((len(order), rank))
    expansion[kept, np.arange(rank)] = 1
    involved = np.flatnonzero(relations.any(axis=1))
    if len(involved):
        relations = relations[involved]
        shares = _shares_of_dropped(relations)
        expansion[np.ix_(dropped, involved)] = shares
        # Whatever error the shares have, this keeps the fitted values.
        expansion[np.ix_(kept[involved], involved)] -= relations @ shares
    return Factorization(triangle, expansion, penalty)


def factor_singular(
    system: np.ndarray, sizes: np.ndarray, penalty: Penalty, cut: float
) -> Factorization:
    """From a penalized `system` alone: a pivot below `cut` times its size squared is zero."""
    leading, order = pivoted_cholesky(system, sizes, cut)
    triangle, rest = np.hsplit(leading, [len(leading)])
    return factor_dependent(triangle, solve_triangle(triangle, rest), order, 1e-13 * sizes, penalty)


def _without_noise(
    triangle: np.ndarray, relations: np.ndarray, kept_noise: np.ndarray, dropped_noise: np.ndarray
) -> np.ndarray:
    """Zeroes the entries that are rounding error, which a column in tiny units would magnify."""
    if relations.size == 0:
        return relations
    sizes = column_norms(triangle)
    scaled = triangle / sizes
    amplification = column_norms(invert_triangle(scaled).T)
    noise = dropped_noise + column_norms(relations * kept_noise[:, None])
    is_noise = np.abs(relations) * (sizes / amplification)[:, None] <= noise
    cleaned = np.where(is_noise, 0, relations)
    # On ill-conditioned columns the errors cancel each other, so the rest must be fitted again.
    for j in np.flatnonzero(column_norms(triangle @ (relations - cleaned)) > noise):
        support, column = ~is_noise[:, j], triangle @ relations[:, j]
        reduced = qr_triangle(np.column_stack([triangle[:, support], column]))
        size = support.sum()
        cleaned[support, j] = solve_triangle(reduced[:size, :size], reduced[:size, size])
        if np.abs(reduced[size:, size]).sum() > noise[j]:
            cleaned[:, j] = relations[:, j]
    return cleaned


def _shares_of_dropped(relations: np.ndarray) -> np.ndarray:
    """(I + Z'Z)^-1 Z' for Z = `relations`, from the QR of the thinner of [Z; I] and [Z'; I]."""
    is_tall = len(relations) >= relations.shape[1]
    thin = relations if is_tall else relations.T
    stacked = np.vstack([thin, np.eye(thin.shape[1])])
    # Householder QR keeps small rows accurate if the large ones come first.
    by_size = np.argsort(-np.abs(stacked).max(axis=1), kind="stable")
    basis = np.empty_like(stacked)
    basis[by_size] = scipy.linalg.qr(
        stacked[by_size], mode="economic", pivoting=True, check_finite=False
    )[0]
    shares = basis[len(thin) :] @ basis[: len(thin)].T
    return shares if is_tall else shares.T


def solve_by_qr(
    factor: np.ndarray, sums: Sums, penalty: Penalty
) -> tuple[Factorization, np.ndarray]:
    """The system and coefficients (k, d), from any `factor` of the centred sums of [X, y]."""
    d = sums.n_columns
    if penalty.values.any():
        padded = np.pad(penalty.root, [(0, 0), (0, factor.shape[1] - d)])
        stacked = np.vstack([padded, factor])
        # As above: large rows first, each row's size being relative to its columns.
        sizes = np.abs(stacked[:, :d]) / power_of_two_near(column_norms(stacked[:, :d]))
        factor = stacked[np.argsort(-sizes.max(axis=1), kind="stable")]
    if len(factor) >= d:
        factor = qr_triangle(factor)[:d]
    columns, targets = factor[:, :d], factor[:, d:]
    noise = noise_levels(column_norms(columns), sums)
    units = np.where(noise > 0, noise, 1)
    scaled = columns / units
    if len(factor) == d and scaled.diagonal().all() and np.linalg.norm(invert_triangle(scaled)) < 1:
        system = Factorization(columns, None, penalty)
        return system, solve_triangle(columns, targets).T
    rank, order = 0, np.arange(d)
    if scaled.size:
        basis, scaled, order = scipy.linalg.qr(scaled, mode="economic", pivoting=True)
        targets = basis.T @ targets
        rank = int(np.count_nonzero(scipy.linalg.svdvals(qr_triangle(scaled.T)) > 1))
    leading = scaled[:rank] * units[order]
    triangle = leading[:, :rank]
    relations = solve_triangle(triangle, leading[:, rank:])
    system = factor_dependent(triangle, relations, order, noise, penalty)
    return system, system.expand(solve_triangle(triangle, targets[:rank]))
