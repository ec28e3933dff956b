import unittest
from unittest import mock

import numpy as np
import tam_host
import torch
from numpy.testing import assert_allclose
from tam.model import _math as own

import tamfast as tf


class TamHost(unittest.TestCase):
    def test_predictions_match(self):
        frame = tam_host.make_frame(2000)
        expected = tam_host.predict(tam_host.fit(frame), frame)
        with (
            tam_host.tamfast_backend(),
            mock.patch.object(tf, "cross_products", wraps=tf.cross_products) as gram,
            mock.patch.object(tf, "solve_products", wraps=tf.solve_products) as solve,
        ):
            model = tam_host.fit(frame)
        assert gram.called and solve.called
        assert_allclose(tam_host.predict(model, frame), expected, atol=1e-7)

    def test_weights_and_targets_match_with_no_copy(self):
        torch.manual_seed(0)
        for k in (1, 2):
            phi, y, weights = (torch.rand(3, 50, d, dtype=torch.float64) for d in (4, k, 1))
            arguments = phi, y, torch.eye(k, dtype=torch.float64) + 1, weights
            with mock.patch.object(tf, "cross_products", wraps=tf.cross_products) as gram:
                sums = tam_host.weighted_covariances(*arguments)
            assert np.shares_memory(gram.call_args.args[0], phi.numpy())
            torch.testing.assert_close(sums, own._compute_weighted_covariances(*arguments))
            system = *sums, torch.eye(4, dtype=torch.float64) / 100, 50
            assert_allclose(tam_host.solve_linear_system(*system), own.solve_linear_system(*system))
