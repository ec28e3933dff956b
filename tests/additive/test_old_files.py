"""Every release must open these files. They and their expected results are never rewritten."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tamfast as tf
from tamfast.additive.storage.container import VERSION

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.mark.parametrize("version", [*range(1, VERSION + 1), "1-factors"])
def test_a_file_of_each_version_predicts_and_updates_as_when_it_was_saved(version):
    expected = json.loads((FIXTURES / f"version-{version}.json").read_text())
    frame = {name: np.array(c["values"], c["dtype"]) for name, c in expected["frame"].items()}
    model = tf.load(FIXTURES / f"version-{version}.tamfast")
    assert_allclose(model.predict(frame), expected["predictions"], rtol=1e-9)
    assert_allclose(model.predict_interval(frame), expected["intervals"], rtol=1e-5)
    model.partial_fit(frame, forget=0.5)
    assert_allclose(model.predict(frame), expected["predictions_after_partial_fit"], rtol=1e-5)
