"""Ridge regression at many penalties, with the scores that choose among them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.folds import read_folds
from ..data.threads import single_threaded_blas
from ..solvers.penalty import read_penalties
from ..solvers.ridge.problem import RidgeProblem
from ..solvers.ridge.spectrum import RidgeFits, fit_spectrum
from ..solvers.sums import total_weight
from .gram import Gram
from .predict import predict_linear
from .solve import open_problem


@dataclass(frozen=True, repr=False, eq=False)
class RidgePath:
    """One fit per penalty, in the order given. It keeps none of the rows.

    Every array has a first axis of penalties. With a two-dimensional y, all but `penalties` and
    `edf` have an axis of targets next.

    Attributes
    ----------
    penalties, coef, intercept
    edf : the trace of the hat matrix, counting the intercept
    rss : the weighted sum of squared residuals
    gcv : ``(rss / n) / (1 - edf / rows)^2``, infinite for a fit that interpolates
    loo : the weighted mean squared leave-one-out residual, or None if it was not computed
    fold_mse : with ``cv=``, each fold's weighted mean squared test error, folds last
    feature_names : X's column names, if it was a frame
    """

    penalties: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    edf: np.ndarray
    rss: np.ndarray
    gcv: np.ndarray
    loo: np.ndarray | None
    fold_mse: np.ndarray | None
    feature_names: list[Any] | None

    @property
    def cv_mse(self) -> np.ndarray | None:
        """The mean of `fold_mse` over the folds."""
        return None if self.fold_mse is None else self.fold_mse.mean(axis=-1)

    def predict(self, X: Any) -> np.ndarray:
        """Every fit's predictions: (rows, penalties), then an axis of targets if y had one."""
        return predict_linear(X, self.coef, self.intercept, self.feature_names)

    def __repr__(self) -> str:
        return f"<RidgePath: {len(self.penalties)} penalties, {self.coef.shape[-1]} column(s)>"


def ridge_path(
    X: Any,
    y: Any,
    penalties: Any,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    loo: bool = True,
    cv: Any = None,
) -> RidgePath:
    """Minimise ``RSS / n + penalty |coef|^2`` at every penalty; n is the sum of the weights.

    One pass over the rows and a few decompositions give all fits in O(n d^2 + d^3) time and O(d^2)
    memory, with n and d swapped if there are more columns. A penalty of zero on a singular design
    gives the solution of least norm.

    Parameters
    ----------
    X : array (n, d), numeric frame, SciPy sparse matrix, or `Gram`
        With a Gram, y is None, and there is neither `loo` nor `cv`.
    y : array (n,) or (n, k)
    penalties : array (n_penalties,)
        Not negative, in any order. scikit-learn's ``alpha`` is ``n * penalty``.
    sample_weight, fit_intercept
        As in `tf.solve`.
    loo : bool
        Whether to find the exact leave-one-out error, which takes a second pass. Leaving out a
        row keeps ``n * penalty`` fixed.
    cv : int, splitter or iterable of (train, test), optional
        Folds to score; a number gives contiguous ones. A fold's n is its own training weight.

    Examples
    --------
    >>> import tamfast as tf
    >>> path = tf.ridge_path([[1], [2], [3], [4]], [2, 3, 5, 6], [0.0, 1.25])
    >>> path.coef.round(6).ravel(), path.edf.round(6)
    (array([1.4, 0.7]), array([2. , 1.5]))
    """
    penalties = read_penalties(penalties, "penalties")
    fit_intercept, squares, fold_mse = bool(fit_intercept), None, None
    count: float
    if isinstance(X, Gram):
        if not (y is None and sample_weight is None and cv is None):
            raise ValueError("a Gram keeps no rows, so y, sample_weight and cv must be None")
        weight, count, single, names = X.total_weight, X.n_rows, X._single_target, X.feature_names
        fits = _fit_gram(X, penalties, fit_intercept)
    else:
        design = open_problem(X, y, sample_weight)
        design.require_one_problem("ridge_path")
        batches = None if cv is None else read_folds(cv, X, y, design.shape[0])
        problem = RidgeProblem(design, fit_intercept, batches)
        weight, count = total_weight(design), problem.count
        single, names = design.single_target, design.names
        if loo:
            fits, squares = problem.leave_one_out(_strengths(penalties, weight))
        else:
            fits = problem.fit(_strengths(penalties, weight))
        if batches:
            folds = problem.folds(lambda weight: _strengths(penalties, weight))
            fold_mse = np.stack([fold.test_mse for fold in folds], axis=-1)

    slack = (1 - fits.edf / count)[:, None].clip(0) ** 2
    gcv = np.divide(fits.rss / weight, slack, np.full_like(fits.rss, np.inf), where=slack > 0)
    targets = np.s_[:, 0] if single else np.s_[:]
    thetas = fits.thetas[targets]
    return RidgePath(
        penalties,
        thetas[..., :-1].copy(),
        thetas[..., -1].copy(),
        fits.edf,
        fits.rss[targets],
        gcv[targets],
        None if squares is None else squares[targets] / weight,
        None if fold_mse is None else fold_mse[targets],
        names,
    )


def _strengths(penalties: np.ndarray, weight: float) -> np.ndarray:
    if not float(penalties.max()) * weight < np.inf:
        raise ValueError("a penalty times the sum of the weights overflows; use smaller ones")
    return penalties * weight


@single_threaded_blas()
@np.errstate(all="ignore")
def _fit_gram(gram: Gram, penalties: np.ndarray, fit_intercept: bool) -> RidgeFits:
    return fit_spectrum(
        gram._sums_to_fit(), _strengths(penalties, gram.total_weight), fit_intercept
    )[0]
