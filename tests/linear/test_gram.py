import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import exact_least_squares, least_squares, regression

import tamfast as tf


@pytest.mark.parametrize("n_rows", [1, 7, 8, 9, 255, 256, 257, 513, 1100])
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 8, 9, 17, 31, 131])
def test_matches_the_dense_product(rng, simd_level, n_rows, d):
    X, y = regression(rng, n_rows, d)
    weights = rng.uniform(size=n_rows)
    for layout in (X, np.asfortranarray(X), X.astype(np.float32), X.astype(np.float32, order="F")):
        gram, values = tf.gram(layout, y, weights), layout.astype(float)
        assert_allclose(gram.xtx, (values.T * weights) @ values, atol=1e-10)
        assert_allclose(gram.xty, (values.T * weights) @ y, atol=1e-9)


def test_adds_scales_and_pickles(rng):
    X, y = regression(rng, 90, 4)
    X[:30] += 5
    first, second = tf.gram(X[:30], y[:30]), tf.gram(X[30:], y[30:])
    total = pickle.loads(pickle.dumps(np.float64(0.5) * first + second))
    assert (total.form, total.n_rows, total.total_weight) == ("cross-products", 75, 75)
    expected = least_squares(X, y, 0.1, np.repeat([0.5, 1], [30, 60]))
    assert_allclose(total.solve(0.1).coef, expected[0], rtol=1e-12)
    assert_array_equal((0 * first + second).solve().coef, second.solve().coef)


def test_a_sum_that_would_be_ill_conditioned_is_a_factor(rng):
    X, y = regression(rng, 60, 2)
    X[30:] += 1e7
    parts = tf.gram(X[:30], y[:30]), tf.gram(X[30:], y[30:])
    assert [part.form for part in parts] == ["cross-products"] * 2
    assert sum(parts).form == "factor"
    assert_allclose(sum(parts).solve().coef, exact_least_squares(X, y)[0], rtol=1e-7)


def test_a_column_that_is_constant_in_each_part_only(rng):
    X, y = regression(rng, 60, 2)
    X[:, 1] = np.repeat([0.1, 0.3], 30)
    total = tf.gram(X[:30], y[:30]) + tf.gram(X[30:], y[30:])
    assert_allclose(total.solve().coef, least_squares(X, y)[0], rtol=1e-12)


def test_frames_add_by_column_name(rng):
    X, y = regression(rng, 40, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    total = tf.gram(frame[:20], y[:20]) + tf.gram(frame[20:][list("cab")], y[20:])
    assert_allclose(total.solve().coef, least_squares(X, y)[0])
    with pytest.raises(ValueError, match="different columns"):
        total + tf.gram(frame.rename(columns={"a": "z"}), y)


def test_refuses_what_is_not_a_sum_of_rows(rng):
    X, y = regression(rng, 10, 2)
    gram = tf.gram(X, y)
    with pytest.raises(ValueError, match="different shapes"):
        gram + tf.gram(X[:, :1], y)
    with pytest.raises(ValueError, match="not negative"):
        -1 * gram
    with pytest.raises(ValueError, match="no rows"):
        (0 * gram).solve()
