"""Straight lines that nearly repeat one another, made orthogonal before they are summed.

Cross-products square the condition number, which the raw powers of a year cannot afford. A mixing
is (groups, lines, lines): each group's lines X are summed as XT, for a unit upper triangular T.
It is (groups, 0, 0) if no group needs one. Only sums are mixed; coefficients are those of X.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...solvers.smoothing import GramStack

# An eigenvalue of the lines' correlations is in doubt below the first, and zero below the second.
_WEAK, _NULL = 1e-7, 1e-13
# A line repeats earlier ones if they leave no more than these shares of its size and of its spread.
_SIZE_ROUNDING, _SPREAD_ROUNDING = 1e-15, 1e-13
# A group is mixed if some line is this many times smaller than the parts that it is made of.
_CANCELLATION = 1e3


@dataclass(frozen=True)
class GroupSums(GramStack):
    """Sums whose lines are under a mixing."""

    mixing: np.ndarray


def no_mixing(n_groups: int) -> np.ndarray:
    return np.empty((n_groups, 0, 0))


@dataclass(frozen=True)
class Lines:
    """A layout's unpenalized linear columns. A root is (groups, rows, lines + 1): a square root of
    the cross-products of the lines and the ones, neither mixed nor shifted.
    """

    terms: list[int]
    columns: np.ndarray
    coordinates: np.ndarray  # In the layout's plan.
    origins: np.ndarray  # (groups, lines): how far scaling moved each line.
    is_centred: bool  # Whether a free intercept takes the lines' means.

    def identity(self, n_groups: int) -> np.ndarray:
        return np.tile(np.eye(len(self.columns)), (n_groups, 1, 1))

    def _matrices(self, mixing: np.ndarray) -> np.ndarray:
        return mixing if mixing.size else self.identity(len(mixing))

    def _correlations(self, crosses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the lines and the ones, and one over their sizes. Both are 0 for an empty column."""
        own = np.append(self.columns, -1)
        block = crosses[:, own[:, None], own]
        squares = block.diagonal(axis1=1, axis2=2)
        scales = np.where(squares > 0, squares, np.inf) ** -0.5
        return block * scales[:, None] * scales[..., None], scales

    def in_doubt(self, crosses: np.ndarray, counts: np.ndarray | float = np.inf) -> np.ndarray:
        """The groups whose `counts` rows may have a direction that their sums do not resolve."""
        if len(self.columns) < 2:
            return np.arange(0)
        correlations, scales = self._correlations(crosses)
        diagonal = np.arange(scales.shape[1])
        correlations[:, diagonal, diagonal] = 1 - _WEAK
        try:
            np.linalg.cholesky(correlations)
        except np.linalg.LinAlgError:
            n_weak = (np.linalg.eigvalsh(correlations) < 0).sum(axis=1)
            return np.flatnonzero((n_weak > 0) & ((scales > 0).sum(axis=1) - n_weak < counts))
        return np.arange(0)

    def ranks(self, crosses: np.ndarray) -> np.ndarray:
        """How many clear directions each group's lines add to the ones."""
        return (np.linalg.eigvalsh(self._correlations(crosses)[0]) > _WEAK).sum(axis=1) - 1

    def _projections(self, crosses: np.ndarray) -> np.ndarray:
        """(groups, lines + 1, width): every column on an orthonormal basis of lines and ones."""
        correlations, scales = self._correlations(crosses)
        values, vectors = np.linalg.eigh(correlations)
        basis = (
            scales[..., None] * vectors * np.where(values > _NULL, values, np.inf)[:, None] ** -0.5
        )
        return basis.swapaxes(1, 2) @ crosses[:, np.append(self.columns, -1)]

    def root(self, sums: GroupSums) -> np.ndarray:
        parts = self._projections(sums.crosses)
        parts += parts[..., -1:] * sums.shifts[:, None]
        return self.unmixed_values(parts, sums.mixing)[..., np.append(self.columns, -1)]

    def mixing_for(self, root: np.ndarray) -> np.ndarray:
        """By modified Gram-Schmidt. A repeat of earlier lines is left for the solver to drop."""
        left, ones, mixing = root[..., :-1].copy(), root[..., -1:], self.identity(len(root))
        unit, root_weight = np.eye(len(self.columns)), np.linalg.norm(ones, axis=1)
        sizes = np.linalg.norm(left, axis=1) + self.origins * root_weight
        if self.is_centred:
            ones = ones / np.where(root_weight > 0, root_weight, 1)[:, None]
            left -= ones * (ones.swapaxes(1, 2) @ left)
        spreads, is_needed = np.linalg.norm(left, axis=1), np.zeros(len(root), bool)
        rounding = _SIZE_ROUNDING * sizes + _SPREAD_ROUNDING * spreads
        for j in range(len(unit)):
            line, parts = left[..., j : j + 1], np.abs(mixing[..., j])
            size = np.linalg.norm(line[..., 0], axis=1)
            is_new = size > (parts * rounding).sum(axis=1)
            is_needed |= is_new & (size * _CANCELLATION < (parts * spreads).sum(axis=1))
            mixing[~is_new, :, j] = unit[j]
            shares = line.swapaxes(1, 2) @ left[..., j + 1 :]
            shares /= np.where(is_new, size**2, np.inf)[:, None, None]
            left[..., j + 1 :] -= line * shares
            mixing[..., j + 1 :] -= mixing[..., j : j + 1] * shares
        mixing[~is_needed] = unit
        return mixing if is_needed.any() else no_mixing(len(root))

    def may_have_lost_digits(self, sums: GroupSums) -> bool:
        """Whether merging may have taken for rounding, in a few rows, what counts in them all."""
        if not sums.mixing.size:
            return False
        norms = np.linalg.norm(self.root(sums), axis=1)
        sizes = norms[:, None, :-1] + (self.origins * norms[:, -1:])[:, None]
        rounding = (_SIZE_ROUNDING * sizes @ np.abs(sums.mixing))[:, 0]
        is_mixed = np.count_nonzero(sums.mixing, axis=1) > 1
        left = np.sqrt(sums.crosses[:, self.columns, self.columns].clip(0))
        return bool((is_mixed & (left < 1e6 * rounding)).any())

    def remixed(self, sums: GroupSums, mixing: np.ndarray) -> GroupSums:
        """The same rows under another mixing."""
        if np.array_equal(sums.mixing, mixing):
            return sums
        change = np.linalg.solve(self._matrices(sums.mixing), self._matrices(mixing))
        # By way of a square root, so that what cancels leaves its rounding squared.
        parts, own = self._projections(sums.crosses), self.columns
        parts[..., own] = parts[..., own] @ change
        crosses, shifts = sums.crosses.copy(), sums.shifts.copy()
        crosses[:, own] = parts[..., own].swapaxes(1, 2) @ parts
        crosses[..., own] = crosses[:, own].swapaxes(1, 2)
        shifts[:, own] = (shifts[:, None, own] @ change)[:, 0]
        return sums._replace(crosses=crosses, shifts=shifts, mixing=mixing)

    def crosses_apart(self, sums: GroupSums, term: slice) -> np.ndarray:
        """Mixed so that no other line has a part of these columns, for a test of their term."""
        order = np.argsort((term.start <= self.columns) & (self.columns < term.stop), kind="stable")
        moved = replace(self, origins=self.origins[:, order])
        mixing = moved.mixing_for(self.root(sums)[..., np.append(order, -1)])
        back = order.argsort()
        return self.remixed(sums, self._matrices(mixing)[:, back[:, None], back]).crosses

    def unmixed_coefs(self, coefs: np.ndarray, mixing: np.ndarray) -> np.ndarray:
        """Coefficients (groups, ..., columns) of the mixed lines, as those of the lines."""
        return self._times(coefs, mixing.swapaxes(1, 2))

    def residual_coefs(self, sums: GroupSums, thetas: np.ndarray) -> np.ndarray:
        """(groups, width): what makes the residuals of `thetas` from the sums' own columns."""
        coefs = self.unmixed_coefs(thetas[:, :-1], np.linalg.inv(sums.mixing))
        level = sums.shifts[:, -2] - thetas[:, -1] - (coefs * sums.shifts[:, :-2]).sum(axis=1)
        return np.column_stack([-coefs, np.ones(len(coefs)), level])

    def unmixed_values(self, values: np.ndarray, mixing: np.ndarray) -> np.ndarray:
        """Values (groups, ..., columns) of the mixed lines, as those of the lines."""
        return self._times(values, np.linalg.inv(mixing)) if mixing.size else values

    def _times(self, values: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        if matrices.size:
            values, own = values.copy(), self.columns
            values[..., own] = np.einsum("g...i,gij->g...j", values[..., own], matrices)
        return values
