"""A singular value decomposition that is accurate whatever the columns' units and dependence."""

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from ..sums import TOO_LARGE, noise_levels
from ..triangles import column_norms, invert_triangle, solve_triangle

# Up to this ratio of sizes the usual SVD keeps ten digits, and is much quicker than Jacobi's.
_MILD_GRADING = 1e3
# Noise levels are so many times the rounding error.
_NOISE_MARGIN = 100


def graded_svd(
    matrix: np.ndarray, shift: np.ndarray, weight: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """U (m, m), s (m,) and V (d, m) of a factor (m, d) of centred columns, summed about `shift`.

    Singular values that are rounding error are zero. Last comes the error of their vectors in U.
    """
    if not np.isfinite(matrix).all():
        raise ValueError(TOO_LARGE)
    noise = noise_levels(column_norms(matrix), shift, weight)
    left, stairs, pivots = _staircase(matrix.copy(), noise.copy())
    values, right = np.zeros(len(left)), np.zeros(matrix.shape[::-1])
    if rank := len(stairs):
        order = np.append(pivots, np.setdiff1d(np.arange(len(right)), pivots))
        sizes = column_norms(stairs.T)
        basis, triangle = scipy.linalg.qr(stairs.T[order] / sizes, mode="economic")
        rotation, values[:rank], turn = _lower_svd(triangle.T, sizes[:, None])
        left[:, :rank], right[order, :rank] = left[:, :rank] @ rotation, basis @ turn
    floors = column_norms(right * noise[:, None])
    values[values <= floors] = 0
    blur = (floors[values > 0] / values[values > 0]).max(initial=0) / _NOISE_MARGIN
    return left, values, right, blur


def _lower_svd(lower: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, s and V of ``sizes * lower``, a lower triangle whose rows shrink from first to last."""
    if sizes.max() < _MILD_GRADING * np.abs(sizes[:, 0] * lower.diagonal()).min():
        left, values, right = np.linalg.svd(sizes * lower)
        return left, values, right.T
    # joba=2 asks for pivoting of both rows and columns.
    values, left, _, scale, _, failed = lapack.dgejsv(sizes * lower, joba=2, jobv=3, jobr=0, jobp=0)
    if failed:
        raise np.linalg.LinAlgError("the SVD of X did not converge; rescale its columns")
    values *= scale[0] / scale[1]
    # Even the tiny entries of V count. Each formula keeps the digits on its side of the diagonal.
    above = solve_triangle(lower.T, left / sizes * values, transposed=True)
    return left, values, np.triu(above, 1) + np.tril(lower.T @ (sizes * left / values))


def _staircase(matrix: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Q, the non-zero rows of Q' matrix, and each row's pivot column.

    A column ends once all that is left of it is `noise`. What rounding leaves of a large dependent
    column would otherwise outweigh the small columns.
    """
    basis, pivots = np.eye(len(matrix)), np.arange(0)
    while matrix[(rank := len(pivots)) :].any():
        rotation, rest, order = scipy.linalg.qr(matrix[rank:], pivoting=True, check_finite=False)
        basis[:, rank:] = basis[:, rank:] @ rotation
        is_noise = np.hypot.accumulate(np.abs(rest[::-1]))[::-1] <= noise[order]
        rest[is_noise] = 0
        matrix[rank:, order] = rest
        # Rows from the first false pivot on are factored again.
        pivots = np.append(pivots, order[: np.append(is_noise.diagonal(), True).argmax()])
        # A difference of much longer columns carries their rounding error too.
        blurs = column_norms(invert_triangle(matrix[: len(pivots), pivots] / noise[pivots]))
        if len(false := np.flatnonzero(blurs[rank:] > _NOISE_MARGIN)):
            first = rank + false[0]
            noise[pivots[first]] = 2 * abs(matrix[first, pivots[first]])
            pivots = pivots[:first]
    return basis, matrix[:rank], pivots
