"""The noise and the posterior of a fitted additive model, each computed on first use."""

from functools import cached_property
from typing import Any

import numpy as np

from ..data.threads import map_in_threads
from ..solvers.inference.distributions import require_distribution
from ..solvers.inference.noise import Noise
from ..solvers.inference.posterior import Posterior
from ..solvers.inference.terms import term_p_values
from ..solvers.smoothing import posterior_root
from .fitted import Fitted


class Uncertainty:
    """All of it is conditional on the smoothing weights."""

    def __init__(self, fitted: Fitted) -> None:
        self._layout, self._sums, self._smoothed = fitted.layout, fitted.sums, fitted.smoothed
        scale, edf = fitted.layout.spec.family.known_scale, fitted.edfs.sum(axis=1)
        self.noise = Noise(fitted.smoothed.rss.clip(0), fitted.sums.counts, edf, scale)

    @classmethod
    def of(cls, fitted: Fitted, wanted: str) -> "Uncertainty":
        """Kept on `fitted`, as its cached properties are, so that it goes when that is replaced."""
        require_distribution(fitted.layout.spec.family, wanted)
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
            root = posterior_root(plan, sums.crosses[group], penalties[group])
            roots[group, : root.shape[1]] = root[columns].T

        map_in_threads(fill, list(range(n_groups)), n_groups * plan.width**3 / 5)
        return Posterior(roots, sums.shifts.take(columns, axis=1))

    @property
    def coefficient_roots(self) -> np.ndarray:
        """As the posterior's, with the intercept first and then the terms in formula order."""
        positions = np.arange(self._layout.width - 1)
        order = np.concatenate([positions[-1:], *(positions[own] for own in self._layout.columns)])
        return self.posterior.coefficient_roots[..., order]

    @cached_property
    def p_values(self) -> np.ndarray:
        """(groups, terms)."""
        plan, penalties = self._layout.plan, self._smoothed.penalties
        return term_p_values(plan, self._sums.crosses, penalties, self.noise)
