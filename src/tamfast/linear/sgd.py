"""Penalized linear models by stochastic gradient descent."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.arrays import as_numbers
from ..solvers.convergence import ConvergenceWarning
from ..solvers.descent.options import Objective, Plan, Schedule
from ..solvers.descent.state import State
from ..solvers.descent.stochastic import Descent
from .descent import DescentFit, open_single_target


@dataclass(frozen=True, eq=False)
class SGDFit(DescentFit):
    """A `DescentFit` that `sgd` can resume.

    `history` has, for each epoch, the mean loss of the rows as they were met plus the penalty.
    """

    state: State = field(repr=False)

    @property
    def n_rows_seen(self) -> int:
        """Visits to rows so far, over all epochs and resumed calls."""
        return int(self.state.tally["n_rows"])


def sgd(
    X: Any,
    y: Any,
    alpha: float = 0.0,
    *,
    l1_ratio: float = 0.0,
    loss: str = "squared",
    epsilon: float = 0.1,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    epochs: int = 5,
    batch_size: int = 1,
    schedule: Schedule | None = None,
    average: bool | int = True,
    shuffle: bool = True,
    seed: int = 0,
    tol: float | None = None,
    patience: int = 5,
    start: SGDFit | tuple[Any, float] | None = None,
    progress: bool = False,
) -> SGDFit:
    """Minimise ``mean loss + alpha * (l1_ratio |coef|_1 + (1 - l1_ratio) |coef|^2 / 2)``.

    The mean is weighted, and the intercept is not penalized. Columns may be in any units. A step
    never overshoots the rows that it comes from, so no schedule diverges. X is read in place:
    once or twice to choose the steps, then once an epoch, at a cost per stored value.

    Parameters
    ----------
    X : array (n, d), numeric frame or SciPy sparse matrix
    y : array (n,)
    alpha, l1_ratio : float
    loss : {"squared", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"}
        Of a residual r: ``r^2 / 2``; the same, continued straight beyond `epsilon`;
        ``max(|r| - epsilon, 0)``; the square of that.
    epsilon : float
        In the units of y.
    sample_weight : array (n,), optional
        A row of zero weight is never met.
    fit_intercept : bool
    epochs, batch_size : int
    schedule : Schedule, optional
        By default the step is chosen from the data and falls as one over the root of time, and
        a shuffled epoch shares a row of great weight or leverage among several visits.
    average : bool or int
        True returns an average of the iterates that favours the late ones, and False the last
        iterate. A number returns their plain mean from that row on.
    shuffle : bool
    seed : int
    tol : float, optional
        Stop when `patience` epochs in a row fail to lower the best objective by this much.
        Running out of epochs first gives a `ConvergenceWarning`.
    patience : int
    start : SGDFit or (coef, intercept), optional
        An earlier result to resume, with its schedule and average, on the same or new rows;
        pass the same options again. Or coefficients from which to begin.
    progress : bool

    Examples
    --------
    >>> import numpy as np, tamfast as tf
    >>> X = np.random.default_rng(0).uniform(0, 1000, (200, 2))
    >>> tf.sgd(X, X @ [0.5, -0.2] + 7).coef.round(3)
    array([ 0.5, -0.2])
    """
    objective = Objective(loss, epsilon, alpha, l1_ratio, bool(fit_intercept))
    plan = Plan(Schedule() if schedule is None else schedule, batch_size, average, shuffle, seed)
    names = start.feature_names if isinstance(start, SGDFit) else None
    design = open_single_target("sgd", X, y, sample_weight, names)
    state = None
    if start is not None:
        state = start.state if isinstance(start, SGDFit) else _state_at(*start)
        design.require_columns(state.table.shape[1])
    descent = Descent(design, objective, plan, state)
    converged = descent.run(epochs, tol, patience, progress=progress)
    if tol is not None and not converged:
        message = f"the objective still falls by more than tol after {epochs} epochs; raise epochs"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    history = np.array(descent.history)
    names = design.names or names
    return SGDFit(*descent.estimate(), history, len(history), converged, names, descent.state)


def _state_at(coef: Any, intercept: float) -> State:
    coef = as_numbers(coef, "start")
    if coef.ndim != 1 or not np.isfinite(coef).all() or not np.isfinite(intercept):
        raise ValueError("start must be a vector of finite coefficients and a finite intercept")
    return State.at(coef, float(intercept))
