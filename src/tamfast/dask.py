"""Fits on Dask collections: each partition is summed where it lies, and a tree adds the sums.

A task uses only the thread that Dask gave it. The tree is fixed by the number of partitions, so
the result does not depend on the workers or on the order in which they finish.
"""

import copy
import functools
import operator
import uuid
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from .additive.design.layout import Layout
from .additive.design.reader import Reader
from .additive.design.sample import Sample
from .additive.design.scaling import Scaling
from .additive.design.specification import Specification
from .additive.design.survey import Survey, survey_of
from .additive.design.table import Table
from .additive.fitting.chunks import require_gaussian, require_weight_column
from .additive.fitting.group_sums import add_rows, merge_groups, sum_parts
from .additive.fitting.solving import solve_sums
from .additive.model import AdditiveModel
from .data.chunks import naming
from .data.frames import Frame
from .data.threads import own_thread_only
from .linear.gram import Gram, gram_of, open_chunk
from .solvers.smoothing import GramStack

__all__ = ["fit", "gram", "predict"]

_FAN_IN = 8


def _on_partition(function: Callable[..., Any], index: int, *parts: Any) -> Any:
    with own_thread_only(), naming(f"partition {index}"):
        return function(*parts)


def _merge(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    """An empty partition may give None."""
    present = [result for result in results if result is not None]
    with own_thread_only():
        return functools.reduce(merge, present) if present else None


def _reduce(function: Callable[..., Any], merge: Callable[[Any, Any], Any], *arguments: Any) -> Any:
    """Merges the results of `function` on each partition; an argument has an item for each."""
    task, merging = dask.delayed(_on_partition), dask.delayed(_merge)
    level = [task(function, i, *parts) for i, parts in enumerate(zip(*arguments, strict=True))]
    while len(level) > 1:
        level = [merging(merge, *level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    return level[0].compute()


def _as_array(values: Any, name: str) -> da.Array:
    """With whole rows in each block."""
    array = values.to_dask_array() if hasattr(values, "to_dask_array") else da.asarray(values)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have 1 or 2 dimensions, not the shape {array.shape}")
    return array.rechunk({1: -1}) if array.numblocks[1:] > (1,) else array


def _blocks_like(X: da.Array, values: Any, name: str) -> Any:
    """The blocks of `values` that hold the same rows as those of X."""
    if not dask.is_dask_collection(values) and np.ndim(values) == 0:
        return [values] * X.numblocks[0]
    array = _as_array(values, name)
    if np.isnan(X.shape[0] + array.shape[0]):
        if array.numblocks[0] != X.numblocks[0]:
            raise ValueError(
                f"X and {name} are partitioned differently, and their sizes are unknown; call "
                "compute_chunk_sizes() or to_dask_array(lengths=True) on both"
            )
    elif array.shape[0] != X.shape[0]:
        raise ValueError(f"{name} has {array.shape[0]} entries but X has {X.shape[0]} rows")
    else:
        array = array.rechunk({0: X.chunks[0]})
    return array.to_delayed(optimize_graph=False).ravel()


def _gram_of_chunk(*chunk: Any) -> Gram:
    return gram_of(open_chunk(chunk))


def gram(X: Any, y: Any, sample_weight: Any = None) -> Gram:
    """`tf.gram` of Dask arrays, computed now on the current scheduler.

    Each block of rows is read once, and sends back O(d^2) numbers.

    Parameters
    ----------
    X : Dask array (n, d), dense or of SciPy sparse blocks, or a numeric Dask frame
    y : Dask or NumPy array (n,) or (n, k)
    sample_weight : Dask or NumPy array (n,), optional
        Like `y`, it is split as X is.

    Examples
    --------
    >>> import dask.array as da, tamfast.dask
    >>> X = da.arange(6.0, chunks=2)[:, None]
    >>> tamfast.dask.gram(X, 3 * X[:, 0] + 1).solve().coef.round(6)
    array([3.])
    """
    array = _as_array(X, "X")
    # Optimized apart, X and y would each read the source that they share.
    blocks = array.to_delayed(optimize_graph=False).ravel()
    targets, weights = (
        _blocks_like(array, y, "y"),
        _blocks_like(array, sample_weight, "sample_weight"),
    )
    total = _reduce(_gram_of_chunk, operator.add, blocks, targets, weights)
    if total.n_rows == 0:
        raise ValueError("the partitions hold no rows with weight")
    total.feature_names = list(X.columns) if hasattr(X, "columns") else None
    return total


def _used_columns(frame: Any, example: Frame, spec: Specification, *more: Any) -> Any:
    """Only these are read from storage. Asking `example` for a missing one suggests a name."""
    used = [*spec.numeric_inputs, *spec.label_columns, *spec.offsets, *spec.group_columns, *more]
    return frame[[example[name].name for name in dict.fromkeys(used)]]


def _example_of(frame: Any) -> Frame:
    """Made-up rows of the frame's column types."""
    import dask.dataframe as dd

    if not isinstance(frame, dd.DataFrame):
        raise TypeError(f"expected a Dask frame, not {type(frame).__name__}")
    return Frame(dd.utils.meta_nonempty(dd.utils.make_meta(frame)))


def _survey(spec: Specification, weight: str | None, part: Any) -> Survey:
    return survey_of(Table(Frame(part), spec, fitting=True, sample_weight=weight))


def _draw(scaling: Scaling, weight: str | None, part: Any) -> Sample | None:
    table = Table(Frame(part), scaling.spec, fitting=True, sample_weight=weight)
    return scaling.draw(table) if table.n_rows else None


def _sums(checks: bool, layout: Layout, weight: str | None, part: Any) -> GramStack | None:
    table = Table(Frame(part), layout.spec, fitting=True, sample_weight=weight)
    return add_rows(None, Reader(layout, table), checks) if table.n_rows else None


def _reduce_frame(
    function: Callable[..., Any], merge: Any, settings: Any, weight: str | None, frame: Any
) -> Any:
    parts = frame.to_delayed()
    # As one task's result, the settings travel once to each worker.
    shared = dask.delayed(settings, traverse=False, name=f"tamfast-{uuid.uuid4().hex}")
    return _reduce(function, merge, [shared] * len(parts), [weight] * len(parts), parts)


def fit(model: AdditiveModel, frame: Any, sample_weight: str | None = None) -> AdditiveModel:
    """`AdditiveModel.fit` on a Dask frame, computed now. Returns `model`.

    The frame is computed twice: for ranges, levels and groups, then for the sums, and once more if
    a line all but repeats other columns. Persist it first if that is costly. The smoothing is
    chosen in this process. The family must be Gaussian.

    Parameters
    ----------
    model : AdditiveModel
    frame : dask.dataframe.DataFrame
    sample_weight : str, optional
        The name of a column of weights.

    Examples
    --------
    >>> import dask.dataframe as dd, tamfast as tf, tamfast.dask
    >>> frame = dd.from_dict({"x": [1, 2, 3], "y": [2, 3, 4]}, npartitions=2)
    >>> model = tamfast.dask.fit(tf.AdditiveModel("y ~ l(x)"), frame)
    >>> tamfast.dask.predict(model, frame).compute().round(6).tolist()
    [2.0, 3.0, 4.0]
    """
    require_gaussian(model._spec, "tamfast.dask.fit")
    require_weight_column(sample_weight)
    example = _example_of(frame)
    spec = model._spec.for_frame(example)
    frame = _used_columns(
        frame, example, spec, *spec.numeric_columns, spec.target, *filter(None, [sample_weight])
    )
    layout = Layout.learn(
        spec,
        _reduce_frame(_survey, Survey.merged, spec, sample_weight, frame),
        lambda scaling: _reduce_frame(_draw, Sample.merged, scaling, sample_weight, frame),
    )

    def read(checks: bool) -> GramStack:
        merge = functools.partial(merge_groups, layout.lines, checks)
        return _reduce_frame(functools.partial(_sums, checks), merge, layout, sample_weight, frame)

    model._state = solve_sums(layout, sum_parts(layout.lines, read))
    return model


def _predictions(model: AdditiveModel, part: Any, partition_info: Any = None) -> Any:
    import pandas as pd

    values = _on_partition(model.predict, partition_info["number"], part) if len(part) else []
    return pd.Series(values, part.index, float, model._spec.target)


def predict(model: AdditiveModel, frame: Any) -> Any:
    """`AdditiveModel.predict` as a lazy Dask series, with the frame's index and partitions.

    It uses the model as it is now, whatever is fitted before the series is computed.
    """
    spec = model._fitted.layout.spec
    frame = _used_columns(frame, _example_of(frame), spec)
    predictions = functools.partial(_predictions, copy.copy(model))
    return frame.map_partitions(predictions, meta=(spec.target, float))
