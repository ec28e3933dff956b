"""Solves again, on a QR factor, the fits that rounding in a Gram leaves undecided."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...data.threads import single_threaded_blas
from ..sums import Sums
from ..triangles import column_norms
from .active_set import ActiveSet
from .problem import GAP, Settings


class Factor:
    """A QR factor of [X, y], centred and over the root of n. It is made on first use."""

    def __init__(self, read_sums: Callable[[], Sums], fit_intercept: bool) -> None:
        self._read_sums, self._fit_intercept = read_sums, fit_intercept

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sums, centred = self._read_sums(), self._fit_intercept
        factor, root = sums.centred_factor(centred), np.sqrt(sums.total_weight)
        noise = sums.about(centred).noise_levels(column_norms(factor[:, : sums.n_columns]))
        return factor / root, noise / root, sums.mean * centred

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def decide(
        self, settings: Settings, alphas: np.ndarray, coefs: np.ndarray, reports: np.ndarray
    ) -> None:
        """Replaces the entries of `Paths` whose gap is infinite."""
        (factor, noise, mean), d = self._parts, coefs.shape[-1]
        factors = np.ones(d) if settings.factors is None else settings.factors
        for t, i in np.argwhere(~np.isfinite(reports[..., GAP])):
            l1, l2 = np.outer([settings.l1_ratio, 1 - settings.l1_ratio], factors) * alphas[i]
            solver = ActiveSet(factor[:, :d], factor[:, d + t], noise, l1, l2, settings.positive)
            coef, gap, n_steps = solver.solve(coefs[t, max(i - 1, 0)], settings.max_iter + 10 * d)
            coefs[t, i], reports[t, i] = coef, (mean[d + t] - coef @ mean[:d], gap, n_steps)
