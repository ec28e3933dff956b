import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import tamfast as tf
from tamfast.effects import Spline
from tamfast.sklearn import AdditiveRegressor


@pytest.fixture
def data(rng):
    columns = {"y": rng.uniform(0, 3, 300), "town": rng.choice(["a", "b"], 300)}
    truth = np.sin(2 * columns["y"]) + (columns["town"] == "b")
    return columns, truth + 0.1 * rng.normal(size=300), truth


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("formula", [None, "s(y) + c(town)", "y ~ s(y) + c(town)"])
def test_equals_the_additive_model_even_with_a_column_named_y(library, formula, data):
    columns, y, truth = data
    frame = library.DataFrame(columns)
    predictions = AdditiveRegressor(formula).fit(frame, y).predict(frame)
    model = tf.AdditiveModel("z ~ s(y) + c(town)").fit(columns | {"z": y})
    assert_allclose(predictions, model.predict(columns))
    assert_allclose(predictions, truth, atol=0.15)


def test_a_group_column_gets_no_term(data):
    columns, y, truth = data
    frame = pd.DataFrame(columns)
    model = AdditiveRegressor(group="town").fit(frame, y)
    assert list(model.model_.edf_) == ["intercept", "s(y)"]
    assert_allclose(model.predict(frame), truth, atol=0.2)


def test_cloning_keeps_the_terms_and_a_grid_search_finds_the_curve(data):
    columns, y, _ = data
    X = columns["y"][:, None]
    search = GridSearchCV(AdditiveRegressor(), {"formula": ["l(x0)", [Spline("x0", k=6)]]}, cv=3)
    best = search.fit(X, y).best_estimator_
    assert best.formula[0].k == 6
    assert_allclose(clone(best).fit(X, y).predict(X), best.predict(X))
