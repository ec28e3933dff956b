"""Exact leave-one-out residuals of a ridge path with more rows than columns."""

from collections.abc import Iterator

import numpy as np

from ...data import passes
from ...data.design import Design
from ...data.threads import Split
from ..least_squares.fits import fit_sums
from ..least_squares.lasting import sound_sums, sum_rows
from ..sums import Sums
from ..triangles import invert_triangle, qr_triangle
from .spectrum import Band, RidgeFits

# A block of rows and its projection stay in the second-level cache.
_BLOCK_VALUES = 65_536
_FEWEST_BLOCK_ROWS = 256
# Below this, 1 - leverage has lost half its digits.
LEAST_SLACK = 1e-7


def leave_one_out(
    design: Design,
    sums: Sums,
    strengths: np.ndarray,
    fits: RidgeFits,
    bands: list[Band],
    fit_intercept: bool,
    out: np.ndarray | None,
) -> np.ndarray:
    """The weighted sums of squares (strengths, k) of the residuals ``e / (1 - leverage)``.

    `out`, (strengths, k, rows), receives each residual times the root of its weight.
    """
    n_rows, d = design.shape[0], sums.n_columns
    n_fits, k = fits.rss.shape
    offset = sums.offset if fit_intercept else -sums.shift[:-1]
    residuals = np.concatenate([-fits.thetas[..., :d], np.tile(np.eye(k), (n_fits, 1, 1))], axis=2)
    directions = [np.hstack([band.basis.T, np.zeros((band.basis.shape[1], k))]) for band in bands]
    vectors = np.vstack([residuals.reshape(n_fits * k, -1), *directions])
    level = np.eye(1, d + k + 1, d + k) * fit_intercept / np.sqrt(sums.total_weight)
    # The last, empty vector leaves a row for ones, so that one product gives 1 - leverage.
    vectors = np.vstack([np.column_stack([vectors, -vectors @ offset]), level, 0 * level])
    to_slack = np.zeros((n_fits, len(vectors) - n_fits * k))
    to_slack[:, -2:], first = (-1, 1), 0
    for band in bands:
        to_slack[band.members, first : first + band.basis.shape[1]] = -band.shrinkage
        first += band.basis.shape[1]
    weakest = strengths.argmin()  # Every row's leverage is highest there.

    row_cost = len(vectors) * (1 + 0.04 * (design.rows.n_nonzero + n_fits))
    split = Split(0, n_rows, n_rows * row_cost, grain=_FEWEST_BLOCK_ROWS)
    totals = np.zeros((split.n_threads, n_fits, k))
    pivotal: list[np.ndarray] = []

    @np.errstate(all="ignore")
    def work(slot: int, start: int, stop: int) -> None:
        for rows, projected in _projections(design, sums.shift, vectors, start, stop):
            errors = projected[: n_fits * k].reshape(n_fits, k, -1)
            coordinates = projected[n_fits * k :]
            np.square(coordinates, out=coordinates)[-1] = 1
            slack = to_slack @ coordinates
            if len(found := np.flatnonzero(slack[weakest] < LEAST_SLACK)):
                pivotal.append(rows.start + found)
                slack[:, found] = np.inf
            errors /= slack[:, None]
            totals[slot] += (errors[..., None, :] @ errors[..., None])[..., 0, 0]
            if out is not None:
                out[..., rows] = errors

    split.run(work)
    squares = totals.sum(axis=0)
    if pivotal:
        found = np.sort(np.concatenate(pivotal))
        errors = _pivotal_residuals(design, sums, found, strengths, fit_intercept)
        squares += (errors**2).sum(axis=2)
        if out is not None:
            out[..., found] = errors
    return squares


def _projections(
    design: Design, shift: np.ndarray, vectors: np.ndarray, start: int, stop: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of ``vectors Z' sqrt(W)``."""
    d = design.rows.n_columns
    step = max(_BLOCK_VALUES // len(vectors), _FEWEST_BLOCK_ROWS)
    if design.is_sparse:
        others = Design(np.empty((design.shape[0], 0)), design.y, design.weights).rows
        on_columns = np.ascontiguousarray(vectors[:, :d].T)
        on_others = vectors[:, d:].copy()
        on_others[:, -1] -= shift[:d] @ on_columns
    for first in range(start, stop, step):
        last = min(first + step, stop)
        if design.is_sparse:
            block = passes.dense_block(others, first, last, shift[d:], weighted=True)
            roots = block[:, -1]
            projected = np.where(roots > 0, (design.X[first:last] @ on_columns).T * roots, 0)
            projected += on_others @ block.T
        else:
            projected = (
                vectors @ passes.dense_block(design.rows, first, last, shift, weighted=True).T
            )
        yield slice(first, last), projected


def _pivotal_residuals(
    design: Design, sums: Sums, found: np.ndarray, strengths: np.ndarray, fit_intercept: bool
) -> np.ndarray:
    """For rows of leverage near 1, starting from the fit to all other rows, so nothing cancels.

    If that fit leaves them residuals r of covariance C, theirs are ``C^-1 r / diag(C^-1)``.
    """
    d = sums.n_columns
    errors = np.full((len(strengths), design.rows.n_targets, len(found)), np.nan)
    rest = design.reweighted(~np.isin(np.arange(design.shape[0]), found))
    others = sound_sums(rest, sum_rows(rest), strengths.min())
    block = np.vstack([passes.dense_block(design.rows, i, i + 1) for i in found])[:, :-1]
    weights = np.ones(len(found)) if design.weights is None else design.weights[found]
    roots = np.sqrt(weights, dtype=float)[:, None]
    centred = roots * (block - others.shift[:-1] - others.offset if fit_intercept else block)
    level = roots.T * fit_intercept / np.sqrt(others.total_weight)
    for i, strength in enumerate(strengths):
        answer = fit_sums(others, float(strength / others.total_weight), fit_intercept).answer(0)
        if answer.system.rank < d:
            whole = fit_sums(sums, float(strength / sums.total_weight), fit_intercept).answer(0)
            if whole.system.rank > answer.system.rank:
                continue  # Nothing but the row itself determines its prediction.
        spread = (centred[:, :d] @ answer.system.root()).T
        inverse = invert_triangle(qr_triangle(np.vstack([spread, level, np.eye(len(found))])))
        residuals = centred[:, d:].T - answer.theta[:, :d] @ centred[:, :d].T
        errors[i] = residuals @ inverse @ inverse.T / (inverse**2).sum(axis=1)
    return errors
