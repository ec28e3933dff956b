import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit

from tamfast.data.design import Design
from tamfast.data.folds import read_folds
from tamfast.solvers.fold_sums import sum_folds

BOOTSTRAP = [(np.random.default_rng(i).integers(53, size=53), [1, 1, -2]) for i in range(4)]


def folds_of(cv, X, y, weights=None):
    return sum_folds(Design(X, y, weights), read_folds(cv, X, y, len(y)))[1]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("noise", [1, 1e-6])
@pytest.mark.parametrize(
    "cv", [5, TimeSeriesSplit(4), ShuffleSplit(12, random_state=0), LeaveOneOut(), BOOTSTRAP]
)
def test_folds_match_their_own_rows(cv, noise, form, rng):
    X, coef, weights = rng.normal(3, size=(53, 3)), rng.normal(size=(2, 3)), rng.uniform(1, 2, 53)
    y = X @ coef.T + 1 + noise * rng.normal(size=(53, 2))
    splits = cv if isinstance(cv, list) else (KFold(5) if cv == 5 else cv).split(X)
    for fold, (train, test) in zip(folds_of(cv, form(X), y, weights), splits, strict=True):
        Z = np.hstack([X, y])[train]
        assert_allclose(fold.train().centred(False), Z.T * weights[train] @ Z)
        errors = np.average((y - X @ coef.T - 1)[test] ** 2, axis=0, weights=weights[test])
        assert_allclose(fold.test_mse(coef, np.ones(2)), errors, rtol=1e-5)


def test_a_spike_in_the_test_rows_leaves_the_training_sums_alone(rng):
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    X[0, 0] = 1e12
    assert_allclose(folds_of(4, X, y)[0].train().centred()[:2, :2], 29 * np.cov(X[10:].T))


@pytest.mark.parametrize("cv", [4, KFold(4), TimeSeriesSplit(3)])
def test_contiguous_folds_need_no_index(cv):
    (cells,) = read_folds(cv, np.ones((20, 1)), None, 20)
    assert cells.order is None


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "between 2 and"),
        (7, "between 2 and"),
        ([], "no splits"),
        ([([0, 6], [1])], "names row 6"),
        ([([0.5], [1])], "row numbers"),
        ([([0, 1], [])], "no test rows"),
        ("five", "number of folds"),
    ],
)
def test_bad_folds_are_refused(cv, message):
    with pytest.raises((TypeError, ValueError), match=message):
        folds_of(cv, np.eye(6), np.arange(6))
