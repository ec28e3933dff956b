import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracles import regression

import tamfast as tf
from tamfast.data.frames import as_seconds


def named(X):
    return {f"x{j}": column for j, column in enumerate(X.T)}


def unaligned(X):
    records = np.zeros(X.shape, [("pad", "u1"), ("value", "f8")])
    records["value"] = X
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "row slice": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "list": lambda X: X.tolist(),
    "unmasked": np.ma.array,
    "decimals": lambda X: np.vectorize(decimal.Decimal, otypes=[object])(X),
    "dict": named,
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).convert_dtypes(),
    "mixed": lambda X: pd.DataFrame(X).astype({0: "int8", 1: "float32", 2: "uint16[pyarrow]"}),
    "polars": lambda X: pl.DataFrame(named(X)),
    "arrow": lambda X: pa.concat_tables([pa.table(named(X[:9])), pa.table(named(X[9:]))]),
    "record batch": lambda X: pa.record_batch(named(X)),
    **{code: lambda X, code=code: X.astype(code) for code in [*"efgbhilqBHILQ", ">f8", ">i4"]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_bits(rng, layout):
    X, y = rng.integers(0, 100, (700, 11)).astype(float), rng.normal(size=700)
    labels = rng.integers(0, 3, 700)
    for group in (None, labels):
        clean, fit = tf.solve(X, y, group=group), tf.solve(LAYOUTS[layout](X), y, group=group)
        assert_array_equal(fit.coef, clean.coef)
        assert_array_equal(
            fit.predict(LAYOUTS[layout](X), group=group), clean.predict(X, group=group)
        )


def test_booleans_and_read_only_memory_maps(rng, tmp_path):
    X, y = rng.random((300, 4)) < 0.5, rng.integers(0, 9, 300)
    np.save(tmp_path / "X.npy", X)
    y.setflags(write=False)
    fit = tf.solve(np.load(tmp_path / "X.npy", mmap_mode="r"), y, sample_weight=y)
    assert_array_equal(fit.coef, tf.solve(X * 1.0, y * 1.0, sample_weight=y * 1.0).coef)


@pytest.mark.parametrize("order", "CF")
def test_more_than_two_to_the_31_elements(tmp_path, order):
    n_rows = 2**31 // 16 + 4096
    X = np.memmap(tmp_path / "X", np.int8, "w+", shape=(n_rows, 16), order=order)
    y = np.memmap(tmp_path / "y", np.int8, "w+", shape=n_rows)
    X[-50:, -1], y[-50:] = np.arange(50), 2 * np.arange(50)
    fit = tf.solve(X, y, penalty=1e-9)
    assert_allclose(fit.coef, 2 * np.eye(16)[-1], atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1025, 9), (3, 513), (40_000, 7)])
def test_a_prediction_does_not_depend_on_the_rows_around_it(rng, shape, simd_level):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    for fit in tf.solve(X, y, 0.1), tf.sgd(X, y):
        predictions = fit.predict(X)
        assert_allclose(predictions, X @ fit.coef + fit.intercept, atol=1e-12)
        assert_array_equal(fit.predict(X[-9:]), predictions[-9:])


@pytest.mark.parametrize("n_rows", [3, 5000])
@pytest.mark.parametrize("dtype", ["float64", "int64", "int8"])
def test_a_null_is_a_missing_value_in_every_library(n_rows, dtype):
    table = pa.table({"x": pa.array([1, None] + [2] * (n_rows - 2), dtype)})
    for frame in table, pl.DataFrame(table), table.to_pandas(types_mapper=pd.ArrowDtype):
        with pytest.raises(ValueError, match=r"\(NaN\) in column 'x', row 1"):
            tf.solve(frame, np.ones(n_rows))


@pytest.mark.parametrize("dtypes", ["Qq", "if", "hf", "ef", "?d"])
def test_a_short_arrow_table_of_mixed_types_keeps_its_values(dtypes, rng):
    X = np.column_stack([rng.integers(0, 2, 50), rng.integers(-99, 0, 50)])
    X[:, 0] *= {"Q": 2**62, "i": 2**24 + 1, "h": 2**15 - 1}.get(dtypes[0], 1)
    table = pa.table({"a": X[:, 0].astype(dtypes[0]), "b": X[:, 1].astype(dtypes[1])})
    y = rng.normal(size=50)
    assert_array_equal(tf.solve(table, y).coef, tf.solve(X * 1.0, y).coef)


def test_repeated_column_names_are_refused():
    with pytest.raises(ValueError, match="2 columns named 'x'"):
        tf.solve(pd.DataFrame(np.eye(2), columns=["x", "x"]), [1, 2])


def test_dates_among_a_small_frames_numbers_are_refused():
    frame = pl.DataFrame({"x": [1.0, 2.0], "day": np.array([1, 2], "M8[D]")})
    with pytest.raises(TypeError, match="column 'day' holds dates"):
        tf.solve(frame, [1, 2])


def test_frames_are_matched_by_name(rng):
    X, y = regression(rng, 30, 3)
    fit = tf.solve(pd.DataFrame(named(X)), pl.Series(y))
    shuffled = pl.DataFrame(named(X)).select("x2", "x0", "x1", other=pl.lit("text"))
    assert_array_equal(fit.predict(shuffled), fit.predict(X))
    with pytest.raises(ValueError, match="no column 'x1'; did you mean 'X1'"):
        fit.predict(shuffled.rename({"x1": "X1"}))


@pytest.mark.parametrize(
    "convert",
    [
        np.array,
        list,
        lambda labels: np.array(labels, object),
        lambda labels: np.array(labels).repeat(2)[::2],
        pd.Series,
        lambda labels: pd.Series(labels, dtype="category"),
        pd.Categorical,
        pl.Series,
        lambda labels: pa.chunked_array([labels]),
        lambda labels: pa.chunked_array([labels]).dictionary_encode(),
    ],
)
@pytest.mark.parametrize("levels", [["a", "a long label", "é"], [-3, 0, 10**12], [0.5, 1.0, 2.0]])
def test_group_labels_of_any_kind(rng, convert, levels):
    codes = rng.permutation(30) % 3
    labels = convert([levels[code] for code in codes])
    fit = tf.solve(np.empty((30, 0)), codes, group=labels)
    assert fit.groups == levels
    assert_array_equal(fit.predict(np.empty((30, 0)), group=labels), codes)


def test_many_distinct_labels(rng):
    labels = rng.permutation(20_000).repeat(2) * 1024
    fit = tf.solve(np.empty((40_000, 0)), labels, group=labels)
    assert_array_equal(fit.intercept, np.arange(20_000) * 1024)


@pytest.mark.parametrize("layout", ["fortran", "strided", "f", "i", "polars"])
def test_tall_data_is_not_copied(rng, layout):
    X, y = regression(rng, 100_000, 20)
    X = LAYOUTS[layout](X)
    tf.solve(X, y)
    tracemalloc.start()
    tf.solve(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000  # X has 8 MB or more.


def test_wide_ridge_works_on_the_small_system(rng):
    X, y = regression(rng, 100, 20_000)
    tracemalloc.start()
    fit = tf.solve(X, y, 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert_allclose(X.T @ (y - fit.predict(X)) / 100, 0.5 * fit.coef, atol=1e-12)


def spoiled(shape, index, value=np.nan):
    values = np.random.default_rng(0).normal(size=shape) ** 2
    values[index] = value
    return values


X, y = regression(np.random.default_rng(0), 9, 2)
BAD_INPUT = [
    ({"X": spoiled((9, 2), (4, 1))}, r"missing value \(NaN\) in column 1, row 4"),
    ({"X": spoiled((9, 300), (4, 17), -np.inf)}, r"infinite value \(-inf\) in column 17, row 4"),
    ({"X": scipy.sparse.csc_array(spoiled((9, 2), (4, 1)))}, "column 1, row 4"),
    ({"X": pl.DataFrame({"a": [1, None] + [2] * 7})}, "column 'a', row 1"),
    ({"X": pd.DataFrame({"a": pd.array([True, None] + [False] * 7)})}, "column 'a', row 1"),
    ({"X": spoiled((2, 9, 2), (1, 4, 0)), "y": [y, y]}, "column 0, row 4 of problem 1"),
    ({"X": spoiled((90_000, 2), (77_777, 0)), "y": np.ones(90_000)}, "row 77777"),
    ({"y": spoiled(9, 3, np.inf)}, "y has an infinite value .* in row 3"),
    ({"X": np.eye(9, 300), "y": spoiled(9, 3)}, "y has a missing value .* in row 3"),
    ({"y": y[:8]}, "y has 8 entries but X has 9 rows"),
    ({"y": None}, "y is None"),
    ({"X": X[:0], "y": y[:0]}, "no rows"),
    ({"X": [[1, 2], [3]]}, "rectangular"),
    ({"X": {"a": y, "b": y[:3]}}, "'b' has 3 rows but 'a' has 9"),
    ({"X": np.ma.masked_greater(X, X.max() - 1e-9)}, "masked value"),
    ({"sample_weight": spoiled(9, 2, -1)}, "sample_weight is -1.0 in row 2"),
    ({"sample_weight": spoiled(9, 2)}, "sample_weight is nan in row 2"),
    ({"sample_weight": np.zeros(9)}, "every sample_weight is zero"),
    ({"sample_weight": np.ones(3)}, "sample_weight has 3 entries"),
    ({"X": X * 1e-300, "y": y * 1e300}, "overflow"),
]


@pytest.mark.parametrize(("changes", "message"), BAD_INPUT)
def test_bad_rows(changes, message):
    with pytest.raises(ValueError, match=message):
        tf.solve(**{"X": X, "y": y, **changes})
    if "problem" not in message:
        with pytest.raises(ValueError, match=message):
            tf.gram(**{"X": X, "y": y, **changes}).solve()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"penalty": -1.0}, "must not be negative"),
        ({"penalty": [1, -1]}, "must not be negative"),
        ({"penalty": np.nan}, "must be finite"),
        ({"penalty": [1, 2, 3]}, r"shape \(3,\)"),
        ({"penalty": [[1, 1], [0, 1]]}, "symmetric"),
        ({"penalty": [[1, 2], [2, 1]]}, "semi-definite"),
        ({"penalty": [[0, 1], [1, 0]]}, "semi-definite"),
        ({"group": [1, 2]}, "group has 2 entries"),
        ({"group": ["a", None] + ["b"] * 7}, "missing value in row 1"),
        ({"group": spoiled(9, 5)}, "missing value in row 5"),
    ],
)
def test_bad_options(changes, message):
    with pytest.raises(ValueError, match=message):
        tf.solve(X, y, **changes)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (X + 1j, "complex"),
        (X.astype(str), "text"),
        (X.astype(str).astype(object), "text"),
        (pd.DataFrame({"a": list("abcdefghi")}), "column 'a' holds text"),
    ],
)
def test_values_that_are_not_real_numbers(values, message):
    with pytest.raises(TypeError, match=message):
        tf.solve(values, y)


def test_a_gram_too_large_for_memory_is_refused_with_its_size():
    huge = np.broadcast_to(0.0, (2_000_000, 1_000_000))
    for function in (tf.gram, tf.solve):
        with pytest.raises(MemoryError, match="1,000,002 x 1,000,002 Gram of 8,000.0 GB"):
            function(huge, huge[:, 0])


def test_bad_rows_to_predict():
    fit, grouped = tf.solve(X, y), tf.solve(X, y, group=[0] * 9)
    with pytest.raises(ValueError, match="column 1, row 4"):
        fit.predict(spoiled((9, 2), (4, 1)))
    with pytest.raises(ValueError, match="1 columns but the fit has 2"):
        fit.predict(X[:, :1])
    with pytest.raises(ValueError, match="unseen label 7 in row 8"):
        grouped.predict(X, group=[0] * 8 + [7])
    with pytest.raises(ValueError, match="group="):
        grouped.predict(X)
    assert fit.predict(X[:0]).shape == (0,)


def test_groups_keyed_by_a_frame():
    keys = pl.DataFrame({"a": list("xxxxyyyyy"), "b": [1, 1, 2, 2, 1, 1, 1, 1, 1]})
    fit = tf.solve(X[:, :0], y, group=keys)
    assert fit.groups == [("x", 1), ("x", 2), ("y", 1)]
    assert_allclose(fit.intercept, [y[:2].mean(), y[2:4].mean(), y[4:].mean()])


@pytest.mark.parametrize("missing", [None, np.nan, pd.NaT, pd.NA])
def test_times_held_as_objects(missing):
    day = pd.Timestamp("1970-01-02")
    for time in [
        day, day.date(), day.to_period("D"), day - pd.Timestamp(0),
        day.tz_localize("UTC").tz_convert("Asia/Tokyo"), day.to_pydatetime(),
    ]:  # fmt: skip
        assert_array_equal(as_seconds(np.array([missing, time], object)), [np.nan, 86400])
