"""Many small problems with exact dependence, such as a column that is constant in each group.

One at a time, the ladder would spend far longer on each than the kernel does. Where X v = 0, a
penalty on v'coef costs the fit nothing and selects the least norm, so the kernel solves them all.
"""

import numpy as np

from ..._kernels.cholesky import Status
from ...data import passes
from ...data.design import Design
from ..sums import noise_levels
from .first_rung import STATUS, Attempt, attempt_rows

# It takes this many problems, of at most this many columns, to repay two passes over the batch.
_LEAST_PROBLEMS, _MOST_COLUMNS = 8, 128
# Eigenvalues must be zero, or far enough from it to leave the null vectors 13 digits.
_ZERO, _CLEAR = 1e-12, 1e-3
_UNIT_RATIO = 100


def solve_singular(design: Design, attempt: Attempt, fit_intercept: bool) -> None:
    """Solves those of the unpenalized problems that it can, and sets their `nullities`."""
    rows, d = design.rows, attempt.n_columns
    squares = attempt.crosses.diagonal(axis1=1, axis2=2)
    in_range = ((squares == 0) | ((squares > 1e-200) & (squares < 1e200))).all(axis=1)
    is_left = attempt.reports[:, STATUS] == Status.UNTRUSTED
    left = np.flatnonzero(is_left & in_range & (squares[:, -1] > 0))
    if len(left) < max(_LEAST_PROBLEMS, rows.n_positions / 50_000) or not 0 < d <= _MOST_COLUMNS:
        return
    crosses, shifts, totals = attempt.crosses[left], attempt.shifts[left, :d], squares[left, -1:]
    sizes, offsets = np.sqrt(squares[left, :d]), crosses[:, -1, :d] / totals * fit_intercept
    noise = noise_levels(sizes, shifts, totals)
    sizes[sizes == 0] = 1
    centred = crosses[:, :d, :d] - totals[..., None] * offsets[:, None] * offsets[..., None]
    values, vectors = np.linalg.eigh(centred / sizes[:, None] / sizes[..., None])
    is_null = values < _ZERO
    # Each row of a projector is a null vector of the scaled columns.
    projectors = (vectors * is_null[:, None]) @ vectors.swapaxes(1, 2)
    projectors[np.abs(projectors) < _ZERO] = 0

    # If an irregular mixture of the suspects vanishes on the rows, they all do.
    mixtures = projectors @ (2 + np.sin(np.arange(d) ** 2)) / sizes
    probes = np.zeros((rows.n_problems, 1, d + 1))
    probes[left, 0] = np.column_stack([mixtures, -(mixtures * (shifts + offsets)).sum(axis=1)])
    is_confirmed = _largest_values(design, probes)[left] <= (
        4 * (np.abs(mixtures) * noise).sum(axis=1) / np.sqrt(totals[:, 0])
    )
    is_confirmed &= is_null.any(axis=1) & (is_null | (values > _CLEAR)).all(axis=1)
    # The error of a null vector grows as the square of the ratio of its columns' sizes.
    shares = projectors.diagonal(axis1=1, axis2=2)
    is_alone = shares > 1 - _ZERO
    related = np.ma.array(sizes, mask=(shares == 0) | is_alone)
    is_confirmed &= (related.max(axis=1) < _UNIT_RATIO * related.min(axis=1)).filled(True)

    constraints = projectors * (sizes.min(axis=1, keepdims=True) / sizes)[:, None] ** 2
    lengths = np.linalg.norm(constraints, axis=2, keepdims=True)
    constraints *= sizes[:, None] / np.where(lengths > 0, lengths, 1)
    penalties = np.zeros((rows.n_problems, d, d))
    penalties[left] = constraints.swapaxes(1, 2) @ constraints / totals[..., None]
    again = attempt_rows(rows, penalties.reshape(rows.n_problems, -1), fit_intercept)
    is_solved = is_confirmed & (again.reports[left, STATUS] <= Status.REFINED)
    solved = left[is_solved]
    attempt.thetas[solved], attempt.reports[solved] = again.thetas[solved], again.reports[solved]
    attempt.thetas[solved, :, :d] *= ~is_alone[is_solved, None]
    attempt.reports[solved, STATUS] = Status.SOLVED
    attempt.nullities = np.zeros(rows.n_problems, int)
    attempt.nullities[solved] = is_null[is_solved].sum(axis=1)


def _largest_values(design: Design, probes: np.ndarray) -> np.ndarray:
    """Of each problem's |X v + c| on its rows with weight, for `probes` (problems, 1, d + 1)."""
    values = np.zeros(design.shape)
    passes.predict(design.rows_with(None, None), probes, values)
    if design.weights is not None:
        values[design.weights == 0] = 0
    if design.groups is None:
        return np.abs(values).max(axis=1)
    bounds, order = design.groups
    return np.maximum.reduceat(np.abs(values if order is None else values[order]), bounds[:-1])
