"""The Lasso where X has too many columns for a Gram.

A batch of alphas is solved on a working set. One pass over X then checks every other column against
all of those solutions, and forecasts which columns the next batch needs. A solution stands when no
column outside the set would enter, for then its gap on the set is its gap on all of X.
"""

import copy
from typing import Any

import numpy as np

from ..._kernels.lasso import BATCH_SIZE, screen
from ...data.arrays import check_weights, is_sparse
from ...data.design import Design
from ...data.threads import single_threaded_blas
from ..sums import TOO_LARGE
from .columns import Columns, DenseColumns, SparseColumns
from .problem import HUGE_ALPHA, INTERCEPT, Paths, Settings, largest_alpha
from .working_set import WorkingSet, centre

# A column joins the set when its forecast correlation is this share of its L1 weight. A member
# costs more where it has a row of the Gram.
_MARGIN_WITH_GRAM, _MARGIN = 0.9, 0.8
# The set grows by at most so many times its size at once, if sparse and if dense.
_GROWTH, _LEAST_SIZE = (8, 1), 100
# A first alpha far below the largest is approached in steps of this ratio, at most so many.
_APPROACH, _MOST_APPROACHES = 0.8, 4 * BATCH_SIZE - 1


class WideProblem:
    """`design` holds y and the weights; a sparse `X` is read from the user's own matrix."""

    @np.errstate(all="ignore")
    def __init__(self, X: Any, design: Design, fit_intercept: bool) -> None:
        assert design.y is not None
        self.fit_intercept = fit_intercept
        self.weights = np.ones(design.shape)
        if design.weights is not None:
            check_weights(design.weights)
            self.weights = design.weights.astype(float) / float(design.weights.max())
        self.columns: Columns
        if is_sparse(X):
            self.columns = SparseColumns(X, int(self.weights.argmax()) if fit_intercept else None)
        else:
            is_frame = isinstance(design.X, list)
            self.columns = DenseColumns(np.array(design.X).T if is_frame else design.X)
        self.y = np.where(self.weights > 0, design.y.reshape(len(design.y), -1).T, 0).astype(float)
        self.n_columns, self.n_targets = len(self.columns.origin), len(self.y)
        self._corrs = np.empty((self.n_columns, BATCH_SIZE))
        # A bad value in any row shows in the first pass.
        if not self._weigh(self.weights):
            Design(X, design.y, design.weights).check_values()
            self.columns.clear_rows(self.weights == 0)
            if not self._weigh(self.weights):
                raise ValueError(TOO_LARGE)

    @single_threaded_blas()
    def _weigh(self, weights: np.ndarray) -> bool:
        """Sets all that depends on the weights, and returns whether it is finite."""
        self.shares = weights / weights.sum(dtype=float)
        self.targets = np.array(self.y, order="C")
        self.y_mean = centre(self.targets, self.shares, self.fit_intercept)
        self._xty = self._correlations(self.targets * np.sqrt(self.shares))
        return bool(np.isfinite(self._xty).all() and np.isfinite(np.sum(self.targets**2)))

    def with_rows(self, uses: np.ndarray) -> "WideProblem":
        """The problem with each row taken so many times. X is shared."""
        problem = copy.copy(self)
        problem._weigh(self.weights * uses)
        return problem

    @single_threaded_blas()
    def test_mse(self, uses: np.ndarray, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """As `Fold.test_mse`, on each row taken so many times."""
        rows, used = np.flatnonzero(uses), np.flatnonzero(coef.any(axis=(0, 1)))
        flat = coef[..., used].reshape(intercept.size, len(used))
        fitted = flat @ self.columns.take(used)[:, rows]
        fitted += (intercept.ravel() + flat @ self.columns.origin[used])[:, None]
        errors = fitted.reshape(*intercept.shape, len(rows)) - self.y[:, rows]
        return np.average(errors**2, axis=-1, weights=(self.weights * uses)[rows])

    def _pass(self, residuals: Any) -> np.ndarray:
        """Fills the first columns of a reused (d, BATCH_SIZE) array with X' times each residual."""
        batch = np.zeros((len(self.shares), BATCH_SIZE))
        batch.T[: len(residuals)] = residuals
        self.columns.correlate(batch, self._corrs)
        return self._corrs

    def _correlations(self, residuals: Any) -> np.ndarray:
        out = np.empty((len(residuals), self.n_columns))
        for first in range(0, len(out), BATCH_SIZE):
            part = residuals[first : first + BATCH_SIZE]
            out[first : first + BATCH_SIZE] = self._pass(part).T[: len(part)]
        return out

    def _working_set(self, target: int, settings: Settings, first: np.ndarray) -> WorkingSet:
        working = WorkingSet(
            self.columns, self.shares, self.targets[target], self.fit_intercept, settings
        )
        working.add(np.flatnonzero(first))
        return working

    @single_threaded_blas()
    def null_correlations(self, settings: Settings) -> np.ndarray:
        if not settings.has_unpenalized:
            return self._xty
        residuals, is_free = [], np.asarray(settings.factors) == 0
        for t in range(self.n_targets):
            working = self._working_set(t, settings._replace(l1_ratio=1), is_free)
            coefs, _ = working.solve(HUGE_ALPHA, np.zeros(len(working.index)))
            residuals.append(working.weighted_residual(coefs[0]))
        return self._correlations(residuals)

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def begin(self, settings: Settings, alphas: np.ndarray, start: np.ndarray | None) -> Paths:
        shape = (self.n_targets, len(alphas))
        paths = Paths(np.zeros((*shape, self.n_columns)), np.empty((*shape, 3)))
        for t in range(self.n_targets):
            own = np.zeros(self.n_columns) if start is None else start[t]
            self._follow(t, settings, alphas, own, paths.coefs[t], paths.reports[t])
            paths.reports[t, :, INTERCEPT] += self.y_mean[t]
        return paths

    def _follow(
        self,
        target: int,
        settings: Settings,
        alphas: np.ndarray,
        start: np.ndarray,
        coefs: np.ndarray,
        reports: np.ndarray,
    ) -> None:
        """Fills one target's `coefs` and `reports`."""
        xty, n_asked = self._xty[target], len(alphas)
        if not start.any() and settings.l1_ratio * alphas[0] > 0:
            approach = largest_alpha(xty, settings) * _APPROACH ** np.arange(
                1, _MOST_APPROACHES + 1
            )
            alphas = np.append(approach[approach * _APPROACH > alphas[0]], alphas)
        n_extra = len(alphas) - n_asked
        factors = np.ones(self.n_columns) if settings.factors is None else settings.factors
        is_free = alphas[0] * settings.l1_ratio * factors == 0
        working = self._working_set(target, settings, is_free | (start != 0))
        coef = start[working.index]
        reciprocals = 1 / np.where(factors > 0, factors, np.inf)
        # Without an L1 term any correlation at all is too much.
        largest = max(np.abs(xty).max(), np.abs(self.targets[target]).max())
        levels = np.maximum(alphas * settings.l1_ratio, 1e-280 * largest + 1e-300)
        excess, position = np.zeros(self.n_columns), 0
        forecast = np.abs(xty) * reciprocals / levels[:BATCH_SIZE][-1] * (not start.any())
        while position < len(alphas):
            new = _entrants(working, excess, forecast)
            if len(new):
                working.add(new)
            reciprocals[working.index] = 0
            span = slice(position, position + BATCH_SIZE)
            found, found_reports = working.solve(alphas[span], np.pad(coef, (0, len(new))))
            residuals = np.array([working.weighted_residual(row) for row in found])
            corrs = self._pass(residuals / levels[span, None])
            ahead = min(BATCH_SIZE, len(alphas) - position - len(found))
            n_optimal = screen(
                corrs, reciprocals, settings.positive, len(found), ahead, excess, forecast
            )
            # An alpha that is only a step towards the first need not be solved exactly.
            n_optimal = max(n_optimal, min(n_extra - position, len(found)))
            for i in range(max(n_extra - position, 0), n_optimal):
                nonzero = np.flatnonzero(found[i])
                coefs[position + i - n_extra, working.index[nonzero]] = found[i, nonzero]
                reports[position + i - n_extra] = found_reports[i]
            coef = found[min(n_optimal, len(found) - 1)]
            position += n_optimal


def _entrants(working: WorkingSet, excess: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """The columns to add: first those that should have been in, then those that may soon be."""
    forecast[working.index] = 0
    new = np.flatnonzero(forecast > (_MARGIN_WITH_GRAM if working.has_gram else _MARGIN))
    most = _GROWTH[working.is_dense] * max(len(working.index), _LEAST_SIZE)
    if len(new) > most:
        is_late = excess[new] > 1
        urgency = np.where(is_late, excess[new], -1 / forecast[new])
        new = np.sort(new[np.argpartition(-urgency, most)[:most]])
    return new
