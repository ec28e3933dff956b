"""Iterative refinement of any factorization against the rows, in double-double."""

from typing import NamedTuple

import numpy as np

from ..._kernels.source import Rows
from ...data import passes
from ..sums import Sums
from ..triangles import column_norms, power_of_two_near
from .factorization import Factorization

_MOST_STEPS = 12


class Refined(NamedTuple):
    theta: np.ndarray  # (k, d + 1), intercept last
    rss: np.ndarray
    converged: bool


def refine(
    rows: Rows,
    problem: int,
    sums: Sums,
    system: Factorization,
    theta: np.ndarray,
    fit_intercept: bool,
    contraction: float,
) -> Refined | None:
    """Each step is expected to multiply the error by `contraction`. None if the sums overflow."""
    d, k, n = sums.n_columns, len(theta), sums.total_weight
    sizes = column_norms(sums.matrix) if sums.is_factor else np.sqrt(sums.matrix.diagonal())
    # Residuals near 1 keep their products with the columns in range.
    units = power_of_two_near(np.maximum(sizes[d:-1], np.abs(sums.shift[d:-1])))[:, None]
    theta = theta / units
    offset, mean = sums.offset[:d] * fit_intercept, sums.mean[:d] * fit_intercept
    best, previous, first_size = None, np.inf, None
    for _ in range(_MOST_STEPS):
        coef = theta[:, :d]
        vectors = np.hstack([-coef, np.eye(k) / units, -theta[:, d:]])
        products, squares = passes.exact_product(rows, vectors, sums.shift, problem)
        totals = products[:, -1] * fit_intercept
        gradient = products[:, :d] - np.outer(totals, offset)
        pull = system.penalty.times(coef)
        step = system.solve(gradient - pull)
        rss = squares - totals * (totals / n) - (step * (gradient + pull)).sum(axis=1)
        size = np.maximum(np.abs(coef) @ sizes[:d], 1e-300)
        first_size = size if first_size is None else first_size
        lengths = np.abs(step) @ sizes[:d]
        # A poor start may be nearly all error, and then the size shrinks as fast as the steps.
        change = (lengths / first_size).max()
        if not (change < previous and np.isfinite(rss).all()):
            break
        theta = theta + np.column_stack([step, totals / n - step @ mean])
        converged = (lengths / size).max() * contraction <= 1e-16
        best = Refined(theta * units, rss.clip(0) * units[:, 0] ** 2, converged)
        previous = change / 2
        if converged:
            break
    return best
