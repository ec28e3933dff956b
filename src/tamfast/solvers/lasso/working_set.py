"""The columns that may be non-zero, copied out of X, weighted and centred."""

from typing import Any

import numpy as np

from ..._kernels.lasso import ColumnDescent, GramPath
from ...data.design import Design
from ...data.memory import require_memory
from ...data.threads import Split
from ..least_squares.lasting import lasting_sums
from ..sums import TOO_LARGE, Sums
from .columns import Columns, DenseColumns
from .factor import Factor
from .problem import INTERCEPT, Settings
from .sweeps import ResidualSolver

# Sets up to the first size always have a Gram, and sets past the second never do.
_SMALL_GRAM, _LARGEST_GRAM = 400, 4000


def centre(values: np.ndarray, shares: np.ndarray, fit_intercept: bool) -> np.ndarray:
    """Centres and weights each row of `values` in place, and returns the means."""
    mean = np.zeros(len(values))
    if fit_intercept:
        # Stepping from one of its own values leaves a constant exactly zero.
        origin = values[:, shares.argmax()].copy()
        values -= origin[:, None]
        offset = values @ shares
        values -= offset[:, None]
        mean = origin + offset
    values *= np.sqrt(shares)
    return mean


class WorkingSet:
    """It only grows. `shares` are weights that sum to one; `target` has been through `centre`."""

    def __init__(
        self,
        columns: Columns,
        shares: np.ndarray,
        target: np.ndarray,
        fit_intercept: bool,
        settings: Settings,
    ) -> None:
        self.columns, self.shares, self.target = columns, shares, target
        self.fit_intercept, self.settings = fit_intercept, settings
        self.roots = np.sqrt(shares)
        self.is_dense = isinstance(columns, DenseColumns)
        # Sweeps on a Gram are cheaper while its rows are not much longer than X's columns.
        longest = min(5 * len(shares), _LARGEST_GRAM) if self.is_dense else 0
        self._gram_limit = max(_SMALL_GRAM, longest)
        self.index = np.arange(0)
        self.values: Any = columns.take(self.index)
        self._buffer, self._gram = self.values, np.empty((0, 0))
        self.mean = self.offsets = self.squares = self.xty = np.zeros(0)
        self._path = GramPath()
        self.add(self.index)

    @property
    def has_gram(self) -> bool:
        return len(self.index) <= self._gram_limit

    def add(self, new: np.ndarray) -> None:
        n_old, block = len(self.index), self.columns.take(new)
        self.index = np.append(self.index, new)
        mean, offsets, squares = (self._add_dense if self.is_dense else self._add_sparse)(block)
        if not np.isfinite(squares).all():
            raise ValueError(TOO_LARGE)
        self.mean = np.append(self.mean, mean + self.columns.origin[new])
        self.offsets = np.append(self.offsets, offsets)
        self.squares = np.append(self.squares, squares)
        self.xty = np.append(self.xty, block @ self.target)
        factors = self.settings.factors
        self.factors = np.ones(len(self.index)) if factors is None else factors[self.index]
        if self.has_gram:
            self._grow_gram(block, n_old)
        values, bounds, rows = self.values, None, None
        if not self.is_dense:
            bounds, rows = (
                values.indptr.astype(np.intp),
                values.indices.astype(np.int32, copy=False),
            )
            values = values.data
        kernel = ColumnDescent(
            values, bounds, rows, self.offsets, self.squares, self.roots, self.factors,
            self.settings.positive,
        )  # fmt: skip
        self._solver = ResidualSolver(
            kernel, self.target, self.squares, self.factors, self.settings
        )

    def _add_dense(self, block: np.ndarray) -> tuple[np.ndarray, ...]:
        mean = centre(block, self.shares, self.fit_intercept)
        size, n_old = len(self.index), len(self.values)
        if size > len(self._buffer):
            shape = (min(3 * size, len(self.columns.origin)), len(self.shares))
            require_memory(8 * shape[0] * shape[1], f"a working set of {size:,} columns")
            self._buffer = np.empty(shape)
            self._buffer[:n_old] = self.values
        self._buffer[n_old:size] = block
        self.values = self._buffer[:size]
        return mean, np.zeros(len(block)), np.einsum("ij,ij->i", block, block)

    def _add_sparse(self, block: Any) -> tuple[np.ndarray, ...]:
        from scipy import sparse

        block.data *= self.roots[block.indices]
        mean = block @ self.roots * self.fit_intercept
        raw = block.power(2) @ np.ones(len(self.roots))
        squares = raw - mean**2
        squares[squares <= 1e-14 * raw] = 0
        self.values = sparse.vstack([self.values, block], "csr")
        return mean, mean, squares

    def _grow_gram(self, block: Any, n_old: int) -> None:
        size = len(self.index)
        if size > len(self._gram):
            old = self._gram[:n_old, :n_old]
            self._gram = np.empty((min(2 * size, _LARGEST_GRAM),) * 2)
            self._gram[:n_old, :n_old] = old
        gram = self._gram[:size, :size]

        def multiply(slot: int, start: int, stop: int) -> None:
            np.matmul(block, self.values[start:stop].T, out=gram[n_old:, start:stop])

        if self.is_dense:
            Split(0, size, 0.04 * block.size * size, grain=16).run(multiply)
        else:
            gram[n_old:] = (self.values @ block.T).toarray().T
            gram[n_old:] -= np.outer(self.offsets[n_old:], self.offsets)
        gram[:n_old, n_old:] = gram[n_old:, :n_old].T
        np.fill_diagonal(gram, self.squares)

    def solve(self, alphas: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients and reports as in `Paths`, for a target whose mean is zero."""
        coefs, reports = np.empty((len(alphas), len(start))), np.empty((len(alphas), 3))
        n_solved = 0
        if not self.has_gram:
            n_solved = self._solve_by_sweeps(alphas, start, coefs, reports)
            if n_solved == len(alphas):
                return coefs, reports
            start, self._gram_limit = coefs[n_solved], _LARGEST_GRAM
            self._grow_gram(self.values, 0)
        self._path.open(
            self.settings, self.factors, self._gram, self.xty, self._solver.total, self.mean,
            0.0, start, alphas[n_solved:], coefs[n_solved:], reports[n_solved:],
        )  # fmt: skip
        while not self._path.advance():
            pass
        if self._path.is_undecided:
            factor = Factor(self._sums, self.fit_intercept)
            settings = self.settings._replace(factors=self.factors)
            factor.decide(settings, alphas, coefs[None], reports[None])
            reports[:, INTERCEPT] = -coefs @ self.mean
        return coefs, reports

    def _sums(self) -> Sums:
        y = np.divide(self.target, self.roots, np.zeros(len(self.roots)), where=self.roots > 0)
        return lasting_sums(Design(self.columns.take(self.index).T, y, self.shares))

    def _solve_by_sweeps(
        self, alphas: np.ndarray, start: np.ndarray, coefs: np.ndarray, reports: np.ndarray
    ) -> int:
        """Returns how many alphas are done: all, unless one takes longer than a Gram would."""
        size, max_iter = len(start), self.settings.max_iter
        patience = max_iter
        if size <= _LARGEST_GRAM:
            patience = min(max_iter, 40 + size**3 // (1000 * self.values.size + 1))
        for i, alpha in enumerate(alphas):
            coefs[i] = coefs[i - 1] if i else start * (self.squares > 0) * (self._solver.total > 0)
            if i > 1 and 0 < alphas[i - 1] - alpha < 2 * (alphas[i - 2] - alphas[i - 1]):
                # Between changes of sign, a Lasso path is a straight line.
                slope = (coefs[i - 1] - coefs[i - 2]) / (alphas[i - 1] - alphas[i - 2])
                guess = coefs[i] + slope * (alpha - alphas[i - 1])
                coefs[i] = guess * (np.sign(guess) == np.sign(coefs[i]))
            gap, n_iter = self._solver.solve(alpha, coefs[i], patience)
            if gap > self.settings.tol and n_iter < max_iter:
                return i
            reports[i] = -coefs[i] @ self.mean, gap, n_iter
        return len(alphas)

    def weighted_residual(self, coef: np.ndarray) -> np.ndarray:
        """What X' multiplies to give the correlations."""
        return self._solver.residual(coef) * self.roots
