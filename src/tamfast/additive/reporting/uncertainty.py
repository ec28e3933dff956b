"""The noise and the posterior of a fitted additive model, each computed on first use."""

from functools import cached_property
from typing import Any

import numpy as np

from ...data.threads import map_in_threads, single_threaded_blas
from ...solvers.inference.dependence import probe_terms
from ...solvers.inference.noise import Noise
from ...solvers.inference.posterior import Posterior, root_norms
from ...solvers.inference.terms import term_p_values
from ...solvers.smoothing import posterior_root
from ..fitting.fitted import Fitted


class Uncertainty:
    """All of it is conditional on the smoothing weights."""

    def __init__(self, fitted: Fitted) -> None:
        self._layout, self._sums, self._smoothed = fitted.layout, fitted.sums, fitted.smoothed
        scale, edf = fitted.layout.spec.family.known_scale, fitted.edfs.sum(axis=1)
        self.noise = Noise(fitted.smoothed.rss.clip(0), fitted.sums.counts, edf, scale)

    @classmethod
    def of(cls, fitted: Fitted, wanted: str) -> "Uncertainty":
        """Kept on `fitted`, as its cached properties are, so that it goes when that is replaced."""
        fitted.layout.spec.family.require_distribution(wanted)
        if "uncertainty" not in vars(fitted):
            vars(fitted)["uncertainty"] = cls(fitted)
        return vars(fitted)["uncertainty"]

    def __getstate__(self) -> dict[str, Any]:
        """Without the posterior, which is larger than the model."""
        return {name: value for name, value in vars(self).items() if name != "posterior"}

    @cached_property
    def posterior(self) -> Posterior:
        """Over the design's columns and the ones."""
        plan, sums, penalties = self._layout.plan, self._sums, self._smoothed.penalties
        columns, n_groups = np.delete(np.arange(plan.width), -2), len(penalties)
        roots = np.zeros((n_groups, np.isfinite(penalties).sum(axis=1).max(), len(columns)))

        def fill(group: int) -> None:
            root = posterior_root(plan, sums, group, penalties[group])
            roots[group, : root.shape[1]] = root[columns].T

        map_in_threads(fill, list(range(n_groups)), n_groups * plan.width**3 / 5)
        crosses, factored = sums.crosses, sums.factored
        if factored:
            # So that they are regular on the directions that only a factor could keep.
            crosses = crosses.copy()
            crosses[factored] *= 1 + 1e-13 * np.eye(plan.width)
        with single_threaded_blas():
            probes = probe_terms(plan, sums._replace(crosses=crosses), penalties)

        def reported(coefs: np.ndarray) -> np.ndarray:
            return self._layout.with_own_mean_levels(coefs, sums.crosses)

        if probes is not None:
            probes = reported(probes.take(columns, axis=2))
        return Posterior(reported(roots), sums.shifts.take(columns, axis=1), probes)

    @cached_property
    def is_aliased(self) -> np.ndarray:
        """As the posterior's columns: a slope that other terms took, or a column with no rows.

        Other dropped coefficients, such as a factor's reference level, are zero by convention.
        """
        layout = self._layout
        found = np.delete(self._sums.crosses.diagonal(axis1=1, axis2=2) == 0, -2, axis=1)
        found &= ~self.posterior.roots.any(axis=1)
        lines = layout.lines
        is_dropped = np.isinf(self._smoothed.penalties[:, lines.coordinates])
        found[:, lines.columns.clip(max=layout.width - 2)] |= is_dropped
        return found

    @cached_property
    def stderrs(self) -> np.ndarray:
        """As the posterior's columns."""
        errors = root_norms(self.posterior.coefficient_roots) * self.noise.sd[:, None]
        return errors + np.where(self.is_aliased, np.inf, 0)

    @cached_property
    def p_values(self) -> np.ndarray:
        """(groups, terms)."""
        return term_p_values(self._layout.plan, self._sums, self._smoothed.penalties, self.noise)
