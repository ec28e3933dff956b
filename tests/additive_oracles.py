"""Dense references for additive models, and data for their tests."""

import numpy as np
from scipy.interpolate import BSpline


def unit(x, like=None):
    like = x if like is None else like
    return 2 * (x - like.min()) / np.ptp(like) - 1


def b_splines(u, k=10, deg=3, clamped=False):
    knots = -1 + 2 * np.arange(-deg, k + deg + 1) / k
    if clamped:
        knots, u = knots.clip(-1, 1), u.clip(-1, 1 - 1e-6)
    return BSpline(knots, np.eye(k + deg), deg)(u)


def difference_penalty(size, order=2):
    root = np.diff(np.eye(size), order, axis=0)
    return root.T @ root


def row_kronecker(a, b):
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)


def dense_model(blocks, weights=None, ridge=0.0, intercept_penalty=0.0):
    """The design with its intercept first, and nP, from (basis, penalty) pairs."""
    from scipy.linalg import block_diag

    n_rows = len(blocks[0][0])
    design = np.column_stack([np.ones(n_rows), *(basis for basis, _ in blocks)])
    penalty = block_diag(
        intercept_penalty, *(p * np.eye(b.shape[1]) if np.ndim(p) < 2 else p for b, p in blocks)
    )
    total = n_rows if weights is None else weights.sum()
    return design, total * (penalty + ridge * np.eye(len(penalty)))


def hat_matrix(blocks, weights=None, **options):
    design, penalty = dense_model(blocks, weights, **options)
    weighted = design.T * (1 if weights is None else weights)
    return design @ np.linalg.pinv(weighted @ design + penalty, 1e-13, hermitian=True) @ weighted


def sample_frame(n_rows=300, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    x, z, v = rng.uniform(size=(3, n_rows)) * [[1], [10], [2]]
    level = rng.integers(0, 3, n_rows)
    y = np.sin(6 * x) + (z / 5 - 1) ** 2 + v / 2 + level + noise * rng.normal(size=n_rows)
    kind, site = (
        np.array(["a", "b", "c"])[level],
        rng.choice(["north", "south"], n_rows, p=[0.7, 0.3]),
    )
    return {"x": x, "z": z, "v": v, "level": level, "kind": kind, "site": site, "y": y}


def rows_of(frame, rows):
    return {name: column[rows] for name, column in frame.items()}
