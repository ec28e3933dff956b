"""Least squares by full-batch gradient descent."""

import warnings
from dataclasses import dataclass
from typing import Any

from ..data.arguments import require_count, require_number
from ..solvers.convergence import ConvergenceWarning
from ..solvers.descent.full_batch import descend
from .descent import DescentFit, open_single_target


@dataclass(frozen=True, eq=False)
class GradientDescentFit(DescentFit):
    """A `DescentFit` with its `step`. `history` is the loss at the start and after each step."""

    step: float


def gradient_descent(
    X: Any,
    y: Any,
    *,
    step: float | None = None,
    max_iter: int = 10_000,
    tol: float | None = 1e-8,
    sample_weight: Any = None,
    fit_intercept: bool = True,
) -> GradientDescentFit:
    """Minimise ``RSS / (2n)`` by steps of one size from zero; n is the sum of the weights.

    The intercept is at its best value throughout. Tall data is read once, and a step then costs
    O(d^2); on wide or very sparse data each step is a pass over X. The number of steps grows with
    the ratio of the largest to the smallest eigenvalue, so columns should be on similar scales.

    Parameters
    ----------
    X : array (n, d), numeric frame or SciPy sparse matrix
    y : array (n,)
    step : float, optional
        By default 1 / L, where L is the largest eigenvalue of the centred ``X'WX / n`` (uncentred
        without an intercept). A step of 2 / L or more is refused.
    max_iter : int
        Reaching it before `tol` gives a `ConvergenceWarning`.
    tol : float or None
        Stop when every entry of the gradient is at most this, in units of its column's standard
        deviation times y's. With None, take `max_iter` steps unless the gradient is zero.
    sample_weight : array (n,), optional
    fit_intercept : bool

    Examples
    --------
    >>> import tamfast as tf
    >>> fit = tf.gradient_descent([[1], [2], [3]], [2, 3, 5])
    >>> fit.coef.round(6), fit.history.round(4)
    (array([1.5]), array([0.7778, 0.0278]))
    """
    require_number("step", step, positive=True)
    require_number("tol", tol)
    require_count("max_iter", max_iter)
    design = open_single_target("gradient_descent", X, y, sample_weight)
    path = descend(design, bool(fit_intercept), step, max_iter, tol or 0.0)
    converged = path.correlation <= (tol or 0.0)
    if tol is not None and not converged:
        warnings.warn(
            f"the gradient is {path.correlation:.1e} > tol after {max_iter} steps; "
            "raise max_iter, put the columns on one scale, or use solve",
            ConvergenceWarning,
            stacklevel=2,
        )
    n_iter = len(path.history) - 1
    return GradientDescentFit(
        path.coef, path.intercept, path.history, n_iter, converged, design.names, path.step
    )
