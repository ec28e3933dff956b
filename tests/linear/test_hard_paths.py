"""The Lasso and ridge paths on ill-conditioned and badly scaled data, against 700 digits."""

import decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import tamfast as tf
from tamfast.sklearn import Lasso, RidgeCV

pytestmark = pytest.mark.filterwarnings("error")

precise = np.vectorize(lambda value: decimal.Decimal(float(value)), otypes=[object])
YEARS, SECONDS = np.linspace(1990, 2020, 60), 1.7e9 + 86400 * 7 * np.arange(60)


@pytest.fixture(autouse=True)
def many_digits():
    with decimal.localcontext(prec=700):
        yield


def solve_precisely(system, right):
    rows = np.column_stack([system, right])
    for j in range(len(rows)):
        rows[j, j:] /= rows[j, j]
        others = np.arange(len(rows)) != j
        rows[others, j:] -= np.outer(rows[others, j], rows[j, j:])
    return rows[:, -1]


class Oracle:
    def __init__(self, X, y, sample_weight=None, fit_intercept=True):
        weights = precise(np.ones(len(y)) if sample_weight is None else sample_weight)
        self.shares, rows = weights / weights.sum(), precise(np.column_stack([X, y]))
        origin = rows[weights.argmax()] * fit_intercept
        self.mean = origin + self.shares @ (rows - origin) * fit_intercept
        self.X, self.y = (rows - self.mean)[:, :-1], (rows - self.mean)[:, -1]
        self.total = self.shares @ self.y**2

    def ridge(self, penalty):
        if self.X.shape[1] >= len(self.y):
            ridge = np.diag(precise(penalty) / (self.shares + precise(1e-300) ** 3))
            return solve_precisely(self.X @ self.X.T + ridge, self.y) @ self.X
        weighted = self.X.T * self.shares
        ridge = np.diag(precise(np.full(len(weighted), penalty)))
        return solve_precisely(weighted @ self.X + ridge, weighted @ self.y)

    def lasso(self, l1, l2, positive, start):
        """Stops only where the conditions for an optimum hold to 100 digits."""
        start = start * (np.count_nonzero(start) < 20)
        coef, weighted = precise(start), self.X.T * self.shares
        signs, squares = np.sign(start).astype(int), (weighted * self.X.T).sum(axis=1)
        ridge, norms = l2 + squares * precise(1e-250), np.sqrt(squares + precise(1e-300) ** 3)
        while True:
            used = np.flatnonzero(signs)
            system = weighted[used] @ self.X[:, used] + np.diag(ridge[used])
            best = solve_precisely(system, weighted[used] @ self.y - (l1 * signs)[used])
            crossing = np.flatnonzero((best * signs[used] < 0) & ((l1[used] > 0) | positive))
            if len(crossing):
                lengths = coef[used[crossing]] / (coef[used] - best)[crossing]
                coef[used] += lengths.min() * (best - coef[used])
                coef[used[crossing[lengths.argmin()]]] = signs[used[crossing[lengths.argmin()]]] = 0
                continue
            coef[used] = best
            slope = weighted @ (self.y - self.X @ coef)
            excess = ((slope if positive else abs(slope)) - l1) / norms * (signs == 0)
            if excess.max() <= precise(1e-100) * self.total.sqrt():
                return coef
            signs[excess.argmax()] = 1 if slope[excess.argmax()] > 0 else -1

    def excess(self, coef, alpha, l1_ratio=1.0, penalty_factor=1.0, positive=False):
        """The objective above its least, over that with no coefficients."""
        factors = precise(np.broadcast_to(penalty_factor, coef.shape)) * precise(alpha)
        l1, l2 = factors * precise(l1_ratio), factors * precise(1 - l1_ratio)
        found, least = (
            self.shares @ (self.y - self.X @ each) ** 2 + 2 * l1 @ abs(each) + l2 @ each**2
            for each in (precise(coef), self.lasso(l1, l2, positive, coef))
        )
        return float((found - least) / (self.total or 1))

    def assert_centred(self, coef, intercept):
        terms = self.mean * precise(np.append(-coef, 1))
        size = abs(terms).sum() + self.total.sqrt() + (abs(self.X) @ precise(abs(coef))).max()
        assert abs(terms.sum() - precise(intercept)) <= size * precise(1e-12)


def hard_problem(seed):
    """Values have few bits and units are powers of two, so that every dependence is exact."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(2, 20), rng.integers(1, 16)
    if seed % 8 == 0:
        n, d = rng.integers(2, 9), rng.integers(201, 220)
    X = rng.integers(-1000, 1000, (n, d)).astype(float)
    if rng.random() < 0.3:
        X += rng.integers(-1000, 1000, (n, 1)) * 2.0 ** rng.integers(28)
    y = X[:, :3].sum(axis=1) / abs(X).max() * rng.integers(3) + rng.normal(size=n)
    X += (rng.random(d) < 0.2) * 2.0 ** rng.integers(38)
    for _ in range(rng.integers(3)):
        X[:, rng.integers(d)] = X[:, rng.integers(d)]
    if rng.random() < 0.2:
        X[:, rng.integers(d)] = X[:, 0] - X[:, -1]
    if rng.random() < 0.3:
        X[rng.integers(n)] = X[0]
    spread = rng.choice([0, 10, 30, 100, 450])
    level = rng.integers(-450 + spread, 451 - spread) * rng.integers(2)
    X *= 2.0 ** (level + rng.integers(-spread, spread + 1, d))
    if rng.random() < 0.3:
        X[:, rng.integers(d)] = X[:, abs(X).max(axis=0).argmax()]
    weights = rng.integers(4, size=n) + (np.arange(n) < 2) if rng.random() < 0.4 else None
    y *= 10.0 ** (rng.integers(-140, 140) * (rng.random() < 0.3))
    return X, y, {"sample_weight": weights, "fit_intercept": bool(rng.random() < 0.7)}, rng


def check_lasso(seed):
    X, y, options, rng = hard_problem(seed)
    oracle = Oracle(X, y, **options)
    alpha = (abs(X[:, 0]).max() * abs(y).max()) * rng.choice([0, 1e-16, 1e-12, 1e-8, 1e-4, 0.1])
    penalty = {"l1_ratio": rng.choice([1, 1, 0.5]) if X.shape[1] < 20 else 1}
    penalty["positive"] = rng.random() < 0.2
    if rng.random() < 0.3:
        penalty["penalty_factor"] = rng.integers(3, size=X.shape[1])
    form = sparse.csr_array if rng.random() < 0.2 else np.asarray
    fit = tf.lasso(form(X), y, alpha, **options, **penalty)
    assert oracle.excess(fit.coef, alpha, **penalty) < 1e-6
    oracle.assert_centred(fit.coef, fit.intercept)


def check_ridge(seed):
    X, y, options, rng = hard_problem(seed)
    oracle = Oracle(X, y, **options)
    sizes = abs(X).max(axis=0)
    penalties = rng.choice(sizes, 2).clip(1e-140, 1e140) ** 2 * 10.0 ** rng.integers(-20, 3, 2)
    form = sparse.csr_array if rng.random() < 0.2 else np.asarray
    path = tf.ridge_path(form(X), y, penalties, **options)
    norms = np.sqrt(oracle.shares @ oracle.X**2)
    for coef, intercept, penalty in zip(path.coef, path.intercept, penalties, strict=True):
        best = oracle.ridge(penalty)
        size = (abs(best) * norms).max() + oracle.total.sqrt()
        assert float((abs(precise(coef) - best) * norms).max() / size) < 1e-5
        oracle.assert_centred(coef, intercept)


@pytest.mark.parametrize("check", [check_lasso, check_ridge])
@pytest.mark.parametrize("seed", [*range(30), 87, 121, 183, 287, 423, 1070])
def test_hard_problems(check, seed):
    check(seed)


def powers(x, degree):
    noise = np.random.default_rng(0).normal(size=len(x))
    return np.vander(x, degree + 1)[:, :-1], np.sin(np.arange(len(x)) / 10) + 0.1 * noise


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("x", "degree"), [(YEARS, 3), (YEARS, 4), (YEARS, 5), (SECONDS, 4)])
def test_a_lasso_of_raw_powers_is_optimal(x, degree, fit_intercept, l1_ratio):
    X, y = powers(x, degree)
    oracle, alphas = Oracle(X, y, None, fit_intercept), [1, 1e-3, 1e-6, 1e-9, 1e-12, 1e-20, 0]
    options = {"fit_intercept": fit_intercept, "l1_ratio": l1_ratio}
    for source in [(X, y), (sparse.csc_array(X), y), (tf.gram(X, y), None)]:
        path = tf.lasso_path(*source, alphas, **options)
        for coef, intercept, alpha in zip(path.coef, path.intercept, alphas, strict=True):
            assert oracle.excess(coef, alpha, l1_ratio) < 1e-6
            oracle.assert_centred(coef, intercept)


def test_a_path_through_many_columns_and_raw_powers_ends_at_least_squares():
    rng = np.random.default_rng(0)
    X, y = powers(np.linspace(2000, 2020, 1000), 5)
    X = np.hstack([X, rng.normal(size=(len(y), 200))])
    y += np.sin((X[:, 4] - 2000) / 2)
    path = tf.lasso_path(X, y, [1e-2, 1e-8, 1e-14, 0], l1_ratio=0.5)
    assert_allclose(np.sum((path.predict(X)[:, -1] - y) ** 2), tf.solve(X, y).rss, rtol=1e-4)


@pytest.mark.parametrize("n_empty", [0, 250])
def test_lasso_folds_and_estimators_of_raw_powers(n_empty):
    X, y = powers(YEARS, 4)
    padded, fold = np.pad(X, [(0, 0), (0, n_empty)]), np.arange(len(y)) % 2
    fit = tf.lasso_cv(padded, y, [(fold == 0, fold == 1)], alphas=[1e-2, 1e-14])
    alone = tf.lasso(X[::2], y[::2], 1e-14)
    assert_allclose(fit.mse_path[1], np.mean((alone.predict(X) - y)[1::2] ** 2), rtol=1e-4)
    for coef in (fit.coef, Lasso(fit.alpha).fit(padded, y).coef_):
        assert Oracle(X, y).excess(coef[:4], fit.alpha) < 1e-6


@pytest.mark.parametrize("x", [YEARS, SECONDS])
def test_ridge_of_raw_powers(x):
    X, y = powers(x, 4)
    oracle, penalties = Oracle(X, y), np.array([1e-20, 1e-10, 1.0, 1e10])
    path, model = tf.ridge_path(X, y, penalties), RidgeCV(len(y) * penalties).fit(X, y)
    assert_allclose(path.coef, np.array(list(map(oracle.ridge, penalties)), float), rtol=1e-5)
    assert_allclose(model.coef_, oracle.ridge(model.alpha_ / len(y)).astype(float), rtol=1e-5)
