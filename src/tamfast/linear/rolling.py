"""Least squares on rolling and expanding windows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.arguments import require_count
from ..solvers.penalty import pack_penalty
from ..solvers.rolling.windows import solve_windows
from .solve import open_problem


@dataclass(frozen=True)
class RollingSolution:
    """One fit for each row, NaN where the window had too few rows.

    Attributes
    ----------
    coef : array (n, d), or (n, k, d) for k targets
    intercept : array (n,) or (n, k)
    degenerate : array (n,) of bool
        Whether the window's system is singular, so that `coef` is the solution of least norm.
    feature_names : list or None
    """

    coef: np.ndarray
    intercept: np.ndarray
    degenerate: np.ndarray
    feature_names: list[Any] | None


def rolling(
    X: Any,
    y: Any,
    window: int | None,
    min_rows: int | None = None,
    *,
    penalty: Any = 0.0,
    sample_weight: Any = None,
    fit_intercept: bool = True,
) -> RollingSolution:
    """For each row i, `tf.solve` on the `window` rows that end with row i, that row included.

    Sums are only ever added, so an outlier affects no window that it has left. Ill-conditioned
    windows are summed and solved in double-double. Time is O(n d^3) whatever the window, and
    working memory is O(sqrt(window) d^2) for each thread.

    Parameters
    ----------
    X : array (n, d), numeric frame or SciPy sparse matrix
    y : array (n,) or (n, k)
    window : int or None
        None expands: each fit takes all the rows so far.
    min_rows : int, optional
        The fewest rows of positive weight to fit. By default a rolling fit starts with its first
        full window, and an expanding one when it has a row for each coefficient.
    penalty, sample_weight, fit_intercept
        As in `tf.solve`; the penalty is multiplied by each window's own sum of weights.

    Examples
    --------
    >>> import tamfast as tf
    >>> tf.rolling([0, 1, 2, 3], [0, 1, 3, 6], window=2).coef.ravel().round(6)
    array([nan,  1.,  2.,  3.])
    """
    design = open_problem(X, y, sample_weight)
    design.require_one_problem("rolling")
    rows, fit_intercept = design.rows, bool(fit_intercept)
    n_rows, first = rows.n_positions, 0
    if window is not None:
        window = require_count("window", window)
    if min_rows is not None:
        min_rows = require_count("min_rows", min_rows)
        if window is not None and min_rows > window:
            raise ValueError(f"min_rows is {min_rows}, which a window of {window} cannot reach")
    elif window is None:
        min_rows = max(rows.n_columns + fit_intercept, 1)
    else:
        min_rows, first = 1, min(window - 1, n_rows)
    packed = pack_penalty(penalty, rows.n_columns, 1)
    design.check_values()
    window = min(window or n_rows, n_rows)
    thetas, singular = solve_windows(design, window, first, min_rows, packed, fit_intercept)
    thetas = thetas[:, 0] if design.single_target else thetas
    return RollingSolution(thetas[..., :-1], thetas[..., -1], singular, design.names)
