"""Penalized least squares from rows."""

from typing import Any

from ..data.design import Design
from ..solvers.least_squares.fits import fit_design
from .solution import Solution


def solve(
    X: Any,
    y: Any,
    penalty: Any = 0.0,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    group: Any = None,
) -> Solution:
    """Solve ``(X'WX + nP) coef = X'Wy``, where n is the sum of the weights.

    This minimises ``RSS / n + coef' P coef``. The rows are read once, in place, unless their
    conditioning asks for refinement or a QR. A singular system gives the solution of least norm.
    Time is O(n d^2) and extra memory O(d^2), with n and d swapped if there are more columns.

    Parameters
    ----------
    X : array (n, d), numeric frame, SciPy sparse matrix, or array (g, n, d) of g problems
    y : array (n,) or (n, k); (g, n) or (g, n, k) for g problems
    penalty : number, array (d,) or array (d, d)
        P as a multiple of the identity, a diagonal, or a symmetric positive semi-definite matrix.
        For one per problem, (g, 1, 1) or (g, d, d). scikit-learn's ``alpha`` is ``n * penalty``.
    sample_weight : array (n,), optional
        Not negative. A row of zero weight is ignored, whatever it holds.
    fit_intercept : bool
        Whether to fit an intercept, which is never penalized.
    group : array (n,) of labels, or a frame of several such columns, optional
        Fit the rows of each label as a problem of its own.

    Examples
    --------
    >>> import tamfast as tf
    >>> fit = tf.solve([[1], [2], [3]], [2, 3, 5])
    >>> fit.coef.round(6), round(fit.intercept, 6)
    (array([1.5]), 0.333333)
    """
    design = open_problem(X, y, sample_weight, group)
    fits = fit_design(design, penalty, bool(fit_intercept))
    return Solution(fits, design.single_target, design.names, design.levels, design.n_stacked > 0)


def open_problem(
    X: Any, y: Any, sample_weight: Any = None, group: Any = None, names: list[Any] | None = None
) -> Design:
    """A design that must have targets."""
    if y is None:
        raise ValueError("y is None; pass the values to fit")
    return Design(X, y, sample_weight, group, names=names)
