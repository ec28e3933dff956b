"""Fits of Dask arrays and frames held in memory, under the threaded scheduler."""

from functools import partial

import numpy as np

from .. import frames, linear
from ..case import Accuracy, Call, Case, Data, Speedup
from ..datasets import dense, smooth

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


def partitioned_frame(scale: float) -> Data:
    import dask.dataframe as dd

    data = smooth(scale, 2_000_000, 8)
    data.dask_train = dd.from_pandas(data.train, npartitions=N_PARTITIONS).persist()
    return data


def fit_frame(data: Data) -> Call:
    from tamfast.dask import fit

    return Call(
        lambda: fit(frames.new_model(data), data.dask_train), lambda model: model.predict(data.test)
    )


def predict_frame(data: Data) -> Call:
    from tamfast.dask import predict

    model = frames.fit(data).run()
    return Call(lambda: predict(model, data.dask_train).compute(), np.asarray)


def training_rmse(data: Data, prediction: np.ndarray) -> float:
    return float(np.sqrt(np.mean((prediction - data.train["y"].to_numpy()) ** 2)))


CASES = [
    Case(
        "solve-2000000x50", partitioned, solve,
        Accuracy("MSE", linear.mean_squared_error, margin=1e-12),
        {f"dask-ml {solver}": partial(dask_ml, solver=solver) for solver in ("lbfgs", "newton")}
        | {"dask lstsq": dask_lstsq},
        (Speedup(5),), linear.gram_work,
    ),
    Case(
        "frame-fit-2000000x8", partitioned_frame, fit_frame, Accuracy("RMSE", frames.rmse),
        work=frames.one_read,
    ),
    Case(
        "frame-predict-2000000x8", partitioned_frame, predict_frame,
        Accuracy("RMSE", training_rmse), work=frames.one_read,
    ),
]  # fmt: skip
