"""Least squares and ridge with coefficients that must not be negative."""

import numpy as np
import scipy.optimize

from ...data import passes
from ...data.design import Design
from ...data.memory import require_memory
from ...data.threads import single_threaded_blas
from ..least_squares.answer import with_intercept
from ..least_squares.lasting import sound_sums, sum_rows
from ..sums import Sums
from ..triangles import column_norms, power_of_two_near, qr_triangle


@single_threaded_blas()
@np.errstate(all="ignore")
def positive_sums(design: Design) -> Sums:
    """What `fit_positive` needs of the rows: if they are few, themselves as a factor."""
    rows, n_rows = design.rows, design.shape[0]
    if n_rows > rows.n_columns:
        return sound_sums(design, sum_rows(design), 0.0)
    design.check_values()
    require_memory(40.0 * n_rows * rows.width, f"a positive fit of {n_rows:,} x {rows.n_columns:,}")
    shift = passes.estimate_shifts(rows)[0]
    factor = passes.dense_block(rows, 0, n_rows, shift, weighted=True)
    return Sums(shift, factor, rows.n_columns, n_rows, is_factor=True)


@single_threaded_blas()
def fit_positive(sums: Sums, strengths: np.ndarray, fit_intercept: bool) -> np.ndarray:
    """Theta (k, d + 1), intercept last, given the diagonal of nP for each target, (k, d)."""
    d, factor = sums.n_columns, sums.centred_factor(fit_intercept)
    coef = np.zeros(strengths.shape)
    for target, strength in enumerate(strengths):
        coef[target] = _solve(factor[:, :d], factor[:, d + target], np.sqrt(strength))
    return with_intercept(coef, sums, fit_intercept)


def _solve(columns: np.ndarray, target: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Active sets on a growing working set, so that a wide design is never stacked on all of P."""
    units = power_of_two_near(np.hypot(column_norms(columns), roots))
    size = power_of_two_near(column_norms(target[:, None]))
    columns, roots, target = columns / units, roots / units, target / size
    coef, is_used = np.zeros(len(units)), np.zeros(len(units), bool)
    while True:
        pull = np.where(is_used, 0, (target - columns @ coef) @ columns)
        n_new = min(np.count_nonzero(pull > 0), max(2 * len(target), is_used.sum()))
        if n_new == 0:
            return coef * size / units
        is_used[np.argsort(-pull)[:n_new]] = True
        n_used = int(is_used.sum())
        require_memory(32.0 * n_used**2, f"a positive fit of {n_used:,} coefficients")
        system = np.column_stack([columns[:, is_used], target])
        if roots.any():
            system = qr_triangle(
                np.vstack([system, np.eye(n_used, n_used + 1) * roots[is_used, None]])
            )
        coef[is_used] = scipy.optimize.nnls(system[:, :-1], system[:, -1], maxiter=30 * n_used)[0]
