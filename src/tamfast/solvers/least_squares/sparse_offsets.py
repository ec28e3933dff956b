"""Sparse columns far from zero, such as timestamps.

Passes do not shift sparse columns, so a large mean costs digits. But such a column is nearly full,
and can be read as a dense one, which they do shift.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._kernels.source import Rows, SparseRows
from ...data.arrays import as_csr
from ...data.design import Design
from ..sums import Sums

# A column is offset if its mean makes this share of its sum of squares.
_MEAN_SHARE = 0.99


@np.errstate(all="ignore")
def offset_columns(design: Design, sums: Sums) -> np.ndarray:
    """Those that the cross-products `sums` should have shifted, or that are out of their range."""
    d = sums.n_columns if design.is_sparse else 0
    means, squares = sums.offset[:d], sums.matrix.diagonal()[:d]
    is_small = sums.total_weight * means**2 < _MEAN_SHARE * squares
    return np.flatnonzero((means != 0) & ~is_small)


def with_offsets_removed(
    summarize: Callable[[Rows, Sums, int], Sums], design: Design, sums: Sums, problem: int = 0
) -> Sums:
    """``summarize(design.rows, sums, problem)``, from rows in which no large mean is left."""
    offset = offset_columns(design, sums)
    if len(offset) == 0:
        return summarize(design.rows, sums, problem)
    X, y, weights = design.arrays_of(problem)
    others = np.setdiff1d(np.arange(sums.n_columns), offset)
    rows = SparseRows(as_csr(X[:, others]), np.hstack([X[:, offset].toarray(), y]), weights)
    # The offset columns are read as the first targets.
    shifted = replace(Sums.of_rows(rows), n_columns=sums.n_columns)
    return summarize(rows, shifted, 0).reordered(np.argsort(np.append(others, offset)))
