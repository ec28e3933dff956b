"""More columns than rows: work on the n x n system, and never form the d x d one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from ..._kernels.source import OffsetRows, Rows, SparseRows
from ...data import passes
from ...data.arrays import as_csr
from ...data.design import Design
from ...data.memory import require_gram_memory, require_memory
from ...data.threads import single_threaded_blas
from ..penalty import Packed, Penalty, is_matrix
from ..sums import Sums
from ..triangles import column_norms, power_of_two_near
from .answer import Answer, with_intercept
from .factorization import Factorization
from .ladder import solve_factor

# Up to here a d x d system is cheap whatever the rows, and it also gives the covariance.
_FEW_COLUMNS = 128
_AFFORDABLE_COLUMNS = 1000
# The most values that a sparse design is spread out to, for a QR.
_FEW_VALUES = 2**21


def is_wide(rows: Rows, packed: Packed) -> bool:
    d = rows.n_columns
    return d > _FEW_COLUMNS and d > rows.most_rows and not is_matrix(packed, d)


@dataclass(frozen=True)
class _Reduced:
    """An n x n system with the hat matrix of the wide one, but for `extra_edf`."""

    inner: Any
    rank: int
    extra_edf: float = 0.0

    def root(self) -> np.ndarray:
        raise ValueError(
            "this fit has more columns than rows, so it kept no d x d system to give a covariance; "
            "fit with tf.gram(X, y).solve(penalty) to have one"
        )

    def edf(self) -> float:
        return self.inner.edf() - self.extra_edf

    def condition(self) -> float:
        return self.inner.condition()


@single_threaded_blas()
@np.errstate(all="ignore")
def solve_wide(design: Design, problem: int, packed: Packed, fit_intercept: bool) -> Answer | None:
    """None for a large sparse design that Cholesky cannot solve."""
    if design.weights is not None and problem == 0:
        design.check_values()
    X, y, weights = design.arrays_of(problem)
    penalty = Penalty(packed, X.shape[1], weights.sum(), problem)
    if len(y) > 1 and (penalty.values.all() or not penalty.values.any()):
        answer = _by_cholesky(X, y, weights, penalty, fit_intercept)
        if answer is not None:
            return answer
    design.check_values()
    if design.is_sparse and len(y) > 1 and len(y) * X.shape[1] > _FEW_VALUES:
        return None
    return _by_qr(design.rows, problem, penalty, len(y), fit_intercept)


def row_products(
    X: Any, weights: np.ndarray, fit_intercept: bool, prior: np.ndarray | None = None
) -> tuple[Rows, np.ndarray, np.ndarray]:
    """(X - origin)' as a source weighted by `prior`, the origin, and the source's (n, n) products.

    Taking one row from all the others removes offsets; centring is completed on the small side.
    """
    n, d = X.shape
    origin = np.zeros(d)
    if isinstance(X, np.ndarray):
        origin = X[weights.argmax()].astype(float) * fit_intercept
        columns: Rows = OffsetRows(X.T, origin, prior)
    else:
        columns = SparseRows(as_csr(X.T), None, prior)
    return columns, origin, passes.cross_products(columns, np.zeros((1, n + 1)))[0][0, :n, :n]


def _by_cholesky(
    X: Any, y: np.ndarray, weights: np.ndarray, penalty: Penalty, fit_intercept: bool
) -> Answer | None:
    """For Z = sqrt(W) X centred and nP = ridge / D, coef = D Z'(Z D Z' + ridge I)^-1 sqrt(W) y."""
    (n, d), total = X.shape, weights.sum()
    ridge = penalty.values.min()
    prior = ridge / penalty.values if penalty.values.max() > ridge else None
    if prior is not None and prior.min() < 1e-200:
        return None
    columns, origin, kernel = row_products(X, weights, fit_intercept, prior)
    roots, shares = np.sqrt(weights), weights / total * fit_intercept
    unit = np.sqrt(shares)
    size = (weights * kernel.diagonal()).max()
    means = kernel @ shares
    system = (kernel - means - means[:, None] + means @ shares) * roots * roots[:, None]
    # Centring leaves one empty direction; filling it changes no solution.
    filler = system.trace() / n
    system += filler * np.outer(unit, unit)
    system[np.diag_indices(n)] += ridge
    norm = max(np.abs(system).sum(axis=0).max(), size)
    triangle, failed = lapack.dpotrf(system)
    if failed or not 1e-240 < norm < 1e290 or not np.isfinite(y).all():
        return None
    condition = 1 / lapack.dpocon(triangle, norm)[0]
    if not condition < 1e9 or (ridge == 0 and 1e-26 * total * (origin @ origin) * condition > norm):
        return None

    def on_rows(duals: np.ndarray) -> np.ndarray:
        """Vectors for `columns` that give Z' duals."""
        scaled = duals * roots
        return np.pad(scaled - np.outer(scaled.sum(axis=1), shares), [(0, 0), (0, 1)])

    level = y[0] * fit_intercept + shares @ (y - y[0])
    targets = (y - level).T * roots
    total_squares = (targets**2).sum(axis=1)
    # Targets as large as the rows keep the duals in range.
    units = power_of_two_near(np.abs(targets).max(axis=1, keepdims=True) / np.sqrt(norm))
    targets /= units
    inner = Factorization(triangle, None, Penalty(float(ridge), n, 1.0))
    duals = inner.solve(targets)
    for _ in range(int(condition > 1e4) + int(condition > 1e7)):
        fitted = passes.product(columns, on_rows(duals))[0][:, :n]
        duals += inner.solve(
            targets - (fitted - (fitted @ shares)[:, None]) * roots - ridge * duals
        )
    out = np.empty((d, len(duals) + 1))
    passes.predict(columns, np.vstack([on_rows(duals), np.append(shares, 0)])[None], out)
    coef, mean = out[:, :-1].T * (1 if prior is None else prior) * units, origin + out[:, -1]
    theta = np.column_stack([coef, level - coef @ mean])
    rank = d if ridge else n - fit_intercept
    reduced = _Reduced(inner, rank, fit_intercept * filler / (filler + ridge))
    rss = ((ridge * duals * units) ** 2).sum(axis=1)
    return Answer("dual-cholesky", theta, rss, reduced, total_squares, mean, total, n)


def _by_qr(rows: Rows, problem: int, penalty: Penalty, count: int, fit_intercept: bool) -> Answer:
    """The weighted rows are themselves a factor; a rotation leaves n of the penalized columns."""
    (start, stop), d = rows.span(problem), rows.n_columns
    require_memory(
        48 * (stop - start) * rows.width,
        f"an ill-conditioned design of {stop - start:,} x {d:,}",
        "use a larger penalty",
    )
    shift = passes.estimate_shifts(rows, fit_intercept)[problem]
    factor = passes.dense_block(rows, start, stop, shift, weighted=True)
    sums = Sums(shift, factor, d, count, is_factor=True)
    penalized = np.flatnonzero(penalty.values)
    if len(penalized) <= len(factor):
        return solve_factor(sums, penalty, fit_intercept)
    scales = 1 / np.sqrt(penalty.values[penalized])
    centred = factor[:, penalized] - np.outer(factor[:, -1], sums.offset[penalized] * fit_intercept)
    centred *= scales
    # Householder QR keeps small rows accurate if the large ones come first.
    by_size = np.argsort(-column_norms(centred), kind="stable")
    basis, triangle, order = scipy.linalg.qr(
        centred.T[by_size], mode="economic", pivoting=True, check_finite=False
    )
    noise = sums.noise_levels(column_norms(factor[:, :d]))[penalized] * scales
    is_noise = np.abs(triangle.diagonal()) <= column_norms(basis * noise[by_size, None])
    # The rounding of large, dependent columns may hide small ones. The d x d system keeps them
    # apart, and is worth its cost the sooner the smaller it is.
    reach = 1e9 if d <= _AFFORDABLE_COLUMNS else 1e100
    if (is_noise[:-1] > is_noise[1:]).any() or not np.abs(triangle).max(initial=0) < reach:
        require_gram_memory(rows.width, 4)
        return solve_factor(sums, penalty, fit_intercept)
    triangle[is_noise] = 0
    n, others = len(triangle), np.setdiff1d(np.arange(rows.width), penalized)
    free = others[others < d]
    small = Sums(
        np.append(np.zeros(n), shift[others]),
        np.hstack([triangle.T[np.argsort(order)], factor[:, others]]),
        n + len(free),
        count,
        is_factor=True,
    )
    ridge = Penalty((np.arange(small.n_columns) < n)[None] * 1.0, small.n_columns, 1.0)
    answer = solve_factor(small, ridge, fit_intercept)
    coef = np.empty((rows.n_targets, d))
    coef[:, penalized[by_size]] = answer.theta[:, :n] @ basis.T * scales[by_size]
    coef[:, free] = answer.theta[:, n:-1]
    return replace(
        answer,
        method="dual-qr",
        theta=with_intercept(coef, sums, fit_intercept),
        system=_Reduced(answer.system, answer.system.rank + len(penalized) - n),
        mean=sums.mean[:d],
    )
