"""Small dense factorizations that do not depend on the columns' units."""

import numpy as np
from scipy.linalg import lapack


def column_norms(matrix: np.ndarray) -> np.ndarray:
    """Euclidean norms that neither overflow nor underflow."""
    largest = np.abs(matrix).max(axis=0, initial=0.0)
    scaled = matrix / np.where(largest > 0, largest, 1)
    return largest * np.sqrt(np.einsum("ij,ij->j", scaled, scaled))


def power_of_two_near(sizes: np.ndarray) -> np.ndarray:
    """Within a factor of two of each size, and 1 for zero. Dividing by it rounds nothing."""
    return np.ldexp(1.0, np.frexp(sizes)[1].clip(-1021, 1023))


def qr_triangle(matrix: np.ndarray) -> np.ndarray:
    """R of `matrix` = QR, with no more rows than it has columns."""
    size = min(matrix.shape)
    if size == 0:
        return matrix[:0]
    return np.triu(lapack.dgeqrt(min(size, 32), matrix)[0][:size])


def solve_triangle(triangle: np.ndarray, right: np.ndarray, transposed: bool = False) -> np.ndarray:
    """R^-1 right, or R^-T right, for an upper triangular R."""
    if right.size == 0:
        return right.copy()
    return lapack.dtrtrs(triangle, right, trans=int(transposed))[0]


def invert_triangle(triangle: np.ndarray) -> np.ndarray:
    return lapack.dtrtri(triangle)[0] if triangle.size else triangle


def pivoted_cholesky(
    matrix: np.ndarray, sizes: np.ndarray, tolerance: float = -1.0
) -> tuple[np.ndarray, np.ndarray]:
    """(R, order) with R'R = matrix[order][:, order], and as many rows in R as the rank.

    A pivot counts as zero below `tolerance` times its column's squared size, or at rounding level.
    """
    if matrix.size == 0:
        return matrix, np.arange(0)
    sizes = np.where(sizes > 0, sizes, 1)
    scaled = matrix / sizes / sizes[:, None]
    # LAPACK accepts any positive first pivot, whatever the tolerance.
    if not scaled.diagonal().max() > max(tolerance, 0):
        return matrix[:0], np.arange(len(matrix))
    triangle, pivots, rank, _ = lapack.dpstrf(scaled.T, tol=tolerance, overwrite_a=True)
    order = pivots - 1
    return np.triu(triangle[:rank]) * sizes[order], order


def semidefinite_root(matrix: np.ndarray) -> np.ndarray:
    """F with F'F = matrix, and as many rows as the rank."""
    rounding = max(1e-16 * len(matrix), 1e-14)
    triangle, order = pivoted_cholesky(matrix, np.sqrt(matrix.diagonal().clip(0)), rounding)
    return triangle[:, np.argsort(order)]
