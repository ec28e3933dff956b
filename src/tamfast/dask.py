"""Fits on Dask collections: each partition is summed where it lies, and a tree adds the sums.

A task uses only the thread that Dask gave it. The tree is fixed by the number of partitions, so
the result does not depend on the workers or on the order in which they finish.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from .data.chunks import naming
from .data.threads import own_thread_only
from .linear.gram import Gram, gram_of, open_chunk

__all__ = ["gram"]

_FAN_IN = 8


def _on_partition(function: Callable[..., Any], index: int, *parts: Any) -> Any:
    with own_thread_only(), naming(f"partition {index}"):
        return function(*parts)


def _merge(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    with own_thread_only():
        return functools.reduce(merge, results)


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
