"""Large sparse designs: conjugate gradients on the normal equations, with no Gram."""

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

_TOLERANCE = 1e-10
_MOST_PRODUCTS = 20_000
# Below the first order a factor is always cheap, and it gives the covariance. Up to the second it
# is still the better way to the rank of a system that may be singular.
_SMALL_ORDER, _RANK_REVEALING_ORDER = 1000, 4000
# Iteration is tried if a factor costs this many products, and given up at twice the factor's cost.
_WORTH_TRYING = 20
# A penalty of this share of the diagonal bounds the condition: a small gradient is a small error.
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


class _OutOfProducts(Exception):
    pass


class _NormalEquations:
    """(Z'WZ + diag(ridge)) coef = Z'Wy, with a limit on the products of each solve."""

    def __init__(self, columns: CentredSparse, ridge: np.ndarray, most_products: int) -> None:
        self.columns, self.ridge, self.most_products = columns, ridge, most_products
        diagonal = columns.squares + ridge
        self.is_seen = diagonal > 0
        self.unit_scale = np.where(self.is_seen, diagonal, np.inf) ** -0.5
        # Under this scaling every iterate, and so the limit, has the least (penalized) norm.
        self.norm_scale = (ridge / ridge.max()) ** -0.5 if ridge.all() else self.is_seen * 1.0

    def times(self, vector: np.ndarray) -> np.ndarray:
        return self.columns.product(vector)[0] + self.ridge * vector

    def _step(self, right: np.ndarray, scale: np.ndarray, tolerance: float) -> np.ndarray:
        from scipy.sparse.linalg import LinearOperator, cg

        def scaled_product(vector: np.ndarray) -> np.ndarray:
            self._products_left -= 1
            if self._products_left < 0 or not np.isfinite(vector[0]):
                raise _OutOfProducts
            return scale * self.times(scale * vector)

        system = LinearOperator((len(scale),) * 2, scaled_product, dtype=float)
        return scale * cg(system, scale * right, rtol=tolerance, maxiter=_MOST_PRODUCTS + 1)[0]

    def solve(self, targets: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, float]:
        """The coefficients and RSS. The recurrence drifts, so the rows confirm the gradient."""
        self._products_left = self.most_products
        coef = np.zeros(len(scale))
        gradient, rss = self.columns.product(coef, targets)
        units = np.stack([self.is_seen, self.unit_scale])
        start = np.linalg.norm(gradient * units, axis=1)
        # With y all but orthogonal to X, the gradient starts near its own rounding error.
        start = np.maximum(start, 1e-5 * np.sqrt(rss * (units**2 @ self.columns.squares)))
        if not start.all():
            return coef, rss
        for _ in range(6):
            error = (np.linalg.norm(gradient * units, axis=1) / start).max()
            if error <= _TOLERANCE:
                return coef, rss
            coef -= self._step(gradient, scale, _TOLERANCE / error / 3)
            gradient, rss = self.columns.product(coef, targets)
            gradient += self.ridge * coef
        raise _OutOfProducts

    def is_regular(self) -> bool:
        """Whether a random vector is recovered from its product: its null part would be lost."""
        self._products_left = self.most_products
        probe = np.random.default_rng(0).standard_normal(len(self.ridge)) * self.unit_scale
        found = self._step(self.times(probe), self.unit_scale, _TOLERANCE / 100)
        return bool((np.abs(found - probe) <= 1e-5 * self.unit_scale).all())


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
        "this sparse design is too large to factor, and too ill-conditioned for iteration to "
        f"reach a relative gradient of {_TOLERANCE:g}; use a larger penalty, or drop nearly "
        "collinear columns"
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
    is_firm = bool((ridge >= _FIRM_PENALTY * columns.squares).all())
    if only_if_firm and not is_firm:
        return None
    system = _NormalEquations(columns, ridge, int(min(most_products, _MOST_PRODUCTS)))
    level = (y[0] + weights @ (y - y[0]) / total) * fit_intercept
    targets = np.ascontiguousarray((y - level).T)
    sizes = np.abs(targets).max(axis=1, keepdims=True).clip(1e-300)
    # With more columns than rows, a unit diagonal would spread the penalty's one eigenvalue.
    is_wide = np.count_nonzero(columns.squares) > n - fit_intercept
    try:
        is_regular = is_firm or (not is_wide and system.is_regular())
        keeps_norm = not is_regular or (is_wide and ridge.all())
        scale = system.norm_scale if keeps_norm else system.unit_scale
        coefs, squares = zip(*(system.solve(one, scale) for one in targets / sizes), strict=True)
    except _OutOfProducts:
        return None
    coef, rss = np.array(coefs) * sizes, np.array(squares) * sizes[:, 0] ** 2
    rank = int(system.is_seen.sum()) if is_regular or ridge.all() else UNKNOWN_RANK
    theta = np.column_stack([coef, level - coef @ columns.mean])
    total_squares = targets**2 @ weights
    return Answer("iterative", theta, rss, _Unfactored(rank), total_squares, columns.mean, total, n)
