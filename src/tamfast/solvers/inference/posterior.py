"""What the inverse of a fitted system says about rows: leverage and intervals."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._kernels.leverage import quadratic_forms, spread_over_rows
from ..._kernels.source import Rows
from ...data.threads import Split, single_threaded_blas
from ..triangles import column_norms

# Below this, 1 - leverage is rounding error: the fit must pass through the row.
LEAST_SLACK = 1e-10


class Diagnostics(NamedTuple):
    """One value per row, in row order; all but `leverage` have y's shape.

    `studentized` is the residual over its own standard deviation. It is NaN in a row of zero
    weight or of leverage 1.
    """

    fitted: np.ndarray
    residuals: np.ndarray
    studentized: np.ndarray
    leverage: np.ndarray


@dataclass(frozen=True)
class Posterior:
    """The inverse systems of a batch, which are the covariances at unit noise.

    The fitted value at z = [x, 1] has the variance ``|roots[p] (z - shifts[p])|^2``, for `roots`
    (problems, rank, width) and `shifts` (problems, width). Roots keep the digits that their
    squares would lose, and lower triangular ones halve the work. A singular system has `probes`
    (problems, q, width): where one's product with z - shifts[p] exceeds 1, the form is infinite.
    """

    roots: np.ndarray
    shifts: np.ndarray
    probes: np.ndarray | None = None

    @cached_property
    def coefficient_roots(self) -> np.ndarray:
        """C with C'C the covariance of [coef, intercept]."""
        return self._unshifted(self.shifts.shape[1]).roots

    @cached_property
    def is_undetermined(self) -> np.ndarray:
        """(problems, width): which of [coef, intercept] can change with no change to the fit."""
        found = np.zeros(self.shifts.shape, bool)
        if self.probes is not None:
            found[:, :-1] = self.probes[..., :-1].any(axis=1)
            found[:, -1] = (np.abs(_at_origin(self.probes, self.shifts)) > 1).any(axis=1)
        return found

    @cached_property
    def coefficient_spreads(self) -> np.ndarray:
        """The standard deviations of [coef, intercept]; infinite for an undetermined one."""
        spreads = root_norms(self.roots)
        spreads[:, -1:] = root_norms(_at_origin(self.roots, self.shifts)[..., None])
        spreads[self.is_undetermined] = np.inf
        return spreads

    def _unshifted(self, n_columns: int) -> "Posterior":
        """The same with no shift on the first columns."""
        moves = self.shifts * (np.arange(self.shifts.shape[1]) < n_columns)

        def moved(vectors: np.ndarray) -> np.ndarray:
            out = vectors.copy()
            out[..., -1] = _at_origin(vectors, moves)
            return out

        probes = None if self.probes is None else moved(self.probes)
        return Posterior(moved(self.roots), self.shifts - moves, probes)

    def readable_by(self, rows: Rows) -> "Posterior":
        """Passes cannot shift sparse columns."""
        n_sparse = rows.width - rows.n_dense
        return self._unshifted(n_sparse) if self.shifts[:, :n_sparse].any() else self

    @cached_property
    def squares(self) -> np.ndarray:
        return square(self.roots)

    def variances(self, rows: Rows, shape: tuple[int, ...]) -> np.ndarray:
        """Each row's form, in one threaded pass over `rows`, which must have no targets.

        The result has this `shape`, with NaN for a row in no group.
        """
        own = self.readable_by(rows)
        assert own.roots.shape[::2] == own.shifts.shape == (rows.n_problems, rows.width)
        squares = own.squares if rows.n_dense < rows.width else None
        out = np.full(shape, np.nan)
        row_cost = rows.read_cost + (0.02 if squares is None else 0.3) * rows.n_nonzero**2
        Split(0, rows.n_positions, rows.n_positions * row_cost, grain=256).run(
            lambda slot, a, b: quadratic_forms(
                rows, a, b, own.shifts, own.roots, squares, own.probes, out
            )
        )
        return out


def _at_origin(vectors: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Each vector's product with [0, ..., 0, 1] less its problem's shift."""
    return vectors[..., -1] - np.einsum("prj,pj->pr", vectors, shifts)


@single_threaded_blas()
@np.errstate(over="ignore", invalid="ignore")
def square(roots: np.ndarray) -> np.ndarray:
    """C'C for each C on the last two axes."""
    return roots.swapaxes(-1, -2) @ roots


def root_norms(roots: np.ndarray) -> np.ndarray:
    """The square roots of the diagonal of each C'C, whatever the columns' units."""
    norms = np.sqrt(np.einsum("...ij,...ij->...j", roots, roots))
    is_extreme = ~((norms > 1e-140) & (norms < np.inf))
    if is_extreme.any():
        norms[is_extreme] = column_norms(roots.swapaxes(-1, -2)[is_extreme].T)
    return norms


def times_noise(spreads: np.ndarray, multiples: np.ndarray | float) -> np.ndarray:
    """An infinite spread stays so even if the fit is exact."""
    if np.all(multiples):
        return spreads * multiples
    return spreads * np.where(np.isinf(spreads) & (multiples == 0), 1, multiples)


def per_row(rows: Rows, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | float:
    """Each problem's value on its rows, as something that broadcasts to `shape`."""
    if rows.n_problems == 1:
        return float(values[0])
    out = np.full(shape, np.nan)
    spread_over_rows(rows, values, out)
    return out


def per_problem_sums(rows: Rows, values: np.ndarray) -> np.ndarray:
    """Of one value per row. Rows in no group are left out."""
    count = rows.n_problems
    problems = np.nan_to_num(per_row(rows, np.arange(float(count)), values.shape), nan=count)
    bins = np.broadcast_to(problems, values.shape).astype(np.intp)
    return np.bincount(bins.ravel(), values.ravel(), count)[:count]


def interval_spreads(variances: np.ndarray, kind: str, weights: np.ndarray | None) -> np.ndarray:
    """Turns the `variances` of fitted values into standard deviations at unit noise, in place."""
    if kind not in ("prediction", "confidence"):
        raise ValueError(f"kind must be 'prediction' or 'confidence', not {kind!r}")
    if kind == "prediction":
        with np.errstate(divide="ignore"):
            variances += 1 if weights is None else np.divide(1, weights, dtype=float)
    return np.sqrt(variances, out=variances)


def bounds(centre: np.ndarray, half_width: np.ndarray) -> np.ndarray:
    """Lower and upper ends on a new last axis."""
    out = np.empty((*centre.shape, 2))
    np.subtract(centre, half_width, out=out[..., 0])
    np.add(centre, half_width, out=out[..., 1])
    return out


def times_weights(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Zero in a row of zero weight, whatever it holds."""
    if weights is None:
        return values
    return np.multiply(values, weights, out=np.zeros_like(values), where=weights > 0)


@np.errstate(divide="ignore", invalid="ignore")
def studentize(
    residuals: np.ndarray, sd: np.ndarray | float, leverage: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    precisions = 1.0 if weights is None else np.where(weights > 0, weights, np.nan)
    slack = np.where(1 - leverage > LEAST_SLACK, 1 - leverage, np.nan)
    return residuals / sd * np.sqrt(precisions / slack)
