"""One Lasso fit of an X that stays in the cache: plain sweeps first, which need no Gram.

They often finish in less time than a choice of columns takes. If not, they leave a good start.
"""

from collections.abc import Callable

import numpy as np

from ..._kernels.lasso import ColumnDescent
from ...data import passes
from ...data.design import Design
from ...data.threads import single_threaded_blas
from .problem import Paths, Problem, Settings
from .sweeps import ResidualSolver

# With fewer columns a Gram is quicker. With more values, or more columns for each row, a choice of
# columns is (benchmark topic `sweep`).
_LEAST_COLUMNS, _MOST_VALUES, _WIDEST = 200, 600_000, 3
# A start with more non-zero coefficients than this for each row is worse than none.
_CROWDED = 0.7


def is_worth_sweeping(design: Design) -> bool:
    rows, n_rows = design.rows, design.shape[0]
    return (
        _LEAST_COLUMNS < rows.n_columns <= min(_MOST_VALUES / n_rows, _WIDEST * n_rows)
        and rows.n_targets == 1
        and not design.is_sparse
    )


class SweptProblem:
    """For one target and one alpha. ``open_other()`` gives the problem that can always answer."""

    def __init__(
        self, design: Design, fit_intercept: bool, open_other: Callable[[], Problem]
    ) -> None:
        self.design, self.fit_intercept, self._open_other = design, fit_intercept, open_other
        self.n_columns, self.n_targets = design.rows.n_columns, 1

    def null_correlations(self, settings: Settings) -> np.ndarray:
        return self._open_other().null_correlations(settings)

    def begin(self, settings: Settings, alphas: np.ndarray, start: np.ndarray | None) -> Paths:
        coefs = np.zeros((1, self.n_columns)) if start is None else start.copy()
        if alphas[0] * settings.l1_ratio and not settings.has_unpenalized:
            report = self._sweep(settings, alphas[0], coefs[0])
            if report is not None:
                return Paths(coefs[None], report[None, None])
            if (
                np.count_nonzero(coefs) < _CROWDED * self.design.shape[0]
                and np.isfinite(coefs).all()
            ):
                start = coefs
        return self._open_other().begin(settings, alphas, start)

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def _sweep(self, settings: Settings, alpha: float, coef: np.ndarray) -> np.ndarray | None:
        """Improves `coef` in place. Returns its report if it is then within `tol`."""
        rows, d = self.design.rows, self.n_columns
        shift = passes.estimate_shifts(rows, self.fit_intercept)[0]
        columns = passes.dense_block(rows, 0, rows.n_positions, shift, weighted=True).T
        raw = np.einsum("ij,ij->i", columns, columns)
        if not (raw.max() < 1e200 and raw[-2:].min() > 1e-200):
            return None
        roots = columns[-1] / np.sqrt(raw[-1])
        offsets = columns @ roots * self.fit_intercept
        squares = raw[:d] - offsets[:d] ** 2
        squares[squares <= 1e-14 * raw[:d]] = 0
        factors = np.ones(d) if settings.factors is None else settings.factors
        kernel = ColumnDescent(
            columns, None, None, offsets, squares, roots, factors, settings.positive
        )
        solver = ResidualSolver(kernel, columns[d] - offsets[d] * roots, squares, factors, settings)
        gap, n_iter = solver.solve(alpha * raw[-1], coef, settings.max_iter, gives_up=True)
        mean = shift + offsets / np.sqrt(raw[-1])
        return np.array([mean[d] - coef @ mean[:d], gap, n_iter]) if gap <= settings.tol else None
