"""The inverse systems of solved problems, with no Python loop over those the kernel solved."""

from functools import cached_property

import numpy as np

from ..._kernels.leverage import invert_systems
from ...data.memory import require_gram_memory
from ...data.threads import Split, single_threaded_blas
from ..least_squares.fits import Fits
from ..least_squares.iterative import UNKNOWN_RANK
from .dependence import N_PROBES, probe_columns
from .posterior import Posterior, square

# Past this many columns, LAPACK's speed repays the Python around it.
_FEW_COLUMNS = 64


class Inverses:
    """Computes each part on first use, so that a plain fit pays for none."""

    def __init__(self, fits: Fits) -> None:
        self._fits, self.attempt = fits, fits.attempt
        n_problems, _, self._width = fits.thetas.shape
        is_plain = np.full(n_problems, self._width <= _FEW_COLUMNS)
        is_plain[list(fits.answers)] = is_plain[fits.nullities() > 0] = False
        self._plain, self._others = np.flatnonzero(is_plain), np.flatnonzero(~is_plain).tolist()

    @cached_property
    def total_weights(self) -> np.ndarray:
        if self.attempt is None:
            return np.array([self._fits.answer(p).total_weight for p in self._others])
        return self.attempt.crosses[:, -1, -1]

    @cached_property
    def _penalties(self) -> np.ndarray | None:
        """Every problem's nP, (problems, d, d), if those taken together need one."""
        if not (len(self._plain) and np.any(self._fits.penalty)):
            return None
        values, d = np.atleast_2d(self._fits.penalty) * self.total_weights[:, None], self._width - 1
        return values[:, None] * np.eye(d) if values.shape[1] <= d else values.reshape(-1, d, d)

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The posterior's roots and shifts, filled in for the problems that are taken together."""
        n_problems, width, attempt = len(self._fits.thetas), self._width, self.attempt
        require_gram_memory(width, n_problems)
        roots, shifts = np.zeros((n_problems, width, width)), np.zeros((n_problems, width))
        if attempt is not None and len(self._plain):
            given = attempt.crosses, attempt.shifts, self._penalties, self._fits.fit_intercept
            Split(0, len(self._plain), len(self._plain) * width**2 * (2 + width / 8)).run(
                lambda slot, a, b: invert_systems(self._plain[a:b], *given, roots, shifts)
            )
        return roots, shifts

    @cached_property
    @single_threaded_blas()
    def edfs(self) -> np.ndarray:
        """The traces of the hat matrices."""
        fits = self._fits
        edfs = fits.ranks().astype(float)
        if not np.any(fits.penalty) and UNKNOWN_RANK not in edfs:
            return edfs
        if self._penalties is not None:
            shrunk = (square(self._parts[0][:, :-1, :-1]) * self._penalties).sum(axis=(1, 2))
            edfs[self._plain] -= shrunk[self._plain].clip(max=self._width - 1)
        for problem in self._others:
            answer = fits.answer(problem)
            edfs[problem] = answer.system.edf() + (fits.fit_intercept and answer.count > 0)
        return edfs

    @cached_property
    @single_threaded_blas()
    def posterior(self) -> Posterior:
        """About the means, where the intercept is independent of the coefficients."""
        fits, width = self._fits, self._width
        answers = {problem: fits.answer(problem) for problem in self._others}
        # Before any allocation, since a wide fit refuses here.
        factors = {problem: answer.system.root().T for problem, answer in answers.items()}
        (roots, shifts), probes = self._parts, None
        for problem, factor in factors.items():
            roots[problem, : len(factor), :-1] = factor
            if fits.fit_intercept:
                shifts[problem, :-1] = answers[problem].mean
            if len(factor) < width - 1:
                probes = np.zeros((len(roots), N_PROBES, width)) if probes is None else probes
                probes[problem, :, :-1] = probe_columns(answers[problem], shifts[problem, :-1])
        if fits.fit_intercept:
            roots[:, -1, -1] = np.where(self.total_weights > 0, self.total_weights, np.inf) ** -0.5
        return Posterior(roots, shifts, probes)
