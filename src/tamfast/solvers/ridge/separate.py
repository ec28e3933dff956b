"""Ridge fits at a few strengths, each by its own Cholesky factor: quicker than one spectrum."""

from typing import NamedTuple

import numpy as np

from ..._kernels.left_out import LeftOut
from ...data.design import Design
from ...data.memory import spare_bytes
from ...data.threads import Split, get_num_threads, map_in_threads
from ..least_squares.first_rung import KEEPS_TEN_DIGITS, RSS, Attempt, attempt_sums
from ..sums import Sums
from .leave_one_out import LEAST_SLACK
from .spectrum import RidgeFits

# From here the kernel shares one factorization among threads.
_LARGE_ORDER = 300


class Separate(NamedTuple):
    """The fits, and each one's lower triangular inverse root, with a spare last row and column."""

    fits: RidgeFits
    roots: np.ndarray


def are_few(n_strengths: int, order: int, n_dense_rows: int = 0) -> bool:
    """Whether this way is the quicker (benchmark topic `sweep`), for so many rows to leave out.

    An eigendecomposition costs about 16 factors and inverses, but a row only 4 times as much.
    """
    most = 4 + 12 * order / (order + n_dense_rows / 25 + 1)
    return n_strengths <= most and spare_bytes(16 * n_strengths * order**2) >= 0


def solve_each(
    sums: Sums, strengths: np.ndarray, fit_intercept: bool
) -> tuple[list[Attempt], np.ndarray] | None:
    """With the `Separate.roots`. None if the cross-products would not give ten digits."""
    sums, d, n_fits = sums.about(fit_intercept), sums.n_columns, len(strengths)
    roots = np.zeros((n_fits, d + 1, d + 1))
    penalties = (strengths / sums.total_weight).tolist()

    def solve(i: int) -> Attempt:
        return attempt_sums(sums, penalties[i], fit_intercept, KEEPS_TEN_DIGITS, roots[i : i + 1])

    # Those that would leave threads idle come last, and each shares its own work among them.
    n_shared = n_fits - n_fits % get_num_threads() if d >= _LARGE_ORDER else n_fits
    attempts = map_in_threads(solve, list(range(n_shared)), 0.02 * n_shared * d**3)
    attempts += map(solve, range(n_shared, n_fits))
    return None if any(attempt.n_unsolved for attempt in attempts) else (attempts, roots)


def fit_separately(
    sums: Sums, strengths: np.ndarray, fit_intercept: bool, n_dense_rows: int = 0
) -> Separate | None:
    """None unless the strengths `are_few` and `solve_each` succeeds."""
    is_few = are_few(len(strengths), sums.n_columns, n_dense_rows)
    if not (is_few and sums.count and (solved := solve_each(sums, strengths, fit_intercept))):
        return None
    (attempts, roots), d = solved, sums.n_columns
    thetas = np.concatenate([attempt.thetas for attempt in attempts])
    rss = np.concatenate([attempt.reports for attempt in attempts])[:, RSS]
    edf = np.maximum(d - strengths * np.einsum("fij,fij->f", roots, roots), 0) + fit_intercept
    return Separate(RidgeFits(thetas.__getitem__, rss, edf), roots)


def leave_out_separately(
    design: Design, sums: Sums, solved: Separate, fit_intercept: bool, out: np.ndarray | None
) -> np.ndarray | None:
    """As `leave_one_out`, but None if a row's leverage is near 1. Completes the roots."""
    rows, thetas, roots = design.rows, solved.fits.thetas.copy(), solved.roots
    n_fits, k, d = len(thetas), rows.n_targets, rows.n_columns
    shift = np.zeros(rows.width)
    if fit_intercept:
        first_dense, level = rows.width - rows.n_dense, sums.total_weight**-0.5
        shift[first_dense:-1] = sums.mean[first_dense:]
        offset = (sums.shift - shift)[:-1] + sums.offset
        thetas[..., d] = offset[d:] - thetas[..., :d] @ offset[:d]
        # What the shift leaves is mostly too small to count, and then the roots stay triangular.
        left = roots[..., :d] @ offset[:d]
        roots[..., d] = np.where(np.abs(left) > 1e-12 * level, -left, 0)
        roots[:, d, d] = level
    squares = roots.swapaxes(1, 2) @ roots if design.is_sparse else None
    form_cost = (0.3 if design.is_sparse else 0.012) * rows.n_nonzero**2
    n_rows, row_cost = rows.n_positions, rows.read_cost + n_fits * (2 + k + form_cost)
    split = Split(0, n_rows, n_rows * row_cost, grain=96, is_compiled=True)
    totals = np.zeros((split.n_threads, n_fits, k + 8))  # Threads keep to their own cache lines.
    task = LeftOut(rows, shift, roots, squares, thetas, LEAST_SLACK, totals, out)
    split.run(task)
    return None if task.is_pivotal else totals.sum(axis=0)[:, :k]
