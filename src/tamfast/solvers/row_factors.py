"""Square roots of rows' cross-products that keep the digits of a QR factorization."""

import numpy as np

from .._kernels.source import Rows
from ..data import passes
from ..data.threads import single_threaded_blas
from .triangles import pivoted_cholesky, solve_triangle

# Householder's method fills in every row: too dear with this many columns for each value.
_SPARSE = 16
# Cross-products give ten digits of a direction that keeps this share of its square.
_STRONG = 1e-6
# Each pass takes the root of what is unresolved: from 1e-8 to 1e-12, 1e-14 and 1e-15.
_N_PASSES = 3


@single_threaded_blas()
def row_factors(rows: Rows, shifts: np.ndarray, problems: list[int]) -> list[np.ndarray]:
    """For each of these problems, F (width, width) with F'F = Z'WZ."""
    if rows.width < _SPARSE * rows.n_nonzero or not problems:
        return [passes.triangular_factor(rows, shifts[p], p) for p in problems]
    crosses = passes.cross_products(rows, shifts)[0]
    return [_completed_root(rows, crosses[p], shifts[p], p) for p in problems]


def _completed_root(rows: Rows, cross: np.ndarray, shift: np.ndarray, problem: int) -> np.ndarray:
    """Cholesky's rows for the strong directions; the weak ones are measured on the rows."""
    factor, sizes = np.zeros_like(cross), np.sqrt(cross.diagonal())
    triangle, order = pivoted_cholesky(cross, sizes, _STRONG)
    rank = len(triangle)
    factor[:rank, order] = triangle
    strong, weak = order[:rank], order[rank:][sizes[order[rank:]] > 0]
    if not len(weak):
        return factor
    leading, units = triangle[:, :rank], np.where(sizes > 0, sizes, 1)[:, None]
    vectors = np.zeros((len(cross), len(weak)))
    vectors[strong], vectors[weak] = (
        -solve_triangle(leading, factor[:rank, weak]),
        np.eye(len(weak)),
    )
    vectors = np.linalg.qr(vectors * units)[0] / units
    products = cross @ vectors
    for n_passes in range(_N_PASSES + 1):
        along = solve_triangle(leading, products[strong], transposed=True)
        # Of two equal entries, that from the weaker vector's product has the less rounding.
        left = np.triu(vectors.T @ products - along.T @ along)
        root, pivots = pivoted_cholesky(left + np.triu(left, 1).T, np.ones(len(weak)), 1e-31)
        root = root[:, pivots.argsort()]
        if n_passes < _N_PASSES:
            # Turned apart, so that a weak direction's rounding does not swamp a weaker one.
            vectors[strong] -= solve_triangle(leading, along)
            vectors = vectors @ np.linalg.svd(root)[2].T
            products = passes.product(rows, vectors.T, shift, problem)[0].T
    images = np.vstack([along - leading @ vectors[strong], root])
    factor[: len(images), weak] = (
        np.linalg.solve((vectors * units)[weak].T, images.T).T * sizes[weak]
    )
    return factor
