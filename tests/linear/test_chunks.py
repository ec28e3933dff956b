import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import NIST_CEILINGS, correct_digits, least_squares, nist, regression

import tamfast as tf


@given(cuts=st.lists(st.integers(0, 9000), max_size=8), dummies=st.booleans())
def test_any_chunking_gives_the_one_shot_answer(cuts, dummies):
    rng = np.random.default_rng(0)
    X, y = regression(rng, 9000, 12)
    if dummies:
        X[:, :3] = np.eye(3)[np.arange(9000) // 3000]
    weights = rng.uniform(size=9000) * (np.arange(9000) // 3000 != 1)
    chunks = zip(*(np.split(part, sorted(cuts)) for part in (X, y, weights)), strict=True)
    gram = tf.Gram.from_chunks(chunks)
    assert gram.n_rows == 6000
    assert_allclose(gram.solve().coef, least_squares(X, y, 0, weights)[0], atol=1e-10)


@pytest.mark.parametrize("name", NIST_CEILINGS)
def test_nist_five_rows_at_a_time(name):
    X, y, record = nist(name)
    chunks = [(X[i : i + 5], y[i : i + 5]) for i in range(0, len(y), 5)]
    has_intercept = record["intercept"]
    for gram in (tf.Gram.from_chunks(chunks), sum(tf.gram(*chunk) for chunk in chunks)):
        fit = gram.solve(fit_intercept=has_intercept)
        found = np.append([fit.intercept] * has_intercept, fit.coef)
        assert correct_digits(found, record["certified_coef"]) >= 5


def test_mixed_chunks_and_a_reused_buffer(rng, capsys):
    X, y = regression(rng, 40, 3)
    frame = pd.DataFrame(X, columns=list("abc"))

    def chunks():
        yield [], []
        yield frame[:10], y[:10]
        yield frame[10:20][list("cab")], y[10:20], 1
        yield scipy.sparse.csr_array(X[20:30]), y[20:30]
        yield np.full((2, 3), np.nan), [1, 2], [0, 0]
        buffer = np.empty((5, 3))
        for start in (30, 35):
            buffer[:] = X[start : start + 5]
            yield buffer, y[start : start + 5]

    gram = tf.Gram.from_chunks(chunks(), progress=True)
    assert gram.feature_names == list("abc")
    assert_allclose(gram.solve().coef, least_squares(X, y)[0])
    assert "42.0 rows" in capsys.readouterr().err


@pytest.mark.parametrize("n_rows", [10, 9000])
def test_errors_name_the_chunk(rng, n_rows):
    X, y = regression(rng, n_rows, 2)
    frame, holed = pd.DataFrame(X), np.where(np.arange(n_rows) == 4, np.nan, y)
    for bad, message in [
        ((X, holed), "y has a missing value .* row 4"),
        ((X, y, -np.ones(n_rows)), "sample_weight is -1"),
        ((X[:, :1], y), r"it has \(1, 1\) columns"),
        ((frame.assign(extra=1), y), "cannot add Grams of different columns"),
        (X, "a chunk must be a tuple"),
    ]:
        with pytest.raises((ValueError, TypeError), match=f"chunk 1: {message}"):
            tf.Gram.from_chunks([(frame, y), bad])
    with pytest.raises(ValueError, match="no rows"):
        tf.Gram.from_chunks([])


@pytest.mark.parametrize("penalty", [0.0, 0.3, np.diag([0, 0, 0, 2.0])])
def test_ready_products(rng, penalty):
    X, y = rng.normal(size=(3, 50, 4)), rng.normal(size=(3, 50, 2))
    X[1, :, 0], X[2, :, 1] = 3 * X[1, :, 2], 0
    xtx, xty = X.swapaxes(1, 2) @ X, X.swapaxes(1, 2) @ y
    expected = [
        least_squares(*one, penalty, fit_intercept=False)[0] for one in zip(X, y, strict=True)
    ]
    for found, product in zip(tf.cross_products(X, y), (xtx, xty), strict=True):
        assert_allclose(found, product, atol=1e-12)
    solve = tf.solve_products
    assert_allclose(solve(xtx, xty, penalty, total_weight=50), expected, atol=1e-12)
    assert_allclose(solve(xtx[0], xty[0, :, 0], 50 * penalty), expected[0][0])


@pytest.mark.parametrize(
    ("xtx", "message"),
    [
        ([[1, 2], [2, 1]], "semi-definite"),
        ([[1, 0.5], [0, 1]], "symmetric"),
        ([[np.nan, 0], [0, 1]], "finite"),
        (np.eye(3), "xty has the shape"),
    ],
)
def test_refuses_what_are_not_products(xtx, message):
    with pytest.raises(ValueError, match=message):
        tf.solve_products(xtx, [1, 1])
