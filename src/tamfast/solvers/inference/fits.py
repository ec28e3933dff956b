"""The inverse systems of solved problems, with no Python loop over those the kernel solved."""

from functools import cached_property

import numpy as np

from ...data.memory import require_gram_memory
from ...data.threads import single_threaded_blas
from ..least_squares.first_rung import Attempt
from ..least_squares.fits import Fits
from ..least_squares.iterative import UNKNOWN_RANK
from ..penalty import is_matrix
from .dependence import N_PROBES, probe_columns
from .posterior import Posterior, square


class Inverses:
    """Computes each part on first use, so that a plain fit pays for none."""

    def __init__(self, fits: Fits) -> None:
        self._fits, self.attempt = fits, fits.attempt
        n_problems, _, self._width = fits.thetas.shape
        is_plain = np.ones(n_problems, bool)
        is_plain[list(fits.answers)] = is_plain[fits.nullities() > 0] = False
        self._plain, self._others = np.flatnonzero(is_plain), np.flatnonzero(~is_plain).tolist()

    @cached_property
    def total_weights(self) -> np.ndarray:
        if self.attempt is None:
            return np.array([self._fits.answer(p).total_weight for p in self._others])
        return self.attempt.crosses[:, -1, -1]

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The posterior's roots and shifts, filled in for the problems that the kernel solved."""
        fits, width, attempt, plain = self._fits, self._width, self.attempt, self._plain
        require_gram_memory(width, len(fits.thetas))
        shifts = np.zeros((len(fits.thetas), width))
        roots = np.zeros((*shifts.shape, width))
        if attempt is not None and len(plain):
            again = Attempt(attempt.shifts, attempt.crosses, attempt.n_columns)
            again.solve_sums(fits.penalty, fits.fit_intercept, roots=roots)
            roots[self._others] = 0
            if fits.fit_intercept:
                offsets = attempt.crosses[plain, -1, : width - 1] / self.total_weights[plain, None]
                shifts[plain, :-1] = attempt.shifts[plain, : width - 1] + offsets
        return roots, shifts

    @cached_property
    @single_threaded_blas()
    def edfs(self) -> np.ndarray:
        """The traces of the hat matrices."""
        fits = self._fits
        edfs = fits.ranks().astype(float)
        if not np.any(fits.penalty) and UNKNOWN_RANK not in edfs:
            return edfs
        if len(self._plain) and np.any(fits.penalty):
            roots = self._parts[0][:, :-1, :-1]
            if is_matrix(fits.penalty, self._width - 1):
                inverses = square(roots).reshape(len(roots), -1)
            else:
                inverses = np.einsum("pij,pij->pj", roots, roots)
            shrunk = (inverses * (fits.penalty * self.total_weights[:, None])).sum(axis=1)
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
