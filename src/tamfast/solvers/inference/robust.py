"""Sandwich covariances, which hold when the noise varies from row to row."""

from collections.abc import Callable

import numpy as np

from ..._kernels.source import Rows
from ...data import passes
from ...data.threads import single_threaded_blas
from .noise import Noise
from .posterior import LEAST_SLACK, Posterior, root_norms, times_weights

_KINDS = ("HC0", "HC1", "HC2", "HC3")
# Below this share of the terms it is a sum of, a variance from cross-products lacks eight digits.
_CANCELLED = 1e-8


class Sandwich:
    """A^-1 (sum of c (w r)^2 z z') A^-1 for each problem, where `kind` sets the correction c.

    ``rows_with(weights)`` opens the fitted rows, without targets, under other weights.
    """

    def __init__(
        self,
        posterior: Posterior,
        noise: Noise,
        rows_with: Callable[[np.ndarray | None], Rows],
        weights: np.ndarray | None,
        shape: tuple[int, ...],
        kind: str,
    ) -> None:
        if kind not in _KINDS:
            raise ValueError(f"kind must be one of {', '.join(map(repr, _KINDS))}, not {kind!r}")
        rows = rows_with(weights)
        self._rows_with, self._weights = rows_with, weights
        self._posterior = posterior.readable_by(rows)
        # NaN where the fit leaves no residuals to learn from.
        df = noise.residual_df
        self._multiples = np.sqrt((noise.count if kind == "HC1" else df) / df).ravel()
        self._corrections: np.ndarray | float = 1.0
        if kind in ("HC2", "HC3"):
            slack = 1 - times_weights(self._posterior.variances(rows, shape), weights)
            slack[~(slack > LEAST_SLACK)] = np.inf
            self._corrections = slack if kind == "HC3" else np.sqrt(slack)

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def stderr(self, residuals: np.ndarray, maps: np.ndarray) -> np.ndarray:
        """(problems, q), of q estimates whose usual covariance is ``maps' maps``.

        `maps` is the posterior's `coefficient_roots`, or those times a matrix.
        """
        scores = np.abs(times_weights(residuals, self._weights)) / self._corrections
        unit = np.nanmax(scores) or 1.0
        rows, shifts = self._rows_with((scores / unit) ** 2), self._posterior.shifts
        meats = passes.cross_products(rows, shifts)[0]
        sizes = root_norms(maps)
        bread = self._posterior.roots.swapaxes(1, 2) @ (maps / np.where(sizes, sizes, 1)[:, None])
        variances = np.einsum("pij,pij->pj", bread, meats @ bread)
        diagonals = meats.diagonal(axis1=1, axis2=2)
        terms = np.einsum("pi,pij->pj", np.sqrt(diagonals), np.abs(bread)) ** 2
        underflowed = (diagonals < 1e-240) & bread.any(axis=2)
        is_sound = ((variances >= _CANCELLED * terms) & (terms < np.inf)).all(axis=1)
        errors = np.sqrt(variances)
        redone = (~is_sound | underflowed.any(axis=1)) & np.isfinite(self._multiples)
        for problem in np.flatnonzero(redone).tolist():
            factor = passes.triangular_factor(rows, shifts[problem], problem)
            errors[problem] = root_norms(factor @ bread[problem])
        return errors * sizes * unit * self._multiples[:, None]
