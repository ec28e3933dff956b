"""Least squares on Dask arrays held in memory, under the threaded scheduler."""

from functools import partial

import numpy as np

from .. import linear
from ..case import Accuracy, Call, Case, Data, Speedup
from ..datasets import dense

N_PARTITIONS = 16


def partitioned(scale: float) -> Data:
    import dask.array as da

    data = dense(scale, (2_000_000, 50))
    rows = len(data.y) // N_PARTITIONS
    data.dask_X = da.from_array(data.X, chunks=(rows, -1), name=False).persist()
    data.dask_y = da.from_array(data.y, chunks=rows, name=False).persist()
    data.ridge = 0.0
    return data


def solve(data: Data) -> Call:
    from tamfast.dask import gram

    return Call(lambda: gram(data.dask_X, data.dask_y).solve(), linear.coefficients)


def dask_ml(data: Data, solver: str) -> Call:
    from dask_ml.linear_model import LinearRegression

    # A huge C removes the penalty.
    model = LinearRegression(solver=solver, C=1e12)
    return Call(lambda: model.fit(data.dask_X, data.dask_y), linear.coefficients)


def dask_lstsq(data: Data) -> Call:
    import dask.array as da

    X = data.dask_X.map_blocks(
        lambda block: np.column_stack([block, np.ones(len(block))]),
        chunks=(data.dask_X.chunks[0], (data.X.shape[1] + 1,)),
    ).persist()
    return Call(lambda: da.linalg.lstsq(X, data.dask_y)[0].compute())


CASES = [
    Case(
        "solve-2000000x50", partitioned, solve,
        Accuracy("MSE", linear.mean_squared_error, margin=1e-12),
        {f"dask-ml {solver}": partial(dask_ml, solver=solver) for solver in ("lbfgs", "newton")}
        | {"dask lstsq": dask_lstsq},
        (Speedup(5),), linear.gram_work,
    ),
]  # fmt: skip
