"""Choosing the Lasso's alpha and l1_ratio by cross-validation."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ..data.arrays import as_numbers
from ..data.folds import Cells, read_folds, require_weight
from ..data.threads import get_num_threads
from ..solvers.fold_sums import row_uses, sum_folds
from ..solvers.lasso.gram import GramProblem
from ..solvers.lasso.problem import (
    GAP,
    INTERCEPT,
    Problem,
    Settings,
    finish,
    read_settings,
    solve_paths,
)
from ..solvers.lasso.wide import WideProblem
from ..solvers.triangles import power_of_two_near
from .lasso import LassoFit, open_design, read_alphas, suits_gram, warn_unless_converged

# A fold's training problem, and the function from (coef, intercept) to its test error.
Trial = tuple[Problem, Callable[[np.ndarray, np.ndarray], np.ndarray]]


class LassoCVFit(LassoFit):
    """The `LassoFit` of all rows at the chosen settings. Each of k targets has its own choice.

    Attributes
    ----------
    alpha, l1_ratio : float or array (k,)
        With the least test error, averaged over the folds.
    alpha_1se : float or array (k,)
        At that `l1_ratio`, the largest alpha whose error is within one standard error of the least.
    alphas : array (alphas,), or (l1_ratios, alphas) for a list of l1_ratios
        In decreasing order.
    mse_path : array ``(*alphas.shape, folds)``, and an axis of targets for a two-dimensional y
        Each fold's weighted mean squared test error.
    """

    alpha: Any
    alpha_1se: Any
    l1_ratio: Any
    alphas: np.ndarray
    mse_path: np.ndarray


def _wide_trials(problem: WideProblem, batches: list[Cells]) -> Iterator[Trial]:
    for fold, (train, test) in enumerate(row_uses(batches)):
        require_weight(fold, train @ problem.weights, test @ problem.weights)
        yield problem.with_rows(train), partial(problem.test_mse, test)


def _test_errors(
    trials: Iterator[Trial], searches: list[Settings], grids: np.ndarray, at_once: int
) -> tuple[np.ndarray, float]:
    """The errors (l1_ratios, alphas, folds, targets), and the largest gap."""
    jobs = (
        (problem.begin(settings, grid, None), score)
        for problem, score in trials
        for settings, grid in zip(searches, grids, strict=True)
    )
    errors, gaps = [], []
    while batch := list(islice(jobs, at_once)):
        finish([paths for paths, _ in batch])
        for (coefs, reports, *_), score in batch:
            errors.append(score(coefs.swapaxes(0, 1), reports[..., INTERCEPT].T))
            gaps.append(reports[..., GAP].max())
    by_fold = np.reshape(errors, (-1, len(searches), *errors[0].shape))
    return np.moveaxis(by_fold, 0, 2), np.max(gaps)


def _choose(errors: np.ndarray) -> tuple[int, int, int]:
    """From (l1_ratios, alphas, folds): the best l1_ratio, its best alpha, and its 1-se alpha."""
    errors = errors / power_of_two_near(errors.max())  # Their squares must not overflow.
    means, n_folds = errors.mean(axis=2), errors.shape[2]
    ratio, best = divmod(int(means.argmin()), means.shape[1])
    spread = errors[ratio, best].std() / np.sqrt(max(n_folds - 1, 1))
    return ratio, best, int(np.argmax(means[ratio] <= means[ratio, best] + spread))


def lasso_cv(
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    alphas: Any = 100,
    eps: float = 1e-3,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    l1_ratio: Any = 1.0,
    penalty_factor: Any = None,
    positive: bool = False,
    tol: float = 1e-6,
    max_iter: int = 10_000,
) -> LassoCVFit:
    """Choose alpha by cross-validation, and refit all rows with it.

    A tall X is read once for all folds, alphas and l1_ratios, in O(folds d^2) memory. Folds of a
    wide X share it and copy no rows. Other arguments are as in `tf.lasso_path`.

    Parameters
    ----------
    cv : int, splitter, or iterable of (train, test)
        A count gives contiguous folds, not shuffled. A splitter is any object with
        ``split(X, y)``. Each of train and test is row numbers or a mask.
    l1_ratio : float or list of floats
        A list is searched too, each value with its own grid of alphas.

    Examples
    --------
    >>> import numpy as np
    >>> import tamfast as tf
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 5))
    >>> fit = tf.lasso_cv(X, 2 * X[:, 0] + rng.normal(size=200))
    >>> fit.mse_path.shape, fit.alpha_1se >= fit.alpha, round(fit.coef[0])
    ((100, 5), True, 2)
    """
    ratios = as_numbers(l1_ratio, "l1_ratio")
    if ratios.ndim > 1 or ratios.size == 0:
        raise ValueError(f"l1_ratio must be a number or a list of numbers, not {l1_ratio!r}")
    fit_intercept = bool(fit_intercept)
    design = open_design(X, y, sample_weight)
    has_gram = suits_gram(X, design)
    batches = read_folds(cv, X, y, design.shape[0])
    problem: Problem
    trials: Iterator[Trial]
    if has_gram:
        total, folds = sum_folds(design, batches)
        problem = GramProblem.of_sums(total, fit_intercept, lambda: design)
        trials = (
            (GramProblem.of_sums(f.train(), fit_intercept, f.train_design), f.test_mse)
            for f in folds
        )
        has_gram = not (design.is_sparse and problem.has_large_means())
    if not has_gram:
        problem = WideProblem(X, design, fit_intercept)
        trials = _wide_trials(problem, batches)
    searches = [
        read_settings(problem.n_columns, ratio, penalty_factor, positive, tol, max_iter)
        for ratio in ratios.astype(float).ravel().tolist()
    ]
    grids = -np.sort([-read_alphas(alphas, eps, problem, settings) for settings in searches])
    errors, gap = _test_errors(trials, searches, grids, 4 * get_num_threads() if has_gram else 1)

    ratio, best, simplest = np.array([_choose(part) for part in np.moveaxis(errors, 3, 0)]).T
    coef, reports = np.empty((len(best), problem.n_columns)), np.empty((len(best), 3))
    # Targets that chose the same l1_ratio share a path through their alphas.
    for r in np.unique(ratio):
        targets = np.flatnonzero(ratio == r)
        steps, step_of = np.unique(best[targets], return_inverse=True)
        paths = solve_paths(problem, searches[r], grids[r, steps])
        coef[targets], reports[targets] = (part[targets, step_of] for part in paths[:2])

    kept = 0 if design.single_target else slice(None)
    fit = LassoCVFit(coef[kept], reports[kept], searches[0].tol, design.names)
    choices = np.array([grids[ratio, best], grids[ratio, simplest], ratios.ravel()[ratio]])
    fit.alpha, fit.alpha_1se, fit.l1_ratio = choices[:, 0].tolist() if kept == 0 else choices
    searched = slice(None) if ratios.ndim else 0
    fit.alphas, fit.mse_path = grids[searched], errors[searched, ..., kept]
    warn_unless_converged(np.maximum(gap, np.max(fit.gap)), searches[0])
    return fit
