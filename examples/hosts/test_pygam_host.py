import unittest

import pygam
import pygam_host
from numpy.testing import assert_allclose


class PygamHost(unittest.TestCase):
    def test_predictions_and_intervals_match(self):
        X, y = pygam_host.make_data(2000)
        for name in ("LinearGAM", "PoissonGAM"):
            with self.subTest(name):
                own, ours = (
                    getattr(module, name)(tol=1e-7).fit(X, y, weights=1 + (X[:, 2] > 0.5))
                    for module in (pygam, pygam_host)
                )
                assert_allclose(ours.predict(X), own.predict(X), atol=1e-6)
                assert_allclose(ours.statistics_["edof"], own.statistics_["edof"], rtol=1e-6)
                assert_allclose(
                    ours.confidence_intervals(X), own.confidence_intervals(X), atol=1e-5
                )
