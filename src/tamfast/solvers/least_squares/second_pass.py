"""A factor as accurate as QR's, from the cross-products and one more pass.

Cross-products lose only the directions in which columns nearly cancel. Those are summed again, as
the residuals of each such column on the ones before it: Cholesky QR, repeated where it is needed.
"""

import numpy as np
from scipy.linalg import lapack

from ..._kernels.source import Rows
from ...data import passes
from ..sums import Sums
from ..triangles import pivoted_cholesky, solve_triangle

# A column is summed again if those before it leave less than this share of its length.
_WEAK = 0.03
# What the cross-products can tell of that share.
_FAINTEST = 1e-7
_MOST_CONDITION = 1e5
# With fewer values, a QR costs less than the calls made here.
_LEAST_VALUES = 2**14


def factor_by_second_pass(rows: Rows, problem: int, sums: Sums) -> np.ndarray | None:
    """F with F'F = Z'WZ. None if a QR would be cheaper, or one pass is not enough."""
    width, sizes = rows.width, np.sqrt(sums.matrix.diagonal())
    if sums.count < max(_LEAST_VALUES / width, 2 * width):
        return None
    if not ((sizes > 1e-100) & (sizes < 1e100)).all():
        return None
    leading, order = pivoted_cholesky(sums.matrix, sizes, _FAINTEST**2)
    sizes = sizes[order]
    first = _FAINTEST * np.eye(width)
    first[: len(leading)] = leading / sizes
    strong = int(np.count_nonzero(first.diagonal() > _WEAK))
    # A product for each weak column, or a QR's matrix products for all of them.
    if not 0 < (width - strong) * rows.n_nonzero <= width * (24 + width / 8):
        return None

    # The scaled columns are those of a well-conditioned basis, times `first`.
    first[:strong, :strong] = np.eye(strong)
    leading_strong = leading[:strong, :strong] / sizes[:strong]
    first[:strong, strong:] = solve_triangle(leading_strong, first[:strong, strong:])
    weak = solve_triangle(first, np.eye(width)[:, strong:])
    restore = np.argsort(order)
    products, squares = passes.product(rows, (weak.T / sizes)[:, restore], sums.shift, problem)
    products = products[:, order] / sizes
    cross = sums.matrix[np.ix_(order, order)] / sizes / sizes[:, None]
    cross[:strong, strong:] = products[:, :strong].T
    # The upper triangle has each product from the smaller residual, which has the smaller error.
    cross[strong:, strong:] = (products @ weak).T
    np.fill_diagonal(cross[strong:, strong:], squares)
    lengths = np.sqrt(cross.diagonal())
    second, failed = lapack.dpotrf(cross / lengths / lengths[:, None])
    if failed or not lapack.dpocon(second, 1.0)[0] * _MOST_CONDITION > 1:
        return None
    return ((second * lengths) @ first * sizes)[:, restore]
