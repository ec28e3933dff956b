"""The Lasso and the elastic net, at one alpha or along a path."""

import numbers
import warnings
from functools import partial
from typing import Any

import numpy as np

from ..data.arrays import as_numbers, is_sparse
from ..data.design import Design
from ..data.memory import require_memory
from ..solvers.convergence import ConvergenceWarning
from ..solvers.lasso.gram import GramProblem
from ..solvers.lasso.problem import (
    GAP,
    INTERCEPT,
    N_ITER,
    Problem,
    Settings,
    largest_alpha,
    read_settings,
    solve_paths,
)
from ..solvers.lasso.swept import SweptProblem, is_worth_sweeping
from ..solvers.lasso.tall import ScreenedProblem, is_worth_screening
from ..solvers.lasso.wide import WideProblem
from .gram import Gram
from .predict import predict_linear
from .solve import open_problem


class LassoFit:
    """A fitted Lasso or elastic net. With a two-dimensional y, each result has an axis of targets.

    Attributes
    ----------
    coef : array (d,) or (k, d)
    intercept : float or array (k,)
    gap : float or array (k,)
        The duality gap over the objective with no coefficients. It bounds the objective's excess.
    n_iter : int or array (k,)
        Sweeps over the coefficients, or steps of the active-set method.
    converged : bool or array (k,)
        Whether `gap` is within `tol`.
    feature_names : list or None
        X's column names, if it was a frame. A frame given to `predict` is read by these names.
    """

    def __init__(
        self, coef: np.ndarray, reports: np.ndarray, tol: float, feature_names: list[Any] | None
    ) -> None:
        self.coef, self.feature_names = coef, feature_names
        self.intercept: Any
        self.gap: Any
        self.n_iter: Any
        if reports.ndim == 1:
            self.intercept, self.gap, n_iter = reports.tolist()
            self.n_iter = int(n_iter)
        else:
            self.intercept, self.gap = reports[..., INTERCEPT].copy(), reports[..., GAP].copy()
            self.n_iter = reports[..., N_ITER].astype(int)
        self.converged = self.gap <= tol

    def predict(self, X: Any) -> np.ndarray:
        """``X @ coef + intercept``, with the shape ``(rows, *intercept.shape)``."""
        return predict_linear(X, self.coef, self.intercept, self.feature_names)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: coef {self.coef.shape}, "
            f"{np.count_nonzero(self.coef):,} not zero, gap {np.max(self.gap):.1e}>"
        )


class LassoPath(LassoFit):
    """As `LassoFit`, where every result has a first axis that follows `alphas`."""

    alphas: np.ndarray


def open_design(X: Any, y: Any, sample_weight: Any) -> Design:
    if type(X) is not np.ndarray and is_sparse(X) and X.ndim == 2 and not _is_narrow(*X.shape):
        # It will be read by column, so only y and the weights are opened here.
        return open_problem(np.empty((X.shape[0], 0)), y, sample_weight)
    design = open_problem(X, y, sample_weight)
    design.require_one_problem("the Lasso")
    return design


def _is_narrow(n_rows: int, n_columns: int) -> bool:
    return n_columns <= 200 or n_columns <= min(n_rows, 1000)


def suits_gram(X: Any, design: Design) -> bool:
    """For the result of `open_design`, which has no columns if X is wide and sparse."""
    n, d = design.shape[0], design.rows.n_columns
    return (_is_narrow(n, d) or n >= 10 * d) if d else not is_sparse(X)


def choose_problem(X: Any, design: Design, fit_intercept: bool, is_one_alpha: bool) -> Problem:
    open_other = partial(_choose_unswept, X, design, fit_intercept, is_one_alpha)
    if is_one_alpha and is_worth_sweeping(design):
        return SweptProblem(design, fit_intercept, open_other)
    return open_other()


def _choose_unswept(X: Any, design: Design, fit_intercept: bool, is_one_alpha: bool) -> Problem:
    if suits_gram(X, design):
        if is_one_alpha and is_worth_screening(design):
            return ScreenedProblem(design, fit_intercept)
        problem = GramProblem.of_design(design, fit_intercept)
        if not (design.is_sparse and problem.has_large_means()):
            return problem
    return WideProblem(X, design, fit_intercept)


def _open_lasso(
    X: Any, y: Any, sample_weight: Any, fit_intercept: bool, is_one_alpha: bool = False
) -> tuple[Problem, bool, list[Any] | None]:
    """The problem, whether it has a single target, and its columns' names."""
    if isinstance(X, Gram):
        if y is not None or sample_weight is not None:
            raise ValueError("a Gram already holds y and the weights, so pass None for both")
        problem = GramProblem.of_sums(X._sums_to_fit(), fit_intercept)
        return problem, X._single_target, X.feature_names
    design = open_design(X, y, sample_weight)
    return (
        choose_problem(X, design, fit_intercept, is_one_alpha),
        design.single_target,
        design.names,
    )


def read_start(coef_init: Any, problem: Problem, settings: Settings) -> np.ndarray | None:
    if coef_init is None:
        return None
    start = as_numbers(coef_init, "coef_init")
    shape = (problem.n_targets, problem.n_columns)
    if start.shape not in (shape, shape[1:]):
        raise ValueError(f"coef_init has the shape {start.shape}, not {shape[1:]} or {shape}")
    if not np.isfinite(start).all():
        raise ValueError("coef_init must be finite")
    start = np.array(np.broadcast_to(start, shape), float, order="C")
    return start.clip(0) if settings.positive else start


def read_alphas(alphas: Any, eps: float, problem: Problem, settings: Settings) -> np.ndarray:
    """The user's own alphas, or so many from the largest down to `eps` times that."""
    if isinstance(alphas, numbers.Integral) and int(alphas) >= 1:
        if not 0 < eps <= 1:
            raise ValueError(f"eps must be above 0 and at most 1, not {eps}")
        # Where nothing correlates with y, every alpha gives the same fit.
        largest = largest_alpha(problem.null_correlations(settings), settings) or 1e-15
        values = largest * eps ** np.linspace(0, 1, int(alphas))
    else:
        values = as_numbers(alphas, "alphas").astype(float)
        if values.ndim != 1 or values.size == 0:
            raise ValueError(f"alphas must be a positive count or a list of values, not {alphas!r}")
        if not ((values >= 0) & (values < np.inf)).all():
            raise ValueError("every alpha must be finite and not negative")
    size = 8 * len(values) * problem.n_targets * problem.n_columns
    require_memory(size, f"a path of {len(values):,} alphas", "use fewer alphas")
    return values


def warn_unless_converged(gap: float, settings: Settings) -> None:
    if not gap <= settings.tol:
        warnings.warn(
            f"the Lasso's duality gap is {gap:.1e}, above tol={settings.tol:g}, after "
            f"{settings.max_iter} sweeps; raise max_iter",
            ConvergenceWarning,
            stacklevel=3,
        )


def lasso(
    X: Any,
    y: Any,
    alpha: float,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    l1_ratio: float = 1.0,
    penalty_factor: Any = None,
    positive: bool = False,
    tol: float = 1e-6,
    max_iter: int = 10_000,
    coef_init: Any = None,
) -> LassoFit:
    """Fit the Lasso or the elastic net.

    With n the sum of the weights and f the penalty factors, this minimises::

        RSS / (2n) + alpha * sum(f * (l1_ratio * abs(coef) + (1 - l1_ratio) * coef**2 / 2))

    It stops when the duality gap is at most `tol` times the objective with no coefficients. A tall
    X takes O(n d^2) time, or less if few coefficients are kept, and O(d^2) memory. Of a wide one
    only the columns near the solution are copied. Columns are not standardized. Where they are too
    nearly dependent for cross-products, an active-set method on a QR factor finishes the fit.

    Parameters
    ----------
    X : array (n, d), numeric frame, SciPy sparse matrix, or `Gram`
    y : array (n,) or (n, k), or None with a `Gram`
        Several targets are fitted independently.
    alpha : float
        Not negative, and on scikit-learn's scale.
    sample_weight : array (n,), optional
        Not negative. A row of zero weight is ignored, whatever it holds.
    fit_intercept : bool
        Whether to fit an intercept, which is never penalized.
    l1_ratio : float
        From 1, the Lasso, down to 0, ridge.
    penalty_factor : array (d,), optional
        Used as given, not rescaled. Zero leaves a column unpenalized.
    positive : bool
        Whether to keep every coefficient at zero or above.
    tol : float
        Values below 1e-14 count as that.
    max_iter : int
        The most sweeps. Reaching it gives a `ConvergenceWarning`.
    coef_init : array (d,) or (k, d), optional
        Where to start.

    Examples
    --------
    >>> import tamfast as tf
    >>> X = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    >>> tf.lasso(X, [2.1, 1.9, -1.9, -2.1], alpha=0.5).coef.round(6)
    array([1.5, 0. ])
    """
    if not 0 <= alpha < np.inf:
        raise ValueError(f"alpha must be finite and not negative, not {alpha}")
    problem, single_target, names = _open_lasso(X, y, sample_weight, bool(fit_intercept), True)
    settings = read_settings(problem.n_columns, l1_ratio, penalty_factor, positive, tol, max_iter)
    start = read_start(coef_init, problem, settings)
    coefs, reports, *_ = solve_paths(problem, settings, np.array([float(alpha)]), start)
    targets = 0 if single_target else slice(None)
    fit = LassoFit(coefs[targets, 0], reports[targets, 0], settings.tol, names)
    warn_unless_converged(fit.gap if single_target else fit.gap.max(), settings)
    return fit


def lasso_path(
    X: Any,
    y: Any = None,
    alphas: Any = 100,
    *,
    eps: float = 1e-3,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    l1_ratio: float = 1.0,
    penalty_factor: Any = None,
    positive: bool = False,
    tol: float = 1e-6,
    max_iter: int = 10_000,
    coef_init: Any = None,
) -> LassoPath:
    """Fit `tf.lasso` at many alphas, from the largest down, each starting from the last.

    A tall X is read once for the whole path, and a wide one about once for every eight alphas.
    `coef` is (alphas, d), or (alphas, k, d) for k targets. Other arguments are as in `tf.lasso`.

    Parameters
    ----------
    alphas : int or array
        The values, whose order the results keep. Or their count: a geometric grid down from the
        least alpha at which every penalized coefficient of every target is zero.
    eps : float
        The grid's last alpha over its first.

    Examples
    --------
    >>> import tamfast as tf
    >>> X = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    >>> path = tf.lasso_path(X, [3, 1, -1, -3], alphas=2, eps=0.25)
    >>> path.alphas, path.coef.round(6).tolist()
    (array([2. , 0.5]), [[0.0, 0.0], [1.5, 0.5]])
    """
    problem, single_target, names = _open_lasso(X, y, sample_weight, bool(fit_intercept))
    settings = read_settings(problem.n_columns, l1_ratio, penalty_factor, positive, tol, max_iter)
    start = read_start(coef_init, problem, settings)
    alphas = read_alphas(alphas, eps, problem, settings)
    order = np.argsort(-alphas, kind="stable")
    coefs, reports, *_ = solve_paths(problem, settings, alphas[order], start)
    if (np.diff(order) < 0).any():
        coefs, reports = (part[:, np.argsort(order)] for part in (coefs, reports))
    coefs, reports = (
        part[0] if single_target else part.swapaxes(0, 1) for part in (coefs, reports)
    )
    path = LassoPath(coefs, reports, settings.tol, names)
    path.alphas = alphas
    warn_unless_converged(path.gap.max(), settings)
    return path
