"""The inverse systems of solved problems, with no Python loop over those the kernel solved."""

from functools import cached_property

import numpy as np

from ...data.memory import require_gram_memory
from ...data.threads import Split, single_threaded_blas
from ..least_squares.fits import Fits
from ..least_squares.iterative import UNKNOWN_RANK
from .posterior import Posterior, square

# Past this many columns, one problem's arithmetic outweighs the Python around it.
_FEW_COLUMNS = 64


class Inverses:
    """Computes each part on first use, so that a plain fit pays for none."""

    def __init__(self, fits: Fits) -> None:
        self._fits, self.attempt = fits, fits.attempt
        n_problems, _, self._width = fits.thetas.shape
        is_plain = np.full(n_problems, n_problems > 1 and self._width <= _FEW_COLUMNS)
        is_plain[list(fits.answers)] = is_plain[fits.nullities() > 0] = False
        self._plain, self._others = np.flatnonzero(is_plain), np.flatnonzero(~is_plain).tolist()

    @cached_property
    def total_weights(self) -> np.ndarray:
        if self.attempt is None:
            return np.array([self._fits.answer(p).total_weight for p in self._others])
        return self.attempt.crosses[:, -1, -1]

    def _penalties(self, problems: np.ndarray) -> np.ndarray:
        """nP, (problems, d, d)."""
        packed, d = np.atleast_2d(self._fits.penalty), self._width - 1
        values = packed[problems] if len(packed) > 1 else packed
        values = values * self.total_weights[problems, None]
        return values[:, None] * np.eye(d) if values.shape[1] <= d else values.reshape(-1, d, d)

    @cached_property
    def _plain_parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower triangular roots and the means of the problems that are taken together."""
        d = self._width - 1
        roots, means = np.empty((len(self._plain), d, d)), np.empty((len(self._plain), d))

        def work(slot: int, first: int, last: int) -> None:
            assert self.attempt is not None
            problems, crosses = self._plain[first:last], self.attempt.crosses
            sums = crosses[problems, -1, :d] * self._fits.fit_intercept
            offsets = sums / self.total_weights[problems, None]
            systems = crosses[problems, :d, :d] - sums[:, :, None] * offsets[:, None]
            if np.any(self._fits.penalty):
                systems += self._penalties(problems)
            # An upper triangle needs no pivoting, so `inv` is a triangular solve.
            triangles = np.linalg.cholesky(systems).swapaxes(1, 2)
            roots[first:last] = np.linalg.inv(triangles).swapaxes(1, 2)
            means[first:last] = self.attempt.shifts[problems, :d] + offsets

        if roots.size:
            Split(0, len(roots), len(roots) * (1000 + 50 * d * d)).run(work)
        return roots, means

    @cached_property
    @single_threaded_blas()
    def edfs(self) -> np.ndarray:
        """The traces of the hat matrices."""
        fits = self._fits
        edfs = fits.ranks().astype(float)
        if not np.any(fits.penalty) and UNKNOWN_RANK not in edfs:
            return edfs
        if len(self._plain):
            shrunk = (square(self._plain_parts[0]) * self._penalties(self._plain)).sum(axis=(1, 2))
            edfs[self._plain] -= shrunk.clip(max=self._width - 1)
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
        n_problems = len(fits.thetas)
        require_gram_memory(width, n_problems)
        roots, shifts = np.zeros((n_problems, width, width)), np.zeros((n_problems, width))
        roots[self._plain, :-1, :-1], shifts[self._plain, :-1] = self._plain_parts
        for problem, factor in factors.items():
            roots[problem, : len(factor), :-1] = factor
            shifts[problem, :-1] = answers[problem].mean
        if not fits.fit_intercept:
            return Posterior(roots, np.zeros_like(shifts))
        roots[:, -1, -1] = np.where(self.total_weights > 0, self.total_weights, np.inf) ** -0.5
        return Posterior(roots, shifts)
