"""One Lasso fit of a tall X, from the Gram of only the columns that it is likely to keep.

A sample of rows proposes the columns, and a pass over all rows proves that no other would enter.
Whenever that does not pay or does not work out, the whole Gram answers.
"""

import numpy as np

from ..._kernels.source import DenseRows
from ...data import passes
from ...data.design import Design
from ...data.threads import single_threaded_blas
from .problem import INTERCEPT, GramProblem, Paths, Settings, solve_paths

# With fewer columns, three reads of X cost as much as its Gram.
_LEAST_COLUMNS = 160
# The sample is one row in so many, but at least so many rows for each column.
_SAMPLE_STEP, _ROWS_PER_COLUMN = 16, 10
# A column is proposed if its correlation is estimated at this share of its L1 weight.
_MARGIN = 0.6
_ATTEMPTS = 2


def is_worth_screening(design: Design) -> bool:
    rows = design.rows
    return (
        rows.n_columns >= _LEAST_COLUMNS
        and rows.n_positions >= 5 * _ROWS_PER_COLUMN * rows.n_columns
        and rows.n_targets == 1
        and not design.is_sparse
    )


class ScreenedProblem:
    """For one target and one alpha."""

    def __init__(self, design: Design, fit_intercept: bool) -> None:
        self.design, self.fit_intercept = design, fit_intercept
        self.n_columns, self.n_targets = design.rows.n_columns, 1

    def _whole(self) -> GramProblem:
        return GramProblem.of_design(self.design, self.fit_intercept)

    def null_correlations(self, settings: Settings) -> np.ndarray:
        return self._whole().null_correlations(settings)

    def begin(self, settings: Settings, alphas: np.ndarray, start: np.ndarray | None) -> Paths:
        screened = (
            self._screened(settings, alphas, start) if alphas[0] * settings.l1_ratio else None
        )
        return screened or self._whole().begin(settings, alphas, start)

    def _correlations(self, paths: Paths, shift: np.ndarray) -> np.ndarray:
        """X'Wr / n over all rows, for a `shift` near the means."""
        coef, weights = paths.coefs[0, 0], self.design.weights
        level = shift[-2] - coef @ shift[:-2] - paths.reports[0, 0, INTERCEPT]
        products = passes.product(self.design.rows, np.append(-coef, [1, level])[None], shift)[0]
        return products[0, :-2] / (
            self.design.shape[0] if weights is None else weights.sum(dtype=float)
        )

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def _screened(
        self, settings: Settings, alphas: np.ndarray, start: np.ndarray | None
    ) -> Paths | None:
        design, d, (n,) = self.design, self.n_columns, self.design.shape
        order = np.arange(0, n, min(_SAMPLE_STEP, n // (_ROWS_PER_COLUMN * d)), dtype=np.intp)
        groups = (np.array([0, len(order)], np.intp), order)
        rows = DenseRows(design.X, n, design.y, design.weights, groups)
        sample = GramProblem.of_rows(rows, self.fit_intercept)
        if not sample.is_finite:
            return None
        rough = settings._replace(tol=1e-4, max_iter=20)
        paths = solve_paths(sample, rough, alphas)
        if np.count_nonzero(paths.coefs) > 0.7 * d:
            return None
        # With the slope of all rows and the curvature of the sample, little noise is left.
        sample.xty[:] += self._correlations(paths, sample.mean) - sample.correlations(
            paths.coefs[0]
        )
        coefs = solve_paths(sample, rough, alphas, paths.coefs[0]).coefs[0]
        l1 = alphas[0] * settings.l1_ratio * (1 if settings.factors is None else settings.factors)
        is_out = (settings.pulls(sample.correlations(coefs)[0]) < _MARGIN * l1) & (coefs[0] == 0)
        for _ in range(_ATTEMPTS):
            if is_out.mean() < 0.4 or not (
                found := self._solve_on(~is_out, settings, alphas, start)
            ):
                break
            pulls = settings.pulls(self._correlations(found, sample.mean))
            if not np.isfinite(pulls).all():
                break
            if (pulls <= l1)[is_out].all():
                return found
            is_out &= pulls < _MARGIN * l1
        return None

    def _solve_on(
        self, kept: np.ndarray, settings: Settings, alphas: np.ndarray, start: np.ndarray | None
    ) -> Paths | None:
        design, index = self.design, np.flatnonzero(kept)
        columns = design.X if isinstance(design.X, list) else design.X.T
        rows = DenseRows([columns[j] for j in index], design.shape[0], design.y, design.weights)
        problem = GramProblem.of_rows(rows, self.fit_intercept)
        if not problem.is_finite:
            return None
        if settings.factors is not None:
            settings = settings._replace(factors=settings.factors[index])
        paths = solve_paths(
            problem, settings, alphas, None if start is None else start.take(index, 1)
        )
        if paths.pending[0].is_undecided:
            return None
        coefs = np.zeros((1, 1, self.n_columns))
        coefs[..., index] = paths.coefs
        return Paths(coefs, paths.reports)
