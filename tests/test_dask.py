import os

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracles import least_squares, regression

import tamfast as tf

distributed = pytest.importorskip("distributed")
import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

import tamfast.dask  # noqa: E402

UNEVEN = (0, 1, 300, 0, 2, 97, 50, 50, 400, 100)


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        yield connected


def test_uneven_blocks_and_a_worker_that_dies_midway(rng, client, tmp_path):
    X, y = regression(rng, 1000, 4)
    weights, marker = rng.uniform(size=1000) * (np.arange(1000) < 900), tmp_path / "died"

    def die_once(block):
        if len(block) == 97 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    blocks = da.from_array(X, chunks=(UNEVEN, 4)).map_blocks(die_once, meta=X[:0])
    gram = tamfast.dask.gram(blocks, da.from_array(y, chunks=333), weights)
    assert marker.exists()
    assert_allclose(gram.solve().coef, least_squares(X, y, 0, weights)[0], rtol=1e-11)


def test_additive_model_with_a_level_and_a_group_in_one_partition(rng, client, tmp_path):
    x, rows, marker = rng.uniform(size=1000), np.arange(1000), tmp_path / "died"
    frame = pd.DataFrame(
        {
            "x": x,
            "kind": np.where(rows < 980, rng.choice(["a", "b"], 1000), "rare"),
            "site": np.where((rows > 550) & (rows < 700), "once", "usual"),
            "w": rng.uniform(size=1000) * (rows != 0),
            "y": np.sin(6 * x) + 0.3 * rng.normal(size=1000),
        }
    )

    def read(start, stop):
        if stop - start == 97 and not marker.exists():
            marker.touch()
            os._exit(1)
        return frame[start:stop]

    stops = np.cumsum(UNEVEN)
    parts = dd.from_map(read, stops - UNEVEN, stops, meta=frame[:0])
    model, single = (tf.AdditiveModel("y ~ s(x) + c(kind)", group="site") for _ in range(2))
    lazy = tamfast.dask.predict(tamfast.dask.fit(model, parts, "w"), parts)
    model.partial_fit(frame.assign(y=0))
    assert marker.exists()
    found = lazy.compute()
    assert (found.name, list(found.index)) == ("y", list(rows))
    assert_allclose(found, single.fit(frame, "w").predict(frame), atol=1e-7)
    assert tamfast.dask.predict(model, parts).mean().compute() == pytest.approx(
        model.predict(frame).mean()
    )


def test_bad_frames_are_named():
    frame = dd.from_dict({"temp": [1, 2, 3, np.nan], "y": [1, 2, 3, 4]}, npartitions=2)
    with pytest.raises(ValueError, match="did you mean 'temp'"):
        tamfast.dask.fit(tf.AdditiveModel("y ~ l(tmp)"), frame)
    with pytest.raises(ValueError, match=r"partition 1: column 'temp' has a missing .* row 1"):
        tamfast.dask.fit(tf.AdditiveModel("y ~ l(temp)"), frame)


def test_split_columns_frames_and_bad_values(rng):
    X, y = regression(rng, 1000, 4)
    expected = least_squares(X, y)[0]
    assert_allclose(tamfast.dask.gram(da.from_array(X, chunks=(300, 3)), y).solve().coef, expected)
    sparse = da.from_array(X, chunks=(UNEVEN, 4)).map_blocks(scipy.sparse.csr_matrix)
    assert_allclose(tamfast.dask.gram(sparse, y).solve().coef, expected)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcd")).assign(y=y), npartitions=3)
    gram = tamfast.dask.gram(frame[list("abcd")], frame["y"])
    assert gram.feature_names == list("abcd")
    assert_allclose(gram.solve().coef, expected)
    X[305, 2] = np.nan
    with pytest.raises(ValueError, match=r"partition 1: .* column 2, row 5"):
        tamfast.dask.gram(da.from_array(X, chunks=(300, 4)), y)
    with pytest.raises(ValueError, match="y has 999 entries"):
        tamfast.dask.gram(da.from_array(X), y[1:])


def test_a_task_keeps_to_its_own_thread():
    tf.set_num_threads(4)
    assert tamfast.dask._reduce(lambda _: tf.get_num_threads(), max, range(20)) == 1
    assert tf.get_num_threads() == 4
