"""Full-batch gradient descent on RSS / (2n), with the intercept profiled out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh

from ...data import passes
from ...data.design import Design
from ...data.threads import single_threaded_blas
from ..sums import Sums
from .moments import column_moments, refuse_underflow

# A Gram is used unless it costs more than this many passes, or would be slower to multiply by.
_PASSES_WORTH_A_GRAM = 100
# Up to this order the largest eigenvalue comes from LAPACK, above it from Lanczos.
_SMALL_ORDER = 200


class Path(NamedTuple):
    coef: np.ndarray
    intercept: float
    step: float
    history: np.ndarray
    correlation: float  # The largest between a column and the residuals, on y's scale.


class _Covariance:
    """Of [X, y], about zero without an intercept: a small matrix, or a pass for each product."""

    def __init__(self, design: Design, fit_intercept: bool) -> None:
        self._rows = rows = design.rows
        self.matrix = None
        if (
            rows.width**2 <= max(rows.n_positions * rows.n_nonzero, _SMALL_ORDER**2)
            and rows.gram_cost <= _PASSES_WORTH_A_GRAM * rows.read_cost
        ):
            sums = Sums.of_rows(rows)
            if sums.total_weight > 0 and np.isfinite(sums.matrix).all():
                self.matrix = sums.centred(fit_intercept) / sums.total_weight
                self.mean, self.diagonal = sums.mean * fit_intercept, self.matrix.diagonal()
                refuse_underflow(sums.mean, self.diagonal)
                return
        moments = column_moments(design)
        self.mean, self._weight = moments.mean * fit_intercept, moments.weight
        self.diagonal = moments.variance + (moments.mean - self.mean) ** 2
        self._shift = np.append(self.mean, 0)
        self._shift[: -rows.n_dense] = 0

    def times(self, vector: np.ndarray) -> np.ndarray:
        if self.matrix is not None:
            return self.matrix @ vector
        offset = self.mean - self._shift[:-1]
        whole = np.append(vector, -offset @ vector)
        product = passes.product(self._rows, whole[None], self._shift)[0][0]
        return (product[:-1] - offset * product[-1]) / self._weight

    def largest_eigenvalue(self) -> float:
        """Of X's part."""
        order = len(self.mean) - 1
        if order == 1 or not self.diagonal[:-1].any():
            return float(self.diagonal[:-1].sum())
        if self.matrix is not None and order <= _SMALL_ORDER:
            return float(eigvalsh(self.matrix[:-1, :-1], subset_by_index=[order - 1] * 2)[0])
        return _lanczos(lambda vector: self.times(np.append(vector, 0))[:-1], order)


def _lanczos(multiply: Callable[[np.ndarray], np.ndarray], order: int) -> float:
    from scipy.sparse.linalg import LinearOperator, eigsh

    operator = LinearOperator((order, order), multiply, dtype=float)
    start = np.random.default_rng(0).standard_normal(order)
    return float(eigsh(operator, 1, which="LA", v0=start, tol=1e-10)[0][0])


@single_threaded_blas()
def descend(
    design: Design, fit_intercept: bool, step: float | None, max_iter: int, tol: float
) -> Path:
    """From zero, until no column's correlation with the residuals exceeds `tol`."""
    covariance = _Covariance(design, fit_intercept)
    largest = covariance.largest_eigenvalue()
    if step is None:
        step = 1 / (largest or 1.0)
    elif step * largest >= 2 * (1 - 1e-12):  # The eigenvalue has its own rounding.
        raise ValueError(
            f"step={step} does not converge: it must be below {2 / largest:.6g}, which is 2 over "
            "the largest eigenvalue of X's covariance"
        )
    spreads = np.sqrt(covariance.diagonal.clip(0))
    units = spreads[:-1] * spreads[-1]
    units[units == 0] = np.inf
    vector = np.append(np.zeros(len(units)), -1.0)  # The errors are [X, y] times this.
    history = []
    for n_steps in range(max_iter + 1):
        gradient = covariance.times(vector)
        history.append(max(vector @ gradient / 2, 0))
        correlation = np.abs(gradient[:-1] / units).max(initial=0)
        if correlation <= tol or n_steps == max_iter:
            break
        vector[:-1] -= step * gradient[:-1]
    intercept = 0.0 - float(covariance.mean @ vector)
    return Path(vector[:-1], intercept, step, np.array(history), float(correlation))
