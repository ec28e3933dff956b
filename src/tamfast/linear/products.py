"""The two halves of a solve, for a program that keeps its own normal equations."""

from typing import Any

import numpy as np

from ..data import passes
from ..data.arrays import as_numbers
from ..solvers.least_squares.products import ROUNDING, solve_normal_equations
from ..solvers.penalty import pack_penalty
from ..solvers.sums import TOO_LARGE
from .solve import open_problem


def cross_products(X: Any, y: Any, sample_weight: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """X'WX and X'Wy, not centred, in one threaded pass with no copy of X.

    The arguments are as in `tf.solve`, and a three-dimensional X gives a stack of each. Unlike
    `tf.gram`, this never reads the rows again to keep the digits of an ill-conditioned design.

    Examples
    --------
    >>> import tamfast as tf
    >>> tf.cross_products([[1], [2]], [3, 4])
    (array([[5.]]), array([11.]))
    """
    design = open_problem(X, y, sample_weight)
    rows, d = design.rows, design.rows.n_columns
    crosses, counts = passes.cross_products(rows, np.zeros((rows.n_problems, rows.width)))
    if not (np.isfinite(crosses.diagonal(axis1=1, axis2=2)).all() and counts.any()):
        design.check_values()
        raise ValueError(TOO_LARGE)
    crosses = crosses if design.n_stacked else crosses[0]
    xty = crosses[..., :d, d] if design.single_target else crosses[..., :d, d:-1]
    return crosses[..., :d, :d].copy(), xty.copy()


def solve_products(
    xtx: Any, xty: Any, penalty: Any = 0.0, *, total_weight: float = 1.0
) -> np.ndarray:
    """The coefficients that solve ``(xtx + total_weight * P) coef = xty``, for one problem or many.

    This is for a program that sums its own normal equations. With no rows to refine against, the
    answer has the digits that the products kept. A system that is singular to 1e-13 of its
    diagonal gives the solution of least norm. Time is O(d^3) for each problem, in threads.

    Parameters
    ----------
    xtx : array (..., d, d)
        X'WX. An intercept is a column of X like any other.
    xty : array (..., d) or (..., d, k)
    penalty
        P, as in `tf.solve`.
    total_weight : float
        The n that multiplies P.

    Returns
    -------
    array (..., d) or (..., k, d)

    Examples
    --------
    >>> import tamfast as tf
    >>> tf.solve_products([[2, 0], [0, 4]], [6, 10], penalty=1.0).round(6)
    array([2., 2.])
    """
    xtx, xty = as_numbers(xtx, "xtx"), as_numbers(xty, "xty")
    if xtx.ndim < 2 or xtx.shape[-1] != xtx.shape[-2] or xtx.size == 0:
        raise ValueError(f"xtx must be a square matrix or a stack of them, not {xtx.shape}")
    *batch, d = xtx.shape[:-1]
    if xtx.shape[:-1] not in (xty.shape, xty.shape[:-1]) or xty.size == 0:
        raise ValueError(
            f"xty has the shape {xty.shape}; it must be {xtx.shape[:-1]}, or that and an axis of "
            "targets"
        )
    if not 0 < total_weight < np.inf:
        raise ValueError(f"total_weight must be positive and finite, not {total_weight}")
    for name, values in (("xtx", xtx), ("xty", xty)):
        if not np.isfinite(values).all():
            raise ValueError(f"{name} must be finite, but it holds NaN or infinity")
    stack = xtx.reshape(-1, d, d).astype(float, copy=False)
    sizes = np.sqrt(np.abs(stack.diagonal(axis1=1, axis2=2)))
    if (np.abs(stack - stack.swapaxes(1, 2)) > ROUNDING * sizes[:, None] * sizes[..., None]).any():
        raise ValueError("xtx must be symmetric, but it differs from its transpose")
    packed = pack_penalty(penalty, d, len(stack))
    coef = solve_normal_equations(stack, xty.reshape(len(stack), d, -1), packed, total_weight)
    return coef.reshape(*batch, *xty.shape[len(batch) + 1 :], d)
