"""LinearRegression and Ridge."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from sklearn import linear_model

from ..data.design import Design
from ..linear.gram import Gram
from ..solvers.least_squares.factorization import Factorization
from ..solvers.least_squares.fits import Fits, fit_design, fit_sums
from ..solvers.least_squares.iterative import UNKNOWN_RANK
from ..solvers.least_squares.mixed_precision import solve_in_mixed_precision, suits_mixed_precision
from ..solvers.penalty import read_penalties
from ..solvers.ridge.positive import fit_positive, positive_sums
from ..solvers.ridge.problem import RidgeProblem
from ..solvers.sums import total_weight
from .base import keep_parameters
from .incremental import IncrementalMixin


def _solve(design: Design, gram: Gram | None, penalty: Any, fit_intercept: bool) -> Fits:
    if gram is None:
        return fit_design(design, penalty, bool(fit_intercept))
    return fit_sums(gram._sums, penalty, bool(fit_intercept))


def _coefficients(design: Design, gram: Gram | None, penalty: Any, fit_intercept: bool) -> Any:
    """Ridge offers no statistics, so it may do without a float64 Gram."""
    if gram is None and suits_mixed_precision(design):
        theta = solve_in_mixed_precision(design, penalty, fit_intercept)
        if theta is not None:
            return theta
    return _solve(design, gram, penalty, fit_intercept).thetas[0]


def _solve_positive(
    design: Design, gram: Gram | None, strengths: Any, fit_intercept: bool
) -> np.ndarray:
    sums = positive_sums(design) if gram is None else gram._sums
    shape = (design.rows.n_targets, sums.n_columns)
    return fit_positive(sums, np.broadcast_to(strengths, shape), bool(fit_intercept))


class _Spectrum:
    """X's rank and singular values, found on first use. A pickle holds them, not the system."""

    def __init__(self, fits: Fits) -> None:
        self._fits = fits

    @cached_property
    def rank(self) -> int | None:
        rank = self._fits.answer(0).system.rank
        return None if rank == UNKNOWN_RANK else int(rank)

    @cached_property
    def values(self) -> np.ndarray | None:
        answer = self._fits.answer(0)
        if not isinstance(answer.system, Factorization):
            return None
        factor, expansion = answer.system.triangle, answer.system.expansion
        values = np.zeros(min(int(answer.count), len(answer.mean)))
        if len(factor):
            factor = factor if expansion is None else factor @ np.linalg.pinv(expansion, 0)
            values[: len(factor)] = scipy.linalg.svdvals(factor)
        return values

    def __getstate__(self) -> dict[str, Any]:
        return {"rank": self.rank, "values": self.values}


class LinearRegression(IncrementalMixin, linear_model.LinearRegression):
    """Least squares by `tamfast.solve`, with scikit-learn's parameters and attributes.

    The rank is decided on centred, scaled columns, so `tol` cuts nothing off.

    Parameters
    ----------
    fit_intercept, positive : bool
    copy_X, tol, n_jobs
        These have no effect: X is never altered, and `tamfast.set_num_threads` sets the threads.
    incremental : bool
        Keep the `Gram` of the rows as ``gram_``, which gives an exact `partial_fit`.

    Examples
    --------
    >>> from tamfast.sklearn import LinearRegression
    >>> LinearRegression().fit([[1], [2], [3]], [2, 3, 5]).coef_.round(6)
    array([1.5])
    """

    _parameter_constraints = {
        **linear_model.LinearRegression._parameter_constraints,
        "incremental": ["boolean"],
    }
    _squeezes_one_target = False

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        incremental: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _fit(self, X: Any, design: Design, gram: Gram | None) -> None:
        if self.positive:
            self._keep(X, design, _solve_positive(design, gram, 0.0, self.fit_intercept))
            self.__dict__.pop("_spectrum", None)
            return
        fits = _solve(design, gram, 0.0, self.fit_intercept)
        self._keep(X, design, fits.thetas[0].copy())
        self._spectrum = _Spectrum(fits)

    @property
    def rank_(self) -> int:
        """Of X, centred if there is an intercept."""
        if self._spectrum.rank is None:
            raise AttributeError("this fit has no rank_, since it was found by iteration")
        return self._spectrum.rank

    @property
    def singular_(self) -> np.ndarray:
        """Of X, weighted, and centred if there is an intercept."""
        if self._spectrum.values is None:
            raise AttributeError("this fit has no singular_, since it never formed a d x d system")
        return self._spectrum.values


class Ridge(IncrementalMixin, linear_model.Ridge):
    """Minimise ``RSS + alpha |coef|^2``, with scikit-learn's parameters and attributes.

    Parameters
    ----------
    alpha : float, or array with one for each target
    fit_intercept, positive : bool
    copy_X, max_iter, tol, solver, random_state
        These only choose among scikit-learn's algorithms, and have no effect.
    penalty_factor : array (d,), optional
        Multiplies each coefficient's penalty; 0 leaves it free.
    incremental : bool
        Keep the `Gram` of the rows as ``gram_``, which gives an exact `partial_fit`.

    Examples
    --------
    >>> from tamfast.sklearn import Ridge
    >>> Ridge(alpha=1.0).fit([[1], [2], [3]], [2, 3, 5]).coef_.round(6)
    array([1.])
    """

    _parameter_constraints = {
        **linear_model.Ridge._parameter_constraints,
        "penalty_factor": ["array-like", None],
        "incremental": ["boolean"],
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        penalty_factor: Any = None,
        incremental: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _fit(self, X: Any, design: Design, gram: Gram | None) -> None:
        weight = total_weight(design) if gram is None else gram.total_weight
        if not 0 < weight < np.inf:
            design.check_values()
        factors = self._factors(design.rows.n_columns)
        if isinstance(self.alpha, np.ndarray) or self.positive:
            theta = self._fit_each_target(design, gram, factors, weight)
        else:
            penalty = float(self.alpha) / weight * factors
            theta = _coefficients(design, gram, penalty, bool(self.fit_intercept))
        self._keep(X, design, theta)
        self.n_iter_ = np.ones(len(theta), np.int32)
        self.solver_ = "cholesky" if self.solver == "auto" else self.solver

    def _factors(self, n_columns: int) -> Any:
        if self.penalty_factor is None:
            return 1.0
        factors = read_penalties(self.penalty_factor, "penalty_factor")
        if len(factors) != n_columns:
            raise ValueError(f"penalty_factor has {len(factors)} entries for {n_columns} columns")
        return factors

    def _fit_each_target(
        self, design: Design, gram: Gram | None, factors: Any, weight: float
    ) -> np.ndarray:
        alphas, n_targets = read_penalties(np.ravel(self.alpha), "alpha"), design.rows.n_targets
        if len(alphas) not in (1, n_targets):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{n_targets} != {len(alphas)}"
            )
        if self.positive:
            return _solve_positive(design, gram, alphas[:, None] * factors, self.fit_intercept)
        distinct, chosen = np.unique(alphas, return_inverse=True)
        suits_path = gram is None and self.penalty_factor is None and not design.is_sparse
        if len(distinct) > 1 and suits_path:
            thetas = RidgeProblem(design, bool(self.fit_intercept)).fit(distinct).thetas
        else:
            penalties = [float(alpha) / weight * factors for alpha in distinct]
            thetas = np.vstack(
                [_solve(design, gram, p, self.fit_intercept).thetas for p in penalties]
            )
        return thetas[chosen, np.arange(n_targets)]
