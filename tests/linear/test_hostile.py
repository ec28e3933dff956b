"""Seeded hostile problems, through every way in to least squares, against exact arithmetic.

TAMFAST_HOSTILE_PROBLEMS=100000 makes the full run.
"""

import os
from dataclasses import dataclass, replace

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from oracles import exact_solution, penalty_matrix

import tamfast as tf
from tamfast.sklearn import LinearRegression, Ridge

N_PROBLEMS = int(os.environ.get("TAMFAST_HOSTILE_PROBLEMS", "600"))
N_PARTS = 4


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    penalty: float | np.ndarray
    fit_intercept: bool

    def rows(self, index):
        return self.X[index], self.y[index], None if self.weights is None else self.weights[index]

    def solve(self, X, y, weights, **options):
        options |= {"sample_weight": weights, "fit_intercept": self.fit_intercept}
        return tf.solve(X, y, self.penalty, **options)

    def pieces(self, rng):
        """Each has a row with weight."""
        n = len(self.X)
        starts = np.arange(n) if self.weights is None else np.flatnonzero(self.weights)
        cuts = np.unique(rng.choice(starts, 3))
        return map(self.rows, np.split(np.arange(n), cuts[cuts > starts[0]]))


def make_columns(rng, n, d):
    """On a binary grid, so that a dependence among columns is exact."""

    def on_grid(values):
        return np.round(values * 2**20) / 2**20

    X = on_grid(rng.normal(size=(n, d)))
    X *= rng.random((n, d)) < rng.choice([1, 1, 0.5])
    if d > 1 and rng.random() < 0.4:
        X[:, -1] += X[:, 0] * 2.0 ** rng.integers(-4, 22)
    if rng.random() < 0.6:
        X += on_grid(rng.normal(size=d) * 10.0 ** rng.integers(-3, 6, d))
    for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
        i, j, k = rng.integers(d, size=3)
        kinds = [X[:, j], X[:, j] + 64, X[:, j] - 3 * X[:, k], 0, 1, 12345.625]
        if (kind := rng.integers(len(kinds) + 1)) < len(kinds):
            X[:, i] = kinds[kind]
        else:
            X[:, i : i + 3] = np.eye(min(3, d - i))[rng.integers(min(3, d - i), size=n)]
    return X[rng.integers(n, size=n)] if rng.random() < 0.2 else X


def make_problem(rng):
    d, k = rng.integers(1, rng.choice([6, 13])), rng.choice([1, 1, 2, 3])
    n = rng.integers(1, d + 3) if rng.random() < 0.25 else rng.integers(d + 3, 40)
    X = make_columns(rng, n, d)
    y = X @ rng.normal(size=(d, k)) + 3 + rng.normal(size=(n, k)) * 10.0 ** rng.integers(-12, 3, k)
    reach = rng.choice([0, 10, 33, 498])  # 2^498 is 1e150.
    units = 2.0 ** rng.integers(-reach, reach + 1, rng.choice([1, d, d]))
    X *= units
    y *= 2.0 ** rng.integers(-reach, reach + 1, k)
    weights = None
    if rng.random() < 0.5:
        weights = 10.0 ** rng.uniform(-2, 2, n) * (rng.random(n) < 0.8)
        weights[rng.integers(n)] = 1
        weights *= 10.0 ** rng.choice([0, 0, -6, 6])
    roots = units * 2.0 ** rng.integers(-24, 4)
    root = rng.integers(-2, 3, (rng.integers(1, d + 1), d)) * roots
    penalties = [0.0, 0.0, 0.0, rng.choice(roots) ** 2, roots**2 * rng.integers(0, 3, d)]
    penalty = [*penalties, root.T @ root][rng.integers(6)]
    return Problem(X, y, weights, penalty, rng.random() < 0.7)


def theta_of(fit, problem=()):
    return np.column_stack([fit.coef[problem], fit.intercept[problem]])


def by_rows(p, rng):
    return theta_of(p.solve(p.X, p.y, p.weights))


def by_sparse_rows(p, rng):
    return theta_of(p.solve(scipy.sparse.csr_array(p.X), p.y, p.weights))


def by_batch(p, rng):
    """Ten problems are enough for the singular ones to be solved together."""
    orders = np.array([rng.permutation(len(p.X)) for _ in range(rng.choice([2, 10]))])
    return theta_of(p.solve(*p.rows(orders)), -1)


def by_groups(p, rng):
    n_groups = rng.choice([2, 10])
    group, index = np.divmod(rng.permutation(n_groups * len(p.X)), len(p.X))
    return theta_of(p.solve(*p.rows(index), group=group), -1)


def by_many_columns(p, rng):
    """Empty columns change no answer, but make the fit work on the system of rows."""
    d, penalty = p.X.shape[1], p.penalty
    if np.ndim(penalty):
        penalty = np.pad(penalty, (0, 130), "edge" if penalty.ndim == 1 else "constant")
    fit = replace(p, penalty=penalty).solve(np.pad(p.X, [(0, 0), (0, 130)]), p.y, p.weights)
    return theta_of(fit)[:, [*range(d), -1]]


def by_estimator(p, rng):
    if np.ndim(p.penalty) == 2:
        return by_rows(p, rng)
    model = LinearRegression()
    if np.any(p.penalty):
        total = len(p.X) if p.weights is None else p.weights.sum()
        model = Ridge(total, penalty_factor=np.broadcast_to(p.penalty, p.X.shape[1]))
    model.set_params(fit_intercept=p.fit_intercept).fit(p.X, p.y, p.weights)
    return np.column_stack([np.atleast_2d(model.coef_), model.intercept_ + np.zeros(p.y.shape[1])])


def by_window(p, rng):
    n = len(p.X)
    X, y, weights = p.rows(np.append(rng.integers(n, size=rng.integers(min(n, 40))), np.arange(n)))
    options = {"penalty": p.penalty, "sample_weight": weights, "fit_intercept": p.fit_intercept}
    return theta_of(tf.rolling(X, y, n, **options), -1)


def by_gram(p, rng):
    total = tf.gram(p.X, p.y, p.weights)
    return theta_of(total.solve(p.penalty, fit_intercept=p.fit_intercept))


def by_sum_of_grams(p, rng):
    total = sum(tf.gram(*piece) for piece in p.pieces(rng))
    return theta_of(total.solve(p.penalty, fit_intercept=p.fit_intercept))


def by_sparse_grams(p, rng):
    total = sum(tf.gram(scipy.sparse.csr_array(X), *rest) for X, *rest in p.pieces(rng))
    return theta_of(total.solve(p.penalty, fit_intercept=p.fit_intercept))


def by_chunks(p, rng):
    kind = rng.choice([np.asarray, scipy.sparse.csr_array])
    total = tf.Gram.from_chunks((kind(X), *rest) for X, *rest in p.pieces(rng))
    return theta_of(total.solve(p.penalty, fit_intercept=p.fit_intercept))


REFINED = [by_rows, by_sparse_rows, by_batch, by_groups, by_estimator, by_window]
UNREFINED = [by_gram, by_sum_of_grams, by_sparse_grams, by_chunks, by_many_columns]


@np.errstate(over="ignore")
def measure(p):
    """The exact theta, the unit of each entry's error, the condition number and the rank."""
    theta, kept = exact_solution(p.X, p.y, p.penalty, p.weights, p.fit_intercept)
    X, y, weights = p.rows(slice(None) if p.weights is None else p.weights > 0)
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    reach = np.abs(X).max(axis=0)
    X, y = (Z - Z[0] * p.fit_intercept for Z in (X, y))
    X, y = ((Z - shares @ Z * p.fit_intercept) * np.sqrt(shares)[:, None] for Z in (X, y))
    penalty = penalty_matrix(p.penalty, X.shape[1])
    sizes = np.hypot(np.hypot.reduce(X, initial=0), np.sqrt(penalty.diagonal()))
    # A dependent column in tiny units must still have the coefficient of least norm.
    sizes = np.maximum(sizes, sizes[kept].min() if kept else 1)
    values, vectors = np.linalg.eigh(penalty / sizes / sizes[:, None])
    root = (vectors * np.sqrt(values * (values > 1e-14 * values.max()))).T
    stacked = np.vstack([X / sizes, root])[:, kept]
    least = scipy.linalg.svdvals(stacked).min(initial=1)
    cuts = np.maximum(1e-13, 1e-15 * reach / sizes * X.any(axis=0))[kept]
    if scipy.linalg.svdvals(stacked / cuts.clip(max=1)).min(initial=np.inf) < 3:
        least = 0  # A direction this near the cuts may count as zero.
    size = np.maximum(np.abs(theta[:, :-1] * sizes).max(axis=1), np.hypot.reduce(y, initial=0))
    level = np.abs(p.y).max(axis=0) + size * (reach / sizes).sum()
    return theta, np.column_stack([size[:, None] / sizes, level]), 1 / max(least, 1e-20), len(kept)


def tolerance(p, solve, condition, rank):
    """As in the table of docs/numerics.md."""
    is_refined, is_faint = solve in REFINED, condition > 1e9 and np.any(p.penalty)
    lost = 1e-13 * condition * (not is_refined or rank < p.X.shape[1] or is_faint)
    lost += condition**2 * (1e-15 if np.any(p.penalty) and not is_refined else 1e-29)
    if lost > 1e-4 and np.ndim(p.penalty) == 0 and p.penalty:
        # However faint a ridge is, it must do no worse than none.
        alone = measure(replace(p, penalty=0.0))[2]
        lost = min(lost, 1e-4 + 1e-13 * alone + 1e-15 * alone**2 * (not is_refined))
    return lost + (1e-9 if is_refined else 1e-6 if solve is by_many_columns else 1e-8)


@np.errstate(over="ignore")
def check(seed):
    """The ways in that are wrong, each with its largest error and the condition number."""
    rng = np.random.default_rng(seed)
    p = make_problem(rng)
    expected, units, condition, rank = measure(p)
    if rng.random() < 0.1:  # Copies change no answer, but many rows take other routes.
        n = len(p.X)
        p.X, p.y, p.weights = p.rows(np.tile(np.arange(n), rng.integers(2, 6000 // n)))
    wrong = []
    for solve in (by_rows, rng.choice(REFINED[1:]), rng.choice(UNREFINED)):
        try:
            errors = np.abs(solve(p, rng) - expected)
        except ValueError as error:
            if "overflow" not in str(error):
                wrong.append((seed, solve.__name__, str(error)))
            continue
        if not (errors <= tolerance(p, solve, condition, rank) * units).all():
            wrong.append((seed, solve.__name__, np.nanmax(errors / units), condition))
    return wrong


@pytest.mark.parametrize("part", range(N_PARTS))
def test_hostile_problems_match_exact_arithmetic(part):
    assert not [wrong for seed in range(part, N_PROBLEMS, N_PARTS) for wrong in check(seed)]


@np.errstate(over="ignore")
def check_iteration(seed):
    """As `check`, where a refusal is right if the condition or the columns' sizes are extreme."""
    p = make_problem(np.random.default_rng(seed))
    if np.ndim(p.penalty) == 2:
        p.penalty = p.penalty.diagonal()
    expected, units, condition, _ = measure(p)
    try:
        fit = p.solve(scipy.sparse.csr_array(p.X), p.y, p.weights)
    except ValueError as error:
        sizes = np.abs(p.X).max(axis=0)
        is_easy = condition < 100 and ((sizes > 1e-2) & (sizes < 1e2))[sizes > 0].all()
        is_clear = "overflow" in str(error) or "too ill-conditioned" in str(error)
        return [] if is_clear and not is_easy else [(seed, str(error))]
    errors = np.abs(theta_of(fit) - expected)
    # Near the cuts, where `measure` gives 1e20, a problem is not judged.
    is_right = condition > 1e19 or (errors <= 1e-5 * units).all()
    assert fit.method == "iterative" or p.X.shape[1] == 1
    return [] if is_right else [(seed, np.nanmax(errors / units))]


def test_iteration_is_right_or_refuses(no_room_for_a_gram):
    seeds = [*range(N_PROBLEMS // 3), 906, 1190, 1898, 4067, 6048, 7571, 22154]
    assert not [wrong for seed in seeds for wrong in check_iteration(seed)]


def test_a_long_window_of_repeated_rows_keeps_its_digits():
    assert not check(129618)
