"""Large sparse designs: whether to iterate in place of a factor, and the answer of iteration."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from ...data.arrays import as_csr
from ...data.centred_sparse import CentredSparse, product_cost
from ...data.design import Design
from ...data.memory import spare_bytes
from ...data.threads import single_threaded_blas
from ..penalty import Packed, Penalty, is_matrix
from .answer import Answer
from .conjugate import IllConditioned, NormalEquations

_MOST_PRODUCTS = 20_000
# Below the first order a factor is always cheap, and it gives the covariance. Up to the second it
# is still the better way to the rank of a system that may be singular.
_SMALL_ORDER, _RANK_REVEALING_ORDER = 1000, 4000
# Iteration is tried if a factor costs this many products, and given up at twice the factor's cost.
_WORTH_TRYING = 20
# A penalty of this share of the diagonal leaves no doubt about the rank.
_FIRM_PENALTY = 1e-6
UNKNOWN_RANK = -1


@dataclass(frozen=True)
class _Unfactored:
    rank: int

    def _refuse(self) -> NoReturn:
        raise ValueError(
            "this fit was found by iteration, so it has no factor to give edf, a condition number "
            "or a covariance; fit with tf.gram(X, y).solve(penalty) to have them"
        )

    root = edf = condition = _refuse


def _factor_order(design: Design) -> int:
    return min(design.rows.n_columns, design.rows.most_rows)


def _products_per_factor(design: Design) -> float:
    """What the direct route costs, with its refinement; infinite if it does not fit in memory."""
    rows, order = design.rows, _factor_order(design)
    n_rows, n_entries = rows.n_positions / rows.n_problems, design.X.nnz / rows.n_problems
    if spare_bytes(8 * order**2 * (4 + rows.n_problems)) < 0:
        return np.inf
    summing = n_entries * (20 + n_entries / max(n_rows, rows.n_columns))
    direct = summing + order**2 * (8 + order / 50)
    return direct / (rows.n_targets * product_cost(n_entries, int(n_rows), rows.n_columns))


def solve_if_cheaper(design: Design, packed: Packed, fit_intercept: bool) -> dict[int, Answer]:
    """For a sparse design, every problem's answer, or none if a factor is the better way."""
    order = _factor_order(design)
    if order <= _SMALL_ORDER or is_matrix(packed, design.rows.n_columns):
        return {}
    worth = _products_per_factor(design)
    if worth < _WORTH_TRYING:
        return {}
    answers = {}
    for problem in range(design.rows.n_problems):
        if worth == np.inf:
            answers[problem] = solve_iteratively(design, problem, packed, fit_intercept)
        elif answer := _attempt(
            design, problem, packed, fit_intercept, 2 * worth, order <= _RANK_REVEALING_ORDER
        ):
            answers[problem] = answer
        else:
            return {}
    return answers


def solve_iteratively(design: Design, problem: int, packed: Packed, fit_intercept: bool) -> Answer:
    """For a diagonal penalty, when there is no other way."""
    if answer := _attempt(design, problem, packed, fit_intercept, _MOST_PRODUCTS, False):
        return answer
    raise np.linalg.LinAlgError(
        "this sparse design is too large to factor, and too ill-conditioned for iteration to give "
        "six digits; use a larger penalty, or drop nearly collinear columns"
    )


@single_threaded_blas()
@np.errstate(all="ignore")
def _attempt(
    design: Design,
    problem: int,
    packed: Packed,
    fit_intercept: bool,
    most_products: float,
    only_if_firm: bool,
) -> Answer | None:
    if design.weights is not None and problem == 0:
        design.check_values()
    X, y, weights = design.arrays_of(problem)
    (n, d), total = X.shape, float(weights.sum())
    columns = CentredSparse(as_csr(X) if X is not design.X else X, weights, fit_intercept)
    if not (np.isfinite(columns.squares).all() and np.isfinite(y).all()):
        design.check_values()
        return None
    ridge = Penalty(packed, d, total, problem).values
    system = NormalEquations(columns, ridge, int(min(most_products, _MOST_PRODUCTS)))
    if only_if_firm and system.penalty_share < _FIRM_PENALTY:
        return None
    level = (y[0] + weights @ (y - y[0]) / total) * fit_intercept
    targets = np.ascontiguousarray((y - level).T)
    sizes = np.abs(targets).max(axis=1, keepdims=True).clip(1e-300)
    try:
        is_regular = system.choose_scale(np.count_nonzero(columns.squares) > n - fit_intercept)
        coefs, squares = zip(*map(system.solve, targets / sizes), strict=True)
    except IllConditioned:
        return None
    coef, rss = np.array(coefs) * sizes, np.array(squares) * sizes[:, 0] ** 2
    rank = int(system.is_seen.sum()) if is_regular else UNKNOWN_RANK
    theta = np.column_stack([coef, level - coef @ columns.mean])
    total_squares = targets**2 @ weights
    return Answer("iterative", theta, rss, _Unfactored(rank), total_squares, columns.mean, total, n)
