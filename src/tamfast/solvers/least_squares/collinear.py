"""Exact collinearity without a QR: suspects come from the Gram, and the rows confirm them."""

from dataclasses import dataclass, replace

import numpy as np

from ..._kernels.cholesky import Status
from ..._kernels.source import Rows
from ...data import passes
from ..penalty import Penalty
from ..sums import Sums
from ..triangles import pivoted_cholesky, solve_triangle
from .first_rung import CONDITION, attempt_sums

_SUSPECT_PIVOT = 1e-10


@dataclass(frozen=True)
class Elimination:
    """The other columns of X, then the targets, regressed on the independent ``order[:rank]``."""

    triangle: np.ndarray
    order: np.ndarray
    relations: np.ndarray  # (rank, d - rank)
    basic: np.ndarray  # (rank, k)
    rss: np.ndarray
    noise: np.ndarray
    condition: float

    def as_sums(self, sums: Sums) -> Sums:
        """The unpenalized `sums` as a factor in which the dependence is exact."""
        (rank, k), d = self.basic.shape, sums.n_columns
        factor = np.zeros((rank + k + 1, d + k + 1))
        factor[:rank, self.order[:rank]] = self.triangle
        factor[:rank, self.order[rank:]] = self.triangle @ self.relations
        factor[:rank, d:-1] = self.triangle @ self.basic
        factor[rank:-1, d:-1] = np.diag(np.sqrt(self.rss))
        factor[-1] = np.sqrt(sums.total_weight) * np.append(sums.offset, 1)
        return Sums(sums.shift, factor, d, sums.count, is_factor=True)


def eliminate(
    rows: Rows, problem: int, sums: Sums, penalty: Penalty, fit_intercept: bool, limit: float
) -> Elimination | None:
    """None unless the system is exactly dependent on columns whose condition is below `limit`."""
    d, width = sums.n_columns, len(sums.shift)
    cross = sums.matrix.copy()
    penalty.add_to(cross)
    if not np.isfinite(cross).all():
        return None
    system = Sums(sums.shift, cross, d, sums.count).centred(fit_intercept)[:d, :d]
    sizes = np.sqrt(cross.diagonal())
    leading, order = pivoted_cholesky(system, sizes[:d], _SUSPECT_PIVOT)
    rank = len(leading)
    triangle, kept = leading[:, :rank], order[:rank]
    rest = np.append(order[rank:], np.arange(d, width - 1))
    reordered = replace(replace(sums, matrix=cross).reordered(order), n_columns=rank)
    attempt = attempt_sums(reordered, 0.0, fit_intercept, enough=0)
    condition = attempt.reports[0, CONDITION]
    if attempt.status() == Status.UNTRUSTED or condition > limit:
        return None

    # Each vector makes one residual, scaled up so that even a tiny column's square is seen.
    offset = sums.offset * fit_intercept
    units = np.maximum(sizes[rest], 1e-150)
    vectors = np.zeros((len(rest), width))
    vectors[:, kept] = -attempt.thetas[0, :, :rank]
    vectors[np.arange(len(rest)), rest] = 1
    vectors /= units[:, None]
    vectors[:, -1] = -vectors[:, :-1] @ offset
    products, squares = passes.product(rows, vectors, sums.shift, problem)
    totals = products[:, -1] * fit_intercept
    squares -= totals * (totals / sums.total_weight)
    gradients = products[:, :d] - np.outer(totals, offset[:d])
    pulls = penalty.times(vectors[:, :d])
    whitened = solve_triangle(triangle, (gradients + pulls)[:, kept].T, transposed=True)
    steps = solve_triangle(triangle, whitened)

    n_dropped = d - rank
    left = squares + penalty.squares(vectors[:, :d]) - (whitened**2).sum(axis=0)
    noise = sums.noise_levels(sizes[:d])
    if not (left[:n_dropped] <= ((vectors[:n_dropped, :d] * noise) ** 2).sum(axis=1)).all():
        return None
    coefficients = (steps - vectors[:, kept].T) * units
    rss = (squares - (steps.T * (gradients - pulls)[:, kept]).sum(axis=1)).clip(0) * units**2
    relations, basic = np.split(coefficients, [n_dropped], axis=1)
    return Elimination(triangle, order, relations, basic, rss[n_dropped:], noise, condition)
