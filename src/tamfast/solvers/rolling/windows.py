"""Least squares on every window of rows: in float64, in double-double, then by the ladder."""

import numpy as np

from ..._kernels.rolling import Outcome, Windows
from ...data import passes
from ...data.design import Design
from ...data.memory import require_memory
from ...data.threads import Split, get_num_threads
from ..least_squares.fits import Fits, fit_design
from ..penalty import Packed, Penalty

# Up to this condition number, float64 sums of a long window still give ten digits.
_FLOAT64_CONDITION = 1e5


def solve_windows(
    design: Design, window: int, first: int, min_rows: int, packed: Packed, fit_intercept: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Theta (rows, k, d + 1) and whether it is singular, for windows ending at `first` or later.

    The others, and those with under `min_rows` rows of weight, are NaN. The values must be finite.
    """
    rows = design.rows
    n_rows, width, d = rows.n_positions, rows.width, rows.n_columns
    kept = get_num_threads() * (10 + 4 * window**0.5 * (window < n_rows))
    require_memory(8 * width * (n_rows * rows.n_targets + kept * width), "a fit for every row")
    thetas = np.empty((n_rows, rows.n_targets, d + 1))
    thetas[:first] = np.nan
    outcomes = np.full(n_rows, Outcome.TOO_FEW_ROWS, np.uint8)
    window_cost = 100 + width**2 * (8 + width / 100)
    split = Split(first, n_rows, (n_rows - first) * window_cost)
    walks = [Windows(rows, window, fit_intercept, False) for _ in range(split.n_threads)]
    settings = np.ravel(packed), min_rows, _FLOAT64_CONDITION, thetas, outcomes
    split.run(lambda slot, start, stop: walks[slot].solve(start, stop, *settings))

    left = np.flatnonzero(outcomes == Outcome.UNSOLVED)
    if len(left):
        split = Split(0, len(left), len(left) * width**2 * (20 + width))
        walks = [Windows(rows, window, fit_intercept, True) for _ in range(split.n_threads)]
        root = np.ascontiguousarray(Penalty(packed, d, 1.0).root)
        split.run(lambda slot, a, b: walks[slot].solve_exactly(left[a:b], root, thetas, outcomes))

    singular = outcomes == Outcome.SINGULAR
    for last in np.flatnonzero(outcomes == Outcome.UNSOLVED).tolist():
        fits = _fit_rows(design, max(last + 1 - window, 0), last + 1, packed, fit_intercept)
        thetas[last], singular[last] = fits.thetas[0], fits.ranks()[0] < d + fit_intercept
    return thetas, singular


def _fit_rows(design: Design, start: int, stop: int, packed: Packed, fit_intercept: bool) -> Fits:
    d, block = design.rows.n_columns, passes.dense_block(design.rows, start, stop)
    weights = None if design.weights is None else design.weights[start:stop]
    penalty = packed if isinstance(packed, float) else packed.reshape(1, -1, min(packed.size, d))
    return fit_design(Design(block[:, :d], block[:, d:-1], weights), penalty, fit_intercept)
