"""Least squares on every window of rows: Cholesky first, and factors where that loses digits."""

import numpy as np
import scipy.linalg

from ..._kernels.rolling import Outcome, Windows
from ..._kernels.source import Rows
from ...data.memory import require_memory
from ...data.threads import Split, get_num_threads, single_threaded_blas
from ..least_squares.factorization import Factorization, noise_levels
from ..least_squares.ladder import KEEPS_TEN_DIGITS, require_finite, solve_factor
from ..penalty import Packed, Penalty
from ..sums import Sums
from ..triangles import column_norms

_BATCH_WINDOWS, _BATCH_VALUES = 256, 2**18


def solve_windows(
    rows: Rows, window: int, first: int, min_rows: int, packed: Packed, fit_intercept: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Theta (rows, k, d + 1) and whether it is singular, for windows ending at `first` or later.

    The others, and those with under `min_rows` rows of weight, are NaN. The values must be finite.
    """
    n_rows, width, d = rows.n_positions, rows.width, rows.n_columns
    kept = get_num_threads() * (6 + 2 * window**0.5 * (window < n_rows))
    require_memory(8 * width * (n_rows * rows.n_targets + kept * width), "a fit for every row")
    thetas = np.empty((n_rows, rows.n_targets, d + 1))
    thetas[:first] = np.nan
    outcomes = np.full(n_rows, Outcome.TOO_FEW_ROWS, np.uint8)
    window_cost = 100 + width**2 * (8 + width / 100)
    split = Split(first, n_rows, (n_rows - first) * window_cost)
    walks = [Windows(rows, window, fit_intercept, False) for _ in range(split.n_threads)]
    settings = np.ravel(packed), min_rows, KEEPS_TEN_DIGITS, thetas, outcomes
    split.run(lambda slot, start, stop: walks[slot].solve(start, stop, *settings))

    singular = outcomes == Outcome.SINGULAR
    left = np.flatnonzero(outcomes == Outcome.NEEDS_FACTOR)
    if len(left):
        walk = Windows(rows, window, fit_intercept, True)
        size = min(_BATCH_WINDOWS, 1 + _BATCH_VALUES // width**2)
        for lasts in np.split(left, range(size, len(left), size)):
            shifts, factors = np.empty((len(lasts), width)), np.empty((len(lasts), width, width))
            walk.collect(lasts, shifts, factors)
            thetas[lasts], singular[lasts] = _solve_factors(
                shifts, factors, d, packed, fit_intercept
            )
    return thetas, singular


@single_threaded_blas()
@np.errstate(all="ignore")
def _solve_factors(
    shifts: np.ndarray, factors: np.ndarray, d: int, packed: Packed, fit_intercept: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The ladder solves one window, and all that have its null space follow as a batch."""
    count, width = shifts.shape
    ones = factors[..., -1:]
    totals = (ones**2).sum(axis=1, keepdims=True)
    offsets = (ones / totals * factors[..., :-1]).sum(axis=1, keepdims=True) * fit_intercept
    root = np.pad(Penalty(packed, d, 1.0).root, [(0, 0), (0, width - 1 - d)])
    systems = np.concatenate([np.sqrt(totals) * root, factors[..., :-1] - ones * offsets], axis=1)
    norms = column_norms(systems[..., :d].swapaxes(0, 1).reshape(systems.shape[1], -1))
    # All the windows' columns side by side, as one problem of unit weight.
    origins = (np.sqrt(totals[:, 0]) * shifts[:, :d]).ravel()
    noise = noise_levels(norms, Sums(origins, np.ones((1, 1)), len(norms), 1.0)).reshape(count, d)
    noise[noise == 0] = 1

    coefs, singular = np.empty((count, width - 1 - d, d)), np.empty(count, bool)
    left = np.arange(count)
    while len(left):
        lead, left = left[0], left[1:]
        sums = require_finite(Sums(shifts[lead], factors[lead], d, 1.0, is_factor=True))
        answer = solve_factor(sums, Penalty(packed, d, sums.total_weight), fit_intercept)
        assert isinstance(answer.system, Factorization)
        coefs[lead], singular[lead] = answer.theta[:, :d], answer.system.rank < d
        expansion = np.eye(d) if answer.system.expansion is None else answer.system.expansion
        alike = left[_shares_null_space(systems[left, :, :d], noise[left], expansion, noise[lead])]
        solved, coefs[alike] = _solve_within(systems[alike], noise[alike], expansion)
        singular[alike] = singular[lead]
        left = np.setdiff1d(left, alike[solved], assume_unique=True)

    def level(origin: np.ndarray) -> np.ndarray:
        return origin[:, d:] - (coefs * origin[:, None, :d]).sum(axis=2)

    return np.dstack([coefs, level(shifts[:, :-1]) + level(offsets[:, 0])]), singular


def _shares_null_space(
    columns: np.ndarray, noise: np.ndarray, expansion: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """Which matrices are mere rounding error on the directions orthogonal to `expansion`."""
    spanned = expansion * (units.min() / units[:, None])
    null = scipy.linalg.qr(spanned)[0][:, expansion.shape[1] :] / units[:, None]
    allowed = np.linalg.norm(noise[..., None] * null, axis=1)
    return (np.linalg.norm(columns @ null, axis=1) <= allowed / 2).all(axis=1)


def _solve_within(
    systems: np.ndarray, noise: np.ndarray, expansion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which systems [X, y] have full rank on the span of `expansion`, and their solutions in it."""
    d, rank = expansion.shape
    units = noise[:, None] @ np.abs(expansion)
    reduced = np.concatenate([systems[..., :d] @ expansion / units, systems[..., d:]], axis=2)
    factors = np.asarray(np.linalg.qr(reduced, mode="r"))[:, :rank]
    triangles, targets = factors[..., :rank], factors[..., rank:]
    regular = (np.abs(triangles.diagonal(axis1=1, axis2=2)) > 1).all(axis=1)
    triangles[~regular] = np.eye(rank)
    regular &= np.linalg.norm(np.linalg.inv(triangles), axis=(1, 2)) < 1
    coefs = np.linalg.solve(triangles, targets).swapaxes(1, 2) / units @ expansion.T
    return regular & np.isfinite(coefs).all(axis=(1, 2)), coefs
