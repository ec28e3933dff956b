"""Generalized linear models and robust regression on arrays."""

import operator
from contextlib import nullcontext
from typing import Any

from ..data.arrays import check_weights
from ..data.threads import WORTH_A_THREAD, single_threaded_blas
from ..solvers.families import as_family
from ..solvers.penalty import pack_penalty
from ..solvers.reweighting.ladder_step import LadderStep, is_worth_summing
from ..solvers.reweighting.loop import reweight
from ..solvers.reweighting.losses import open_loss
from ..solvers.reweighting.observations import Observations
from .glm_fit import GLMFit, open_offset
from .solve import open_problem


def glm(
    X: Any,
    y: Any,
    family: Any,
    penalty: Any = 0.0,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    group: Any = None,
    tol: float = 1e-10,
    max_iter: int = 300,
) -> GLMFit:
    """Minimise ``deviance / n + coef' P coef``, where n is the sum of the weights.

    Each Newton step is one pass over the rows in O(n d^2), solved as `solve` would, and shortened
    if it raises the objective. Extra memory is O(d^2), and O(n) for the Huber and quantile losses.
    Sparse or wide X of over 1000 columns takes the iterative or dual route of `solve`.
    A `ConvergenceWarning` reports separated data, or a search that ran out of passes.

    Parameters
    ----------
    X : array (n, d), numeric frame, SciPy sparse matrix, or array (g, n, d) of g problems
    y : array (n,), or (g, n) for g problems
    family : str or object of `tamfast.families`
        "gaussian", "binomial", "poisson", "gamma", "huber" or "quantile" (the median).
    penalty, sample_weight, fit_intercept, group
        As in `solve`. scikit-learn's logistic ``C`` is ``1 / (n * penalty)``.
    offset : array of y's shape, optional
        A known addend of the linear predictor, such as the logarithm of an exposure.
    tol : float
        The last step is the first that promises to lower the objective by less than `tol` times
        the deviance. The quantile loss always runs to ten digits of a typical residual.
    max_iter : int
        The most passes over the rows; for each value tried, if Huber's scale needs a search.

    Examples
    --------
    >>> import tamfast as tf
    >>> fit = tf.glm([[0], [0], [1], [1]], [1, 3, 5, 7], "poisson")
    >>> fit.predict([[0], [1]]).round(6)
    array([2., 6.])
    """
    family = as_family(family)
    if not 0 < tol < 1 or operator.index(max_iter) < 1:
        raise ValueError(f"tol must be in (0, 1) and max_iter positive, not {tol} and {max_iter}")
    design = open_problem(X, y, sample_weight, group)
    assert design.y is not None
    if design.rows.n_targets != 1:
        raise ValueError(f"glm fits one target, but y has the shape {design.y.shape}")
    if design.weights is not None:
        check_weights(design.weights)
    packed = pack_penalty(penalty, design.rows.n_columns, design.rows.n_problems)
    data = Observations(
        design.rows,
        design.y.reshape(design.shape),
        design.weights,
        None if offset is None else open_offset(offset, design),
        design.groups,
        bool(fit_intercept),
        design.check_values,
        is_worth_summing(design, packed),
    )
    data.check_response(family)
    loss, step = open_loss(data, family), LadderStep(design, packed, data.fit_intercept)
    if family.name == "quantile" and design.is_sparse and not data.is_summed:
        loss.precision = 1e-6  # Iteration does not resolve a narrower corner.
    # Setting BLAS's threads would be a good part of a small fit.
    is_small = data.pass_cost + design.rows.width**3 < WORTH_A_THREAD
    with nullcontext() if is_small else single_threaded_blas():
        outcome = reweight(loss, step, tol, max_iter)
        outcome.warn(design.levels, stacklevel=2)
        return GLMFit(design, loss, step, outcome)
