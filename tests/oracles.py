"""Slow, plain references, and data sets that several test modules share."""

import itertools
import json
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


def exact_least_squares(X, y, penalty=0.0, weights=None, fit_intercept=True):
    """(coef, intercept) of a regular system with a diagonal penalty, in rational arithmetic."""
    from fractions import Fraction

    exact = np.vectorize(Fraction, otypes=[object])
    weights = exact(np.ones(len(X)) if weights is None else np.asarray(weights, float))
    rows = exact(np.column_stack([X, np.ones((len(X), int(fit_intercept))), y]).astype(float))
    system = (rows.T * weights)[:-1] @ rows
    for j, value in enumerate(np.broadcast_to(penalty, X.shape[1])):
        system[j, j] += weights.sum() * Fraction(float(value))
    for j in range(len(system)):
        system[j] /= system[j, j]
        for i in set(range(len(system))) - {j}:
            system[i] -= system[i, j] * system[j]
    theta = system[:, -1].astype(float)
    return theta[: X.shape[1]], theta[-1] if fit_intercept else 0.0
