"""One Lasso fit of a tall X, from the Gram of only the columns that it is likely to keep.

Each round solves on the proposed columns, and a pass over all rows either proves that no other
would enter or proposes again. Once that stops paying, the whole Gram answers.
"""

import numpy as np

from ..._kernels.source import DenseRows, Rows
from ...data import passes
from ...data.design import Design
from ...data.threads import single_threaded_blas
from ..sums import total_weight
from .gram import GramProblem
from .problem import INTERCEPT, Paths, Settings, solve_paths

# A sample is one row in so many, but at least so many rows for each column.
_SAMPLE_STEP, _ROWS_PER_COLUMN = 16, 10
# With fewer columns the passes cost as much as the Gram: with a sample, and without one.
_LEAST_COLUMNS_SAMPLED, _LEAST_COLUMNS = 160, 280
# A column is proposed if its correlation is estimated at this share of its L1 weight.
_MARGIN = 0.6
# Without a sample, the first round has at most so many columns. Later ones may double the set.
_FIRST_SIZE = 64
# Shares of the whole Gram's cost: the most for all rounds, and for those that look hopeless.
_BUDGET, _GAMBLE = 1.2, 0.3
# They look so if most correlations start at this many times their L1 weights, or if a round leaves
# this share of the columns in the fit or due to enter it.
_CROWDED_RATIO, _CROWDED_SHARE = 2.5, 0.6


def _has_sample(rows: Rows) -> bool:
    return rows.n_positions >= 5 * _ROWS_PER_COLUMN * rows.n_columns


def is_worth_screening(design: Design) -> bool:
    rows = design.rows
    return (
        rows.n_columns >= (_LEAST_COLUMNS_SAMPLED if _has_sample(rows) else _LEAST_COLUMNS)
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

    def _correlations(self, coef: np.ndarray, intercept: float, shift: np.ndarray) -> np.ndarray:
        """X'Wr / n over all rows, for a `shift` near the means."""
        level = shift[-2] - coef @ shift[:-2] - intercept
        products = passes.product(self.design.rows, np.append(-coef, [1, level])[None], shift)[0]
        return products[0, :-2] / total_weight(self.design)

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def _screened(
        self, settings: Settings, alphas: np.ndarray, start: np.ndarray | None
    ) -> Paths | None:
        design, d, rows = self.design, self.n_columns, self.design.rows
        shift = passes.estimate_shifts(rows, self.fit_intercept)[0]
        l1 = alphas[0] * settings.l1_ratio * (1 if settings.factors is None else settings.factors)
        spent, is_crowded = rows.read_cost, False
        if _has_sample(rows):
            kept = self._proposed_by_sample(settings, alphas, l1, shift)
        else:
            coef = np.zeros(d) if start is None else start[0]
            level = shift[-2] - coef @ shift[:-2]
            ratios = settings.pulls(self._correlations(coef, level, shift)) / l1
            kept = _proposed(ratios, coef, _FIRST_SIZE)
            is_crowded = int(np.count_nonzero(ratios > _CROWDED_RATIO)) > d / 2
        columns = design.X if isinstance(design.X, list) else design.X.T
        while kept is not None:
            some = DenseRows([columns[j] for j in kept], design.shape[0], design.y, design.weights)
            spent += some.gram_cost + rows.read_cost
            if spent > (_GAMBLE if is_crowded else _BUDGET) * rows.gram_cost:
                break
            if not (found := self._solve_on(some, kept, settings, alphas, start)):
                break
            start = found.coefs[0]
            pulls = settings.pulls(
                self._correlations(start[0], found.reports[0, 0, INTERCEPT], shift)
            )
            if not np.isfinite(pulls).all():
                break
            n_late = np.count_nonzero(np.delete(pulls > l1, kept))
            if n_late == 0:
                return found
            is_crowded = int(np.count_nonzero(start) + n_late) > _CROWDED_SHARE * d
            kept = _proposed(pulls / l1, start[0], max(len(kept), _FIRST_SIZE))
        return None

    def _proposed_by_sample(
        self, settings: Settings, alphas: np.ndarray, l1: np.ndarray, shift: np.ndarray
    ) -> np.ndarray | None:
        design, d, (n,) = self.design, self.n_columns, self.design.shape
        order = np.arange(0, n, min(_SAMPLE_STEP, n // (_ROWS_PER_COLUMN * d)), dtype=np.intp)
        groups = (np.array([0, len(order)], np.intp), order)
        rows = DenseRows(design.X, n, design.y, design.weights, groups)
        sample = GramProblem.of_rows(rows, self.fit_intercept)
        if not sample.is_finite:
            return None
        rough = settings._replace(tol=1e-4, max_iter=20)
        (coefs,), reports, *_ = solve_paths(sample, rough, alphas)
        if np.count_nonzero(coefs) > 0.7 * d:
            return None
        # With the slope of all rows and the curvature of the sample, little noise is left.
        slope = self._correlations(coefs[0], reports[0, 0, INTERCEPT], shift)
        sample.xty[:] += slope - sample.correlations(coefs)
        coefs = solve_paths(sample, rough, alphas, coefs).coefs[0]
        return _proposed(settings.pulls(sample.correlations(coefs)[0]) / l1, coefs[0], d)

    def _solve_on(
        self,
        rows: Rows,
        kept: np.ndarray,
        settings: Settings,
        alphas: np.ndarray,
        start: np.ndarray | None,
    ) -> Paths | None:
        problem = GramProblem.of_rows(rows, self.fit_intercept)
        if not problem.is_finite:
            return None
        if settings.factors is not None:
            settings = settings._replace(factors=settings.factors[kept])
        paths = solve_paths(
            problem, settings, alphas, None if start is None else start.take(kept, 1)
        )
        if paths.pending[0].is_undecided:
            return None
        coefs = np.zeros((1, 1, self.n_columns))
        coefs[..., kept] = paths.coefs
        return Paths(coefs, paths.reports)


def _proposed(ratios: np.ndarray, coef: np.ndarray, most_new: int) -> np.ndarray:
    """The non-zero columns, and those whose correlations are largest beside their L1 weights."""
    new = np.flatnonzero((ratios >= _MARGIN) & (coef == 0))
    if len(new) > most_new:
        new = new[np.argpartition(-ratios[new], most_new)[:most_new]]
    return np.union1d(np.flatnonzero(coef), new)
