"""What `_kernels.reduction` makes of an additive model's Gram, made of its factor instead."""

from typing import NamedTuple

import numpy as np

from ..data.threads import single_threaded_blas
from .echelon import echelon
from .plan import Plan
from .triangles import qr_triangle


class Reduction(NamedTuple):
    """As `_kernels.reduction.Reduced`, but until it is `squared`, `matrix` is a factor throughout.

    A line that repeats earlier columns has a row of zeros, so that no penalty is too faint for it.
    """

    matrix: np.ndarray
    scale: np.ndarray
    coordinates: np.ndarray
    n_kept: int
    n_faint: int

    @single_threaded_blas()
    def squared(self) -> "Reduction":
        matrix, k = self.matrix.copy(), self.n_kept + self.n_faint
        matrix[k:, k:] = matrix[k:, k:].T @ matrix[k:, k:]
        return self._replace(matrix=matrix)


def scaled_coordinates(
    transform: np.ndarray, factor: np.ndarray, roundings: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The coordinates' factor and roundings at unit size before any cancellation, and the scale."""
    squares, weights = np.einsum("ij,ij->j", factor, factor), transform**2
    sizes = np.sqrt(squares @ weights)
    scale = 1 / np.where(sizes > 0, sizes, np.sqrt(squares[-1]))
    return factor @ transform * scale, np.sqrt(roundings**2 @ weights * scale**2).clip(1e-15), scale


@single_threaded_blas()
def reduce_factor(plan: Plan, factor: np.ndarray, roundings: np.ndarray) -> Reduction:
    """`plan` is one `for_factors`, and `roundings` are the norms of the columns' rounding."""
    columns, roundings, scale = scaled_coordinates(
        plan.transform()[:, plan.order], factor, roundings
    )
    n_free, n_judged = plan.n_free, plan.n_free + plan.n_faint
    stages = [*plan.stages.tolist(), *range(n_free + 1, n_judged + 1)]
    # Among themselves the other terms are judged as by cross-products, which a factor may be from.
    others = np.flatnonzero(~plan.is_line[plan.order[:n_free]])
    cuts = np.full(len(others), np.sqrt(plan.rank_cut))
    _, new = echelon(columns[:, others], cuts, others.searchsorted(plan.stages).tolist())
    columns[:, np.delete(others, new)] = 0
    rows, new = echelon(columns, roundings, stages)
    n_kept = int(np.count_nonzero(new < n_free))
    own = np.append(new[:n_kept], np.arange(n_free, len(scale)))
    matrix, k = np.zeros((len(own), len(own))), n_kept + plan.n_faint
    matrix[np.append(np.arange(n_kept), new[n_kept:] - n_free + n_kept)] = rows[: len(new), own]
    rest = qr_triangle(rows[len(new) :, n_judged:])
    matrix[k : k + len(rest), k:] = rest
    return Reduction(matrix, scale[own], plan.order[own], n_kept, plan.n_faint)
