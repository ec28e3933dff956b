"""What a pass keeps of one problem's rows."""

from dataclasses import dataclass, replace

import numpy as np

from .._kernels.source import Rows
from ..data import passes
from ..data.design import Design
from .triangles import column_norms, qr_triangle, semidefinite_root

TOO_LARGE = "the data are too large to sum in float64; rescale X, y or the weights"


def total_weight(design: Design) -> float:
    return float(design.shape[0] if design.weights is None else design.weights.sum(dtype=float))


def noise_levels(norms: np.ndarray, shift: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
    """For columns of these norms about `shift`, the length below which a direction is rounding."""
    return np.maximum(1e-13 * norms, 1e-15 * np.sqrt(weight) * np.abs(shift))


def shift_cross(cross: np.ndarray, move: np.ndarray) -> np.ndarray:
    """Cross-products (..., width, width) after `move` (..., width) is added to every row."""
    if not move.any():
        return cross
    ones = cross[..., -1, :]
    half = (ones + ones[..., -1:] / 2 * move)[..., None] * move[..., None, :]
    return cross + (half + half.swapaxes(-1, -2))


@np.errstate(all="ignore")
def target_squares(cross: np.ndarray, n_columns: int, centred: bool) -> np.ndarray:
    """The targets' sums of squares (..., k), about their means or about the shift."""
    sums, total = cross[..., -1, n_columns:-1] * centred, cross[..., -1, -1:]
    squares = cross.diagonal(axis1=-2, axis2=-1)[..., n_columns:-1]
    return (squares - sums * (sums / np.where(total > 0, total, 1))).clip(0)


@dataclass(frozen=True)
class Sums:
    """Z'WZ for Z = [X, y, 1] - shift, as `matrix` itself or as a factor F with F'F = Z'WZ.

    The last entry of `shift` is zero. `count` is the number of rows with weight. A factor need
    not keep the products of two different targets, which no solver reads.
    """

    shift: np.ndarray
    matrix: np.ndarray
    n_columns: int
    count: float
    is_factor: bool = False

    @classmethod
    def of_rows(cls, rows: Rows) -> "Sums":
        """The cross-products of one problem, about a shift near its means."""
        shifts = passes.estimate_shifts(rows)
        crosses, counts = passes.cross_products(rows, shifts)
        return cls(shifts[0], crosses[0], rows.n_columns, float(counts[0]))

    @property
    def cross(self) -> np.ndarray:
        return self.matrix.T @ self.matrix if self.is_factor else self.matrix

    @property
    def factor(self) -> np.ndarray:
        return self.matrix if self.is_factor else semidefinite_root(self.matrix)

    @property
    def total_weight(self) -> float:
        ones = self.matrix[:, -1]
        return float(ones @ ones if self.is_factor else ones[-1])

    @property
    def offset(self) -> np.ndarray:
        """The weighted means of [X, y] less the shift."""
        ones, total = self.matrix[:, -1], self.total_weight or 1.0
        return (ones / total) @ self.matrix[:, :-1] if self.is_factor else ones[:-1] / total

    @property
    def mean(self) -> np.ndarray:
        return self.shift[:-1] + self.offset

    def noise_levels(self, norms: np.ndarray) -> np.ndarray:
        """Of the first columns, given their `norms`."""
        return noise_levels(norms, self.shift[: len(norms)], self.total_weight)

    def shifted_to(self, shift: np.ndarray) -> "Sums":
        """The same rows about another shift."""
        move = self.shift - shift
        if not move.any():
            return self
        if self.is_factor:
            return replace(
                self, shift=shift, matrix=self.matrix + np.outer(self.matrix[:, -1], move)
            )
        return replace(self, shift=shift, matrix=shift_cross(self.matrix, move))

    def about(self, fit_intercept: bool) -> "Sums":
        """As a solver reads them: without an intercept the columns must not be shifted."""
        return self if fit_intercept else self.shifted_to(np.zeros_like(self.shift))

    def centred(self, fit_intercept: bool = True) -> np.ndarray:
        """The cross-products of [X, y] about their means, or about zero without an intercept."""
        if self.is_factor:
            factor = self.centred_factor(fit_intercept)
            return factor.T @ factor
        if not fit_intercept:
            return self.about(False).matrix[:-1, :-1].copy()
        sums = self.offset * np.sqrt(self.total_weight)
        return self.matrix[:-1, :-1] - np.outer(sums, sums)

    def centred_factor(self, fit_intercept: bool = True) -> np.ndarray:
        """An upper trapezoidal F with F'F = `centred`."""
        factored = replace(self, matrix=self.factor, is_factor=True).about(fit_intercept).matrix
        if not fit_intercept:
            return qr_triangle(factored[:, :-1])
        return qr_triangle(np.roll(factored, 1, axis=1))[1:, 1:]

    def total_squares(self, fit_intercept: bool) -> np.ndarray:
        """Each target's sum of squares about its mean, or about zero without an intercept."""
        d, sums = self.n_columns, self.about(fit_intercept)
        if not self.is_factor:
            return target_squares(sums.matrix, d, fit_intercept)
        means = np.outer(sums.matrix[:, -1], sums.offset[d:] * fit_intercept)
        return column_norms(sums.matrix[:, d:-1] - means) ** 2

    def reordered(self, columns: np.ndarray | list[int]) -> "Sums":
        """With the columns of X in this order."""
        order = np.array([*columns, *range(self.n_columns, len(self.shift))])
        matrix = self.matrix[:, order] if self.is_factor else self.matrix[np.ix_(order, order)]
        return replace(self, shift=self.shift[order], matrix=matrix)

    def scaled(self, multiple: float) -> "Sums":
        """With every weight, and the count of rows, multiplied."""
        size = np.sqrt(multiple) if self.is_factor else multiple
        return replace(self, matrix=self.matrix * size, count=self.count * multiple)

    def merged(self, other: "Sums", as_factor: bool = False) -> "Sums":
        """The sums of both sets of rows, about their common mean."""
        own, added = self.total_weight, other.total_weight
        if own == 0 or added == 0:
            return self if added == 0 else other
        # Stepping from the heavier mean leaves a constant column's shift exact.
        heavy, light = (self, other) if own >= added else (other, self)
        share = min(own, added) / (own + added)
        shift = np.append(heavy.mean + share * (light.mean - heavy.mean), 0)
        count = self.count + other.count
        if as_factor or self.is_factor or other.is_factor:
            parts = [replace(part, matrix=part.factor, is_factor=True) for part in (heavy, light)]
            stacked = np.vstack([part.shifted_to(shift).matrix for part in parts])
            return Sums(shift, qr_triangle(stacked), self.n_columns, count, True)
        matrix = heavy.shifted_to(shift).matrix + light.shifted_to(shift).matrix
        return Sums(shift, matrix, self.n_columns, count)
