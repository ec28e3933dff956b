"""QR of columns in a given order of precedence, passing over those that repeat earlier ones."""

import numpy as np
from scipy.linalg import lapack

from .triangles import column_norms, invert_triangle

# Bounds on rounding are generous, so a column that keeps this share of itself is new in any case.
_SURELY_NEW = 0.03


def echelon(
    matrix: np.ndarray, roundings: np.ndarray, stages: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Q' `matrix`, and the new columns among those before the last of `stages`, one for each row.

    Columns are pivoted between two `stages`, so the earlier stage keeps what two share. A column is
    a repeat if the new ones leave no more of it than the `roundings` of its parts, which are norms.
    What they leave of it is set to zero.
    """
    left, new = np.asfortranarray(matrix / roundings), np.arange(0)
    inverse = np.zeros((stages[-1], stages[-1]))  # Of the new columns' triangle.
    for first, last in zip(stages, stages[1:], strict=False):
        k = len(new)
        if first == last or k == len(left):
            continue
        reflectors, pivots, scalars = lapack.dgeqp3(left[k:, first:last])[:3]
        own = first + pivots - 1
        sure = _SURELY_NEW * column_norms(left[:, own[: len(scalars)]]).clip(1)
        pivot_sizes = np.abs(reflectors.diagonal())
        count = int(np.argmin(np.append(pivot_sizes > 1, False)))
        corner = invert_triangle(np.triu(reflectors[:count, :count]))
        parts = np.vstack([-inverse[:k, :k] @ left[:k, own[:count]] @ corner, corner])
        is_new = (np.abs(parts).sum(axis=0) < 1) | (pivot_sizes > sure)[:count]
        count = int(np.argmin(np.append(is_new, False)))
        if count:
            left[k:, first:] = lapack.dormqr(
                "L", "T", reflectors[:, :count], scalars[:count], left[k:, first:], 64 * len(left.T)
            )[0]
        left[k:, own[:count]] = np.triu(left[k:, own[:count]])
        left[k + count :, first:last] = 0
        inverse[: k + count, k : k + count] = parts[: k + count, :count]
        new = np.append(new, own[:count])
    return left * roundings, new
