"""Normal equations that another program has summed, solved to the precision they still have."""

import numpy as np

from ..._kernels.cholesky import Status
from ...data.threads import single_threaded_blas
from ..penalty import Packed, Penalty
from .factorization import factor_singular
from .first_rung import STATUS, Attempt

_ZERO_PIVOT = 1e-13
# Lets through the rounding of products that were summed in float32.
ROUNDING = 1e-4


def solve_normal_equations(
    xtx: np.ndarray, xty: np.ndarray, packed: Packed, total_weight: float
) -> np.ndarray:
    """Coefficients (g, k, d) for finite `xtx` (g, d, d) and `xty` (g, d, k)."""
    n_problems, d, k = xty.shape
    width = d + k + 1
    # The targets' squares and the sums are unknown. They bear only on the RSS and the intercept.
    crosses = np.zeros((n_problems, width, width))
    crosses[:, :d, :d], crosses[:, :d, d:-1], crosses[:, -1, -1] = xtx, xty, total_weight
    attempt = Attempt(np.zeros((n_problems, width)), crosses, d).solve_sums(packed, False)
    coef = attempt.thetas[..., :d].copy()
    for p in np.flatnonzero(attempt.reports[:, STATUS] == Status.UNTRUSTED).tolist():
        penalty = Penalty(packed, d, total_weight, p)
        coef[p] = _least_norm(crosses[p, :d, :d], crosses[p, :d, d:-1], penalty)
    return coef


@single_threaded_blas()
def _least_norm(system: np.ndarray, right: np.ndarray, penalty: Penalty) -> np.ndarray:
    penalty.add_to(system)
    sizes = np.sqrt(np.abs(system.diagonal()))
    factored = factor_singular(system, sizes, penalty, _ZERO_PIVOT)
    explained = system @ factored.root()
    if (np.abs(system - explained @ explained.T) > ROUNDING * np.outer(sizes, sizes)).any():
        raise ValueError("xtx is not positive semi-definite, so it is the X'X of no X")
    return factored.solve(right.T)
