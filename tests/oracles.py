"""Slow, plain references, and data sets that several test modules share."""

import itertools
import json
import math
import os
from pathlib import Path

import numpy as np
import pytest

NIST_CEILINGS = {
    "Norris": 14.1,
    "Pontius": 13.5,
    "NoInt1": 14.7,
    "NoInt2": 15.0,
    "Filip": 7.9,
    "Longley": 14.6,
    "Wampler1": 15.0,
    "Wampler2": 13.2,
    "Wampler3": 15.0,
    "Wampler4": 15.0,
    "Wampler5": 15.0,
}


def nist(name):
    """X, y and the record of a NIST set, from the folder named by TAMFAST_NIST_DIR."""
    if "TAMFAST_NIST_DIR" not in os.environ:
        pytest.skip("TAMFAST_NIST_DIR does not name the folder of NIST sets")
    record = json.loads((Path(os.environ["TAMFAST_NIST_DIR"]) / f"{name}.json").read_text())
    X = np.array(record["x"], float)
    if record["degree"] is not None:
        X = np.vander(X[:, 0], record["degree"] + 1, increasing=True)[:, 1:]
    return X, np.array(record["y"], float), record


def correct_digits(found, certified):
    """The fewest digits of any entry; absolute where the certified value is zero."""
    certified = np.array(certified, float)
    errors = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(errors.max(), 1e-15))


def factorial(n_rows=16):
    """Three centred, orthogonal columns of +-1."""
    return np.tile(list(itertools.product([-1.0, 1.0], repeat=3)), (n_rows // 8, 1)).T


def regression(rng, n_rows, n_columns, noise=1.0):
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=n_columns)
    return X, X @ rng.normal(size=n_columns) + 3 + noise * rng.normal(size=n_rows)


def penalty_matrix(penalty, n_columns):
    return np.asarray(penalty) if np.ndim(penalty) == 2 else np.eye(n_columns) * penalty


def least_squares(X, y, penalty=0.0, weights=None, fit_intercept=True):
    """(coef, intercept) of least norm, by the SVD of the rows stacked on the penalty's root."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    x_mean = np.average(X, axis=0, weights=weights) * fit_intercept
    y_mean = np.average(y, axis=0, weights=weights) * fit_intercept
    values, vectors = np.linalg.eigh(weights.sum() * penalty_matrix(penalty, X.shape[1]))
    root = (vectors * np.sqrt(np.where(values > 1e-14 * values.max(), values, 0))).T
    stacked = np.vstack([((X - x_mean).T * np.sqrt(weights)).T, root])
    right = np.concatenate(
        [((y - y_mean).T * np.sqrt(weights)).T, np.zeros((len(root), *y.shape[1:]))]
    )
    coef = np.linalg.lstsq(stacked, right, rcond=1e-11)[0].T
    return coef, y_mean - coef @ x_mean


def _integers(values):
    """Whole numbers, and the denominator that they share."""
    ratios = [value.as_integer_ratio() for value in values]
    common = math.lcm(*(denominator for _, denominator in ratios))
    return np.array([n * (common // denominator) for n, denominator in ratios], object), common


def _eliminate(system, order):
    """Fraction-free Gauss-Jordan on semidefinite whole numbers: pivots, and their common value."""
    kept, previous = [], 1
    for j in order:
        if pivot := system[j, j]:
            row = system[j].copy()
            system[:] = (system * pivot - np.outer(system[:, j], row)) // previous
            system[j], previous = row, pivot
            kept.append(j)
    return kept, previous


def exact_solution(X, y, penalty=0.0, weights=None, fit_intercept=True):
    """In exact arithmetic: theta (k, d + 1) of least norm, and the largest independent columns."""
    n, d = X.shape
    weights, _ = _integers(np.ones(n) if weights is None else np.asarray(weights, float))
    columns = np.column_stack([X, np.full(n, float(fit_intercept)), y]).astype(float)
    rows, units = (np.array(part, object) for part in zip(*map(_integers, columns.T), strict=True))
    penalty, common = _integers(penalty_matrix(penalty, d).astype(float).ravel())
    system = (rows[: d + 1] * weights) @ rows.T * common
    system[:d, :d] += weights.sum() * penalty.reshape(d, d) * np.outer(units[:d], units[:d])
    system //= np.array([[math.gcd(*row) or 1] for row in system], object)
    sizes = np.abs(X - X[0] * fit_intercept).max(axis=0)
    kept, divisor = _eliminate(system, [d, *np.argsort(-sizes)])
    # Each column is now a dropped column's or a target's coefficients on the kept columns.
    system *= units[: d + 1, None]
    thetas, dropped = system[:, d + 1 :], [j for j in range(d) if j not in kept]
    if dropped:
        null = system[:, dropped]
        null[dropped, range(len(dropped))] = -divisor * units[dropped]
        null //= np.array([math.gcd(*column) for column in null.T], object)
        projection = null[:d].T @ np.hstack([null, thetas])[:d]
        _, multiple = _eliminate(projection, range(len(dropped)))
        thetas = thetas * multiple - null @ projection[:, len(dropped) :]
        divisor *= multiple
    return (thetas / (divisor * units[d + 1 :])).T.astype(float), [j for j in kept if j < d]


def exact_least_squares(X, y, penalty=0.0, weights=None, fit_intercept=True):
    """(coef, intercept) of `exact_solution`, for one target."""
    theta = exact_solution(X, y, penalty, weights, fit_intercept)[0][0]
    return theta[:-1], theta[-1]
