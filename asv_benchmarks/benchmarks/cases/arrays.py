"""`tf.solve` on dense arrays: speed, memory and the NIST reference sets."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np

import tamfast as tf

from .. import linear
from ..case import Accuracy, Call, Case, Ceiling, Data, Speedup, Unavailable
from ..datasets import dense, scaled

NIST_VARIABLE = "TAMFAST_NIST_DIR"
# Correct digits of the exact solution once the data are rounded to float64.
NIST_CEILINGS = {
    "Norris": 14.1, "Pontius": 13.5, "NoInt1": 14.7, "NoInt2": 15.0, "Filip": 7.9, "Longley": 14.6,
    "Wampler1": 15.0, "Wampler2": 13.2, "Wampler3": 15.0, "Wampler4": 15.0, "Wampler5": 15.0,
}  # fmt: skip


def tall(shape: tuple[int, int], over_quickest: float, over_sklearn: float | None = None) -> Case:
    peers = dict(linear.QUICKEST_RIDGE)
    targets = [Speedup(over_quickest, tuple(peers))]
    if over_sklearn:
        peers["sklearn"] = linear.estimator(linear.SKLEARN, "Ridge", "ridge")
        targets.append(Speedup(over_sklearn, ("sklearn",)))
    return Case(
        f"solve-{shape[0]}x{shape[1]}", partial(dense, shape=shape), linear.solve, linear.SOLVED,
        peers, tuple(targets), linear.gram_work,
    )  # fmt: skip


def batch(scale: float) -> Data:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((scaled(10_000, scale), 365, 20))
    return Data(X=X, y=1 + X.sum(axis=2) + rng.standard_normal(X.shape[:2]))


def solve_batch(data: Data) -> Call:
    return Call(lambda: tf.solve(data.X, data.y), linear.coefficients)


def batch_gradient(data: Data, answer: np.ndarray) -> float:
    residual = data.y - np.einsum("gnd,gd->gn", data.X, answer[:, :-1]) - answer[:, -1:]
    gradient, at_zero = (np.einsum("gnd,gn->gd", data.X, v) for v in (residual, data.y))
    return float(np.linalg.norm(gradient) / np.linalg.norm(at_zero))


def nist(scale: float, name: str) -> Data:
    if NIST_VARIABLE not in os.environ:
        raise Unavailable(f"{NIST_VARIABLE} does not name the folder of NIST sets")
    spec = json.loads((Path(os.environ[NIST_VARIABLE]) / f"{name}.json").read_text())
    X, y, certified = (np.array(spec[key], dtype=float) for key in ("x", "y", "certified_coef"))
    if spec["degree"]:
        X = np.vander(X[:, 0], spec["degree"] + 1, increasing=True)[:, 1:]
    return Data(X=X, y=y, certified=certified, intercept=spec["intercept"])


def solve_nist(data: Data) -> Call:
    return Call(
        lambda: tf.solve(data.X, data.y, fit_intercept=data.intercept),
        lambda fit: np.r_[fit.intercept, fit.coef] if data.intercept else fit.coef,
    )


def worst_relative_error(data: Data, answer: np.ndarray) -> float:
    return float(np.abs(answer / data.certified - 1).max())


CASES = [
    *(tall(shape, 3, 6) for shape in [(4_000_000, 5), (4_000_000, 10), (2_000_000, 17)]),
    *(tall(shape, 3, 6) for shape in [(2_000_000, 32), (1_000_000, 50)]),
    *(tall((1_000_000, width), 2.5, 6) for width in (51, 73, 100)),
    tall((100_000, 500), 1.3),
    tall((20_000, 2000), 1.05),
    Case(
        "solve-200x10", partial(dense, shape=(200, 10)), linear.solve, linear.SOLVED,
        {
            "numpy": linear.normal_equations,
            "scipy": partial(linear.normal_equations, solver=linear.cholesky_solve),
        },
        (Speedup(2),),
    ),
    Case(
        "batch-10000x365x20", batch, solve_batch,
        Accuracy("gradient", batch_gradient, limit=1e-10, agreement=1e-8),
        {"numpy": lambda data: Call(lambda: linear.batched_least_squares(data.X, data.y))},
        (Speedup(4),), linear.gram_work,
    ),
    *(
        Case(
            f"memory-1000000x100-{layout}", partial(dense, shape=(1_000_000, 100), layout=layout),
            linear.solve, linear.SOLVED, targets=(Ceiling(megabytes=20),), work=linear.gram_work,
            budget=0.5,
        )
        for layout in ("C", "fortran", "strided", "float32", "int32")
    ),
    *(
        Case(
            f"nist-{name}", partial(nist, name=name), solve_nist,
            Accuracy("relative error", worst_relative_error, limit=10 ** -min(12, ceiling - 1)),
            budget=0.05,
        )
        for name, ceiling in NIST_CEILINGS.items()
    ),
]  # fmt: skip
