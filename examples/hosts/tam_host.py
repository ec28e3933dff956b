"""tam-ml with its Gram and solve steps handed to tamfast. Run it to see the speed-up."""

import contextlib
import sys
from unittest import mock

import numpy as np
import pandas as pd
import tam
import torch
from timing import compare

import tamfast as tf

# What tam-ml's solve is seen to add to the penalty's diagonal.
RIDGE = 1e-6


def weighted_covariances(phi, y_data, loss_L_star_L, sample_weights=None):
    """Φ'WΦ and Φ'Wy for each group. `numpy()` of a CPU tensor is a view, so Φ is not copied."""
    *batch, n_rows, d = phi.shape
    n_targets = y_data.shape[-1]
    products = tf.cross_products(
        phi.numpy().reshape(-1, n_rows, d),
        y_data.numpy().reshape(-1, n_rows, n_targets),
        None if sample_weights is None else sample_weights.numpy().reshape(-1, n_rows),
    )
    xtx, xty = (torch.from_numpy(part).to(phi.dtype).reshape(*batch, d, -1) for part in products)
    # As tam-ml does, the loss matrix scales both sides only if there is one target.
    return xtx * loss_L_star_L if n_targets == 1 else xtx, xty @ loss_L_star_L


def solve_linear_system(cov_X, cov_XY, penalty_M_star_M, n_samples):
    """All groups in one call."""
    penalty = penalty_M_star_M.to_dense().numpy() + RIDGE * np.eye(cov_X.shape[-1])
    coef = tf.solve_products(cov_X.numpy(), cov_XY.numpy(), penalty, total_weight=n_samples)
    return torch.from_numpy(coef).mT.to(cov_X.dtype)


@contextlib.contextmanager
def tamfast_backend():
    """Replaces the two functions in each of tam-ml's modules that has imported them."""
    steps = {
        "_compute_weighted_covariances": weighted_covariances,
        "solve_linear_system": solve_linear_system,
    }
    modules = [module for name, module in sys.modules.items() if name.startswith("tam.")]
    with contextlib.ExitStack() as patches:
        for module in modules:
            for name in steps.keys() & vars(module).keys():
                patches.enter_context(mock.patch.object(module, name, steps[name]))
        yield


def make_frame(n_rows):
    rng = np.random.default_rng(0)
    x, z, noise = rng.uniform(size=(3, n_rows))
    site = np.arange(n_rows) % 4
    return pd.DataFrame({"x": x, "z": z, "site": site, "y": np.sin(6 * x) + site * z + noise})


def fit(frame):
    return tam.StaticTAM("y ~ s(x, k=20) + f(z, m=10) + l(z)", group_col="site").fit(frame)


def predict(model, frame):
    return model.predict(frame)["Estimatedy"].to_numpy()


if __name__ == "__main__":
    frame = make_frame(200_000)
    compare(
        "tam-ml",
        lambda: fit(frame),
        tamfast_backend()(lambda: fit(frame)),
        lambda model: predict(model, frame),
    )
