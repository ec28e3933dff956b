"""Ridge fits at many strengths (penalty times total weight) from one problem's sums.

With BB' the inverse of X'WX + base I, and B'B = Q diag(m) Q', the inverse at base + step is
BQ diag(1 / (1 + step m)) Q'B'. B comes from the accuracy ladder, so unlike a decomposition of X'WX
this loses nothing to the columns' units or collinearity: its error grows only with step m.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..least_squares.fits import fit_sums
from ..sums import Sums
from ..triangles import column_norms
from .graded import graded_svd

# Bounds step m, which keeps nine digits. Strengths beyond it need another decomposition.
_REACH = 1e7


@dataclass(frozen=True)
class RidgeFits:
    """One entry per strength: theta (k, d + 1) with the intercept last, `rss` (k,), `edf`.

    `thetas_at` takes an index of strengths, since a wide fit pays for each theta.
    """

    thetas_at: Callable[[Any], np.ndarray]
    rss: np.ndarray
    edf: np.ndarray

    @property
    def thetas(self) -> np.ndarray:
        return self.thetas_at(slice(None))


@dataclass(frozen=True)
class Band:
    """At strength ``members[i]`` the inverse system is ``basis diag(shrinkage[i]) basis'``."""

    members: np.ndarray
    basis: np.ndarray
    shrinkage: np.ndarray


def fit_spectrum(
    sums: Sums, strengths: np.ndarray, fit_intercept: bool
) -> tuple[RidgeFits, list[Band]]:
    """`sums` must be lasting, or cross-products that are sound at the least strength."""
    d, n_fits = sums.n_columns, len(strengths)
    k = len(sums.shift) - d - 1
    coef, rss, edf = np.empty((n_fits, k, d)), np.empty((n_fits, k)), np.empty(n_fits)
    bands, left = [], np.arange(n_fits)
    # From zero, exactly dependent columns are eliminated and cannot shorten the reach.
    base = 0.0 if sums.is_factor else strengths.min()
    while len(left):
        answer = fit_sums(sums, float(base / sums.total_weight), fit_intercept).answer(0)
        root, start = answer.system.root(), answer.theta[:, :d]
        size = np.abs(root).max(initial=0.0) or 1.0
        unit_root = root / size
        steps = (strengths[left] - base) * size * size
        is_near = steps * np.sum(unit_root**2) <= _REACH
        members, steps, left = left[is_near], steps[is_near, None], left[~is_near]
        if len(members):
            inverses, rotation = np.linalg.eigh(unit_root.T @ unit_root)
            basis, shrinkage = unit_root @ rotation, 1 / (1 + steps * inverses)
            pull, unit_base = start @ basis, base * size * size
            moves = (steps * shrinkage)[:, None] * pull
            seen = (1 - unit_base * inverses).clip(0)
            coef[members] = start - moves @ basis.T
            growth = moves / size * (2 * unit_base * pull + seen * moves) / size
            rss[members] = answer.rss + growth.sum(axis=2)
            edf[members] = fit_intercept + shrinkage @ seen
            bands.append(Band(members, basis * size, shrinkage))
        if len(left) and sums.is_factor:
            # Beside a small penalty, what rounding leaves of dependent columns would count as data.
            coef[left], rss[left], edf[left], band = _by_svd(sums, strengths, left, fit_intercept)
            bands.append(band)
            break
        base = strengths[left].min(initial=np.inf)
    mean = sums.mean * fit_intercept
    thetas = np.dstack([coef, mean[d:] - coef @ mean[:d]])
    return RidgeFits(thetas.__getitem__, rss, edf), bands


def _by_svd(
    sums: Sums, strengths: np.ndarray, members: np.ndarray, fit_intercept: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Band]:
    """The coefficients, RSS, edf and band of these members, whose strengths are not zero."""
    d, factor = sums.n_columns, sums.centred_factor(fit_intercept)
    shift = sums.shift[:d] * fit_intercept
    vectors, values, right, _ = graded_svd(factor[:d, :d], shift, sums.total_weight)
    targets, roots = factor[:d, d:].T @ vectors, np.sqrt(strengths[members])[:, None]
    sizes = np.hypot(values, roots)
    coef = targets * (values / sizes / sizes)[:, None] @ right.T
    rss = ((targets * ((roots / sizes) ** 2)[:, None]) ** 2).sum(axis=2)
    rss += column_norms(factor[d:, d:]) ** 2
    least = sizes.min(axis=0)
    band = Band(members, right * (values > 0) / least, (least / sizes) ** 2)
    return coef, rss, fit_intercept + ((values / sizes) ** 2).sum(axis=1), band
