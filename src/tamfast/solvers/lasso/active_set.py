"""The Lasso on a QR factor, for fits that rounding in a Gram leaves undecided.

With the non-zero coefficients and their signs given, the optimum is one triangular solve. Columns
enter one at a time and leave on reaching zero, until the conditions for an optimum hold. The
residual comes from projections, so no cross-product is formed and no large coefficients cancel.
"""

import numpy as np
import scipy.linalg

from ...data.memory import require_memory
from ..triangles import column_norms, power_of_two_near, solve_triangle

# The rounding error of a correlation between a unit column and a unit residual.
_ROUNDING = 4e-16


class ActiveSet:
    """Minimises ``|target - columns @ coef|^2 / 2 + l1 @ |coef| + l2 @ coef^2 / 2``.

    A combination of columns that is shorter than their `noise` counts as zero.
    """

    def __init__(
        self,
        columns: np.ndarray,
        target: np.ndarray,
        noise: np.ndarray,
        l1: np.ndarray,
        l2: np.ndarray,
        positive: bool,
    ) -> None:
        d = len(l1)
        n_rows = len(target) + d * l2.any() + 1
        require_memory(32.0 * n_rows * (n_rows + d), f"a Lasso on {d:,} nearly dependent columns")
        # The last row is empty, so that even a full set has a row for another column's pivot.
        ridge = np.diag(np.sqrt(l2)) if l2.any() else np.empty((0, d))
        columns = np.vstack([columns, ridge, np.zeros(d)])
        norms = power_of_two_near(column_norms(columns))
        size = power_of_two_near(column_norms(target[:, None]))
        self.columns, self.target = columns / norms, np.pad(target / size, (0, len(ridge) + 1))
        self.units, self.noise, self.l1 = size / norms, noise / norms, l1 / size / norms
        self.positive, self.is_signed = positive, (l1 > 0) | positive

    def solve(self, start: np.ndarray, most_steps: int) -> tuple[np.ndarray, float, int]:
        """The coefficients, their relative gap and the number of steps.

        The gap is zero at the optimum, and the whole objective if the steps run out.
        """
        self._begin(start / self.units)
        # Rounding could lead back to a set, but no column is tried twice from the same one.
        tried: dict[int, list[int]] = {}
        for n_steps in range(1, most_steps + 1):
            fitted, shrunk = self._descend()
            parts = np.append(shrunk, fitted[len(shrunk) :])
            correlations = self.basis @ parts @ self.columns
            excess = (correlations if self.positive else np.abs(correlations)) - self.l1
            seen = tried.setdefault(hash(self.signs.tobytes()), [])
            excess[self.index + seen] = 0
            late = np.flatnonzero(excess > _ROUNDING * np.linalg.norm(parts))
            for j in late[np.argsort(-excess[late])].tolist():
                seen.append(j)
                if self._enter(j, 1 if correlations[j] > 0 else -1, shrunk):
                    break
            else:
                return self.coef * self.units, 0.0, n_steps
        residual, used = self.target - self.columns @ self.coef, self.index
        objective = residual @ residual + 2 * self.l1[used] @ np.abs(self.coef[used])
        return self.coef * self.units, objective / (self.target @ self.target), most_steps

    def _begin(self, start: np.ndarray) -> None:
        """Keeps those of the start's columns that are clearly independent."""
        used = np.flatnonzero((start != 0) & np.isfinite(start * self.l1) & (self.noise > 0))
        self.basis, triangle, order = scipy.linalg.qr(
            self.columns[:, used] / self.noise[used], pivoting=True
        )
        used = used[order[: np.count_nonzero(np.abs(triangle.diagonal()) > len(used))]]
        self.triangle, self.index = triangle[:, : len(used)] * self.noise[used], used.tolist()
        self.coef = np.zeros(len(start))
        self.coef[used] = start[used]
        self.signs = np.sign(self.coef).astype(np.int8)

    def _descend(self) -> tuple[np.ndarray, np.ndarray]:
        """Goes to the optimum with these signs, or with those of them that last.

        Returns the target in the basis, and what the L1 term leaves unfitted of its first entries.
        """
        while True:
            used, fitted = self.index, self.target @ self.basis
            triangle = self.triangle[: len(used)]
            shrunk = solve_triangle(triangle, self.l1[used] * self.signs[used], transposed=True)
            best = solve_triangle(triangle, fitted[: len(used)] - shrunk)
            if self._step_to_zero(best - self.coef[used], 1.0) is None:
                self.coef[used] = best
                return fitted, shrunk

    def _step_to_zero(self, step: np.ndarray, longest: float) -> float | None:
        """If a coefficient reaches zero within `longest` steps: goes there, and drops it."""
        used = self.index
        is_closing = self.is_signed[used] & (step * self.signs[used] < 0)
        lengths = np.where(is_closing, np.abs(self.coef[used] / step), np.inf)
        if not lengths.min(initial=np.inf) < longest:
            return None
        first = int(lengths.argmin())
        self.coef[used] += lengths[first] * step
        dropped = used.pop(first)
        self.coef[dropped] = self.signs[dropped] = 0
        self.basis, self.triangle = scipy.linalg.qr_delete(
            self.basis, self.triangle, first, which="col", overwrite_qr=True, check_finite=False
        )
        return lengths[first]

    def _enter(self, j: int, sign: int, shrunk: np.ndarray) -> bool:
        """Adds column j, unless it only repeats the others at no less a penalty."""
        size, column = len(self.index), self.columns[:, j].copy()
        inside, outside = np.split(column @ self.basis, [size])
        relation = solve_triangle(self.triangle[:size], inside)
        noise = np.hypot(self.noise[j], np.linalg.norm(relation * self.noise[self.index]))
        if np.linalg.norm(outside) <= noise:
            saving = sign * inside @ shrunk - self.l1[j]
            if saving <= noise * np.linalg.norm(shrunk):
                return False
            # The fit stays as it is while j takes over from another column.
            length = self._step_to_zero(-sign * relation, np.inf)
            if length is None:
                return False
            self.coef[j] = sign * length
        self.basis, self.triangle = scipy.linalg.qr_insert(
            self.basis, self.triangle, column, len(self.index), "col", check_finite=False
        )
        self.index.append(j)
        self.signs[j] = sign
        return True
