"""Penalized least squares for one problem or a batch: the entry points of the ladder."""

from typing import Any

import numpy as np

from ..._kernels.cholesky import Status
from ...data.design import Design
from ...data.threads import single_threaded_blas
from ..penalty import Packed, Penalty, pack_penalty
from ..sums import Sums, target_squares
from .answer import Answer
from .factorization import Factorization, factor_singular
from .first_rung import COUNT, RSS, STATUS, Attempt, attempt_rows, attempt_sums
from .iterative import UNKNOWN_RANK, solve_if_cheaper, solve_iteratively
from .ladder import climb, solve_factor
from .singular_batch import solve_singular
from .wide import is_wide, solve_wide


class Fits:
    """Solved problems. Most are the kernel's and get a full `answer` only when one is asked for.

    `thetas` is (problems, targets, columns + 1), intercept last; `rss` is (problems, targets).
    """

    def __init__(
        self,
        attempt: Attempt | None,
        climbed: dict[int, Answer],
        penalty: Packed,
        fit_intercept: bool,
    ) -> None:
        self.attempt, self.answers = attempt, climbed
        self.penalty, self.fit_intercept = penalty, fit_intercept
        if attempt is None:
            self.thetas = np.stack([answer.theta for answer in climbed.values()])
            return
        self.thetas = attempt.thetas
        for problem, answer in climbed.items():
            self.thetas[problem], attempt.reports[problem, RSS] = answer.theta, answer.rss

    @property
    def rss(self) -> np.ndarray:
        if self.attempt is None:
            return np.stack([answer.rss for answer in self.answers.values()])
        return self.attempt.reports[:, RSS].clip(0)

    def nullities(self) -> np.ndarray:
        """The directions that each of the kernel's own systems lacks."""
        return np.broadcast_to(
            0 if self.attempt is None else self.attempt.nullities, len(self.thetas)
        )

    def methods(self) -> np.ndarray:
        statuses = (
            [0] * len(self.thetas) if self.attempt is None else self.attempt.reports[:, STATUS]
        )
        methods = np.where(np.equal(statuses, Status.REFINED), "refined-cholesky", "cholesky")
        methods[self.nullities() > 0] = "minimum-norm"
        for problem, answer in self.answers.items():
            methods[problem] = answer.method
        return methods

    def ranks(self) -> np.ndarray:
        """Counting the intercept; -1 for a singular system that was solved by iteration."""
        ranks = np.full(len(self.thetas), self.thetas.shape[2] - 1 + self.fit_intercept)
        ranks -= self.nullities()
        for problem, answer in self.answers.items():
            rank = answer.system.rank
            ranks[problem] = rank + (
                self.fit_intercept and answer.count > 0 and rank != UNKNOWN_RANK
            )
        return ranks

    def counts(self) -> np.ndarray:
        """The rows with weight."""
        if self.attempt is None:
            return np.array([answer.count for answer in self.answers.values()], float)
        return self.attempt.reports[:, COUNT]

    def total_squares(self) -> np.ndarray:
        squares = np.empty(self.thetas.shape[:2])
        if self.attempt is not None:
            squares = target_squares(
                self.attempt.crosses, self.attempt.n_columns, self.fit_intercept
            )
        for problem, answer in self.answers.items():
            squares[problem] = answer.total_squares
        return squares

    def answer(self, problem: int) -> Answer:
        """One problem with its factored system."""
        if problem in self.answers:
            return self.answers[problem]
        assert self.attempt is not None
        sums, rss = self.attempt.sums(problem), self.attempt.reports[problem, RSS].clip(0)
        penalty = Penalty(self.penalty, sums.n_columns, sums.total_weight, problem)
        if self.nullities()[problem]:
            d, method = sums.n_columns, "minimum-norm"
            sizes = np.sqrt(sums.matrix.diagonal()[:d])
            system = factor_singular(sums.centred(self.fit_intercept)[:d, :d], sizes, penalty, 1e-9)
        else:
            system = Factorization.of_cross(sums, penalty, self.fit_intercept)
            is_refined = self.attempt.status(problem) == Status.REFINED
            method = "refined-cholesky" if is_refined else "cholesky"
        answer = Answer.of_sums(method, self.thetas[problem], rss, system, sums, self.fit_intercept)
        return self.answers.setdefault(problem, answer)


def fit_design(design: Design, penalty: Any, fit_intercept: bool) -> Fits:
    rows = design.rows
    packed = pack_penalty(penalty, rows.n_columns, rows.n_problems)
    if design.is_sparse and (answers := solve_if_cheaper(design, packed, fit_intercept)):
        return Fits(None, answers, packed, fit_intercept)
    if is_wide(rows, packed):
        answers = {
            p: solve_wide(design, p, packed, fit_intercept)
            or solve_iteratively(design, p, packed, fit_intercept)
            for p in range(rows.n_problems)
        }
        return Fits(None, answers, packed, fit_intercept)
    attempt = attempt_rows(rows, packed, fit_intercept)
    climbed = {}
    if attempt.n_unsolved:
        if rows.n_problems > 1 and not np.any(packed):
            with single_threaded_blas(), np.errstate(all="ignore"):
                solve_singular(design, attempt, fit_intercept)
        unsolved = np.flatnonzero(attempt.reports[:, STATUS] > Status.REFINED)
        squares = attempt.crosses.diagonal(axis1=1, axis2=2)[unsolved]
        if not (np.isfinite(squares).all() and squares[:, -1].all()):
            design.check_values()
        with single_threaded_blas():
            climbed = {
                p: climb(rows, attempt, p, packed, fit_intercept, design) for p in unsolved.tolist()
            }
    return Fits(attempt, climbed, packed, fit_intercept)


@single_threaded_blas()
@np.errstate(all="ignore")
def fit_sums(sums: Sums, penalty: Any, fit_intercept: bool) -> Fits:
    """From lasting sums."""
    packed = pack_penalty(penalty, sums.n_columns, 1)
    attempt = attempt_sums(sums, packed, fit_intercept)
    if not attempt.n_unsolved:
        return Fits(attempt, {}, packed, fit_intercept)
    answer = solve_factor(sums, Penalty(packed, sums.n_columns, sums.total_weight), fit_intercept)
    return Fits(None, {0: answer}, packed, fit_intercept)
