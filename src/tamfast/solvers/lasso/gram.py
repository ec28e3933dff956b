"""The Lasso on the Gram of all columns."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._kernels.lasso import GramPath, sum_rows, to_moments
from ..._kernels.source import Rows
from ...data import passes
from ...data.design import Design
from ...data.threads import WORTH_A_THREAD
from ..least_squares.lasting import lasting_sums
from ..sums import TOO_LARGE, Sums
from .factor import Factor
from .problem import HUGE_ALPHA, Paths, Settings, solve_paths


class GramProblem:
    """The means and mean centred products of [X, y]. It takes over `shift` and `cross`.

    Without a `factor`, an undecided fit keeps its infinite gap.
    """

    factor: Factor | None = None

    def __init__(
        self, shift: np.ndarray, cross: np.ndarray, n_columns: int, fit_intercept: bool
    ) -> None:
        self.is_finite = to_moments(shift, cross, fit_intercept)
        self.mean, self.moments = shift, cross
        self.n_columns, self.n_targets = n_columns, len(shift) - n_columns - 1

    @classmethod
    def of_sums(
        cls, sums: Sums, fit_intercept: bool, read_rows: Callable[[], Design] | None = None
    ) -> "GramProblem":
        """The sums must be lasting, unless their rows can be read again."""
        factor = Factor(lambda: lasting_sums(read_rows()) if read_rows else sums, fit_intercept)
        own = sums.about(fit_intercept)
        problem = cls(own.shift.copy(), own.cross.copy(), own.n_columns, fit_intercept)
        problem.factor = factor
        if not problem.is_finite:
            raise ValueError(TOO_LARGE)
        return problem

    @classmethod
    def of_rows(cls, rows: Rows, fit_intercept: bool) -> "GramProblem":
        """The caller checks `is_finite`."""
        width = rows.width
        shift = np.zeros(width)
        if rows.n_positions * rows.gram_cost < WORTH_A_THREAD:
            cross = np.zeros((width, width))
            sum_rows(rows, fit_intercept, shift, cross)
        else:
            shift = passes.estimate_shifts(rows, fit_intercept)[0]
            cross = passes.cross_products(rows, shift[None])[0][0]
        return cls(shift, cross, rows.n_columns, fit_intercept)

    @classmethod
    def of_design(cls, design: Design, fit_intercept: bool) -> "GramProblem":
        problem = cls.of_rows(design.rows, fit_intercept)
        problem.factor = Factor(partial(lasting_sums, design), fit_intercept)
        if not problem.is_finite:
            design.check_values()
            raise ValueError(TOO_LARGE)
        return problem

    @property
    def xty(self) -> np.ndarray:
        """A view, (targets, d)."""
        return self.moments[self.n_columns : -1, : self.n_columns]

    def correlations(self, coefs: np.ndarray) -> np.ndarray:
        return self.xty - coefs @ self.moments[: self.n_columns, : self.n_columns]

    def has_large_means(self) -> bool:
        """Whether centring costs digits if, as sparse ones are, the columns were not shifted."""
        d = self.n_columns
        return bool((np.abs(self.mean[:d]) > 1e3 * np.sqrt(self.moments.diagonal()[:d])).any())

    def null_correlations(self, settings: Settings) -> np.ndarray:
        if not settings.has_unpenalized:
            return self.xty
        paths = solve_paths(self, settings._replace(l1_ratio=1), HUGE_ALPHA)
        return self.correlations(paths.coefs[:, 0])

    def begin(self, settings: Settings, alphas: np.ndarray, start: np.ndarray | None) -> Paths:
        d, moments, mean, factor = self.n_columns, self.moments, self.mean, self.factor
        coefs = np.empty((self.n_targets, len(alphas), d))
        reports = np.empty((self.n_targets, len(alphas), 3))
        pending = []
        for t in range(self.n_targets):
            path = GramPath()
            path.open(
                settings, settings.factors, moments, moments[d + t], moments[d + t, d + t],
                mean, mean[d + t], None if start is None else start[t],
                alphas, coefs[t], reports[t],
            )  # fmt: skip
            pending.append(path)
        decide = partial(factor.decide, settings, alphas, coefs, reports) if factor else None
        return Paths(coefs, reports, tuple(pending), decide)
