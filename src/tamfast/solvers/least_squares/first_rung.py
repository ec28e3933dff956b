"""Cholesky in the kernel, for one problem or many, with a status for each."""

import numpy as np

from ..._kernels.cholesky import Solver, Status
from ..._kernels.source import Rows
from ...data import passes
from ...data.memory import require_gram_memory
from ...data.threads import WORTH_A_TASK, WORTH_A_THREAD, Split, get_num_threads, run_split
from ..penalty import Packed
from ..sums import Sums

STATUS, CONDITION, COUNT, RSS = 0, 1, 2, slice(3, None)
# Up to this many values, refining against the rows costs less than the call around it.
FEW_VALUES = 6_000
# With no rows to refine against, cross-products are kept only up to this condition number.
KEEPS_TEN_DIGITS = 1e6
# Sums in threads, then a solve, take three calls where one thread takes one.
_WORTH_SHARING = 3 * WORTH_A_TASK


class Attempt:
    """The kernel's sums and answers, laid out as `_kernels.cholesky` describes."""

    n_unsolved = 0
    # For each problem, the directions that a solved singular system lacks.
    nullities: np.ndarray | int = 0

    def __init__(self, shifts: np.ndarray, crosses: np.ndarray, n_columns: int) -> None:
        n_problems, width = shifts.shape
        self.shifts, self.crosses, self.n_columns = shifts, crosses, n_columns
        self.n_targets = n_targets = width - n_columns - 1
        self.thetas = np.empty((n_problems, n_targets, n_columns + 1))
        self.reports = np.empty((n_problems, 3 + n_targets))

    def solver(self, penalty: Packed, fit_intercept: bool) -> Solver:
        return Solver(
            self.n_columns,
            self.n_targets,
            fit_intercept,
            penalty,
            self.shifts,
            self.crosses,
            self.thetas,
            self.reports,
        )

    def status(self, problem: int = 0) -> Status:
        return Status(int(self.reports[problem, STATUS]))

    def sums(self, problem: int = 0) -> Sums:
        count = float(self.reports[problem, COUNT])
        return Sums(self.shifts[problem], self.crosses[problem], self.n_columns, count)

    def solve_sums(
        self,
        penalty: Packed,
        fit_intercept: bool,
        enough: float = 0,
        roots: np.ndarray | None = None,
    ) -> "Attempt":
        """A condition number within `enough`, or the kernel's own limit, counts as solved.

        `roots`, zeros (problems, columns + 1, columns + 1), receives the inverses' lower roots.
        """
        left = []
        cost = len(self.shifts) * _solve_cost(self.n_columns)
        Split(0, len(self.shifts), cost).run(
            lambda slot, a, b: left.append(
                self.solver(penalty, fit_intercept).solve_sums(a, b, run_split, enough, roots)
            )
        )
        self.n_unsolved = sum(left)
        return self


def _solve_cost(n_columns: int) -> float:
    return 300.0 + n_columns * n_columns * (4.0 + 0.01 * n_columns)


def attempt_sums(
    sums: Sums,
    penalty: Packed = 0.0,
    fit_intercept: bool = True,
    enough: float = KEEPS_TEN_DIGITS,
    roots: np.ndarray | None = None,
) -> Attempt:
    """From ready sums. By default a solved one has ten digits, and its RSS about nine."""
    sums = sums.about(fit_intercept)
    attempt = Attempt(sums.shift[None], np.ascontiguousarray(sums.cross)[None], sums.n_columns)
    attempt.reports[0, COUNT] = sums.count
    return attempt.solve_sums(penalty, fit_intercept, enough, roots)


def attempt_rows(rows: Rows, penalty: Packed, fit_intercept: bool) -> Attempt:
    """One thread sums, solves and refines a small problem; threads share a large one."""
    n_problems, width, n_rows = rows.n_problems, rows.width, rows.n_positions
    row_cost = rows.gram_cost
    cost = n_rows * row_cost + n_problems * _solve_cost(width)
    if cost >= _WORTH_SHARING:
        require_gram_memory(width, n_problems)
        fair_share = max(min(cost / (4 * get_num_threads()), 3e7), _WORTH_SHARING)
        if rows.most_rows * row_cost > fair_share:
            shifts = passes.estimate_shifts(rows, fit_intercept)
            crosses, counts = passes.cross_products(rows, shifts)
            attempt = Attempt(shifts, crosses, rows.n_columns)
            attempt.reports[:, COUNT] = counts
            return attempt.solve_sums(penalty, fit_intercept)
    attempt = Attempt(
        np.empty((n_problems, width)), np.empty((n_problems, width, width)), rows.n_columns
    )
    refine = n_rows * width * attempt.n_targets <= FEW_VALUES
    if cost < WORTH_A_THREAD:
        attempt.n_unsolved = attempt.solver(penalty, fit_intercept).solve_rows(
            rows, 0, n_rows, refine
        )
        return attempt
    left = []
    Split(0, n_rows, cost, most_threads=n_problems).run(
        lambda slot, start, stop: left.append(
            attempt.solver(penalty, fit_intercept).solve_rows(rows, start, stop, refine)
        )
    )
    attempt.n_unsolved = sum(left)
    return attempt
