"""The accuracy ladder: each rung costs more, and is climbed only when the data asks for it."""

import numpy as np

from ..._kernels.cholesky import Status
from ..._kernels.source import Rows
from ...data import passes
from ...data.design import Design
from ...data.threads import single_threaded_blas
from ..penalty import Packed, Penalty
from ..sums import TOO_LARGE, Sums
from ..triangles import column_norms
from .answer import Answer, with_intercept
from .collinear import eliminate
from .factorization import Factorization, factor_dependent, solve_by_qr
from .first_rung import CONDITION, FEW_VALUES, Attempt
from .refinement import refine
from .second_pass import factor_by_second_pass
from .sparse_offsets import with_offsets_removed


def require_finite(sums: Sums) -> Sums:
    if not (np.isfinite(sums.matrix).all() and np.isfinite(sums.total_weight)):
        raise ValueError(TOO_LARGE)
    return sums


def factor_rows(rows: Rows, sums: Sums, problem: int) -> Sums:
    """The cross-products `sums` as a factor that is as accurate as a QR of their `rows`."""
    factor = factor_by_second_pass(rows, problem, sums)
    if factor is None:
        factor = passes.triangular_factor(rows, sums.shift, problem)
    return require_finite(Sums(sums.shift, factor, sums.n_columns, sums.count, is_factor=True))


def solve_factor(sums: Sums, penalty: Penalty, fit_intercept: bool, known_rank: int = 0) -> Answer:
    """The top rungs: QR, and the minimum norm if that finds the system singular."""
    d, factor = sums.n_columns, sums.centred_factor(fit_intercept)
    system, coef = solve_by_qr(factor, sums.about(fit_intercept), penalty, known_rank)
    rss = column_norms(factor[:, d:] - factor[:, :d] @ coef.T) ** 2
    theta = with_intercept(coef, sums, fit_intercept)
    method = "qr" if system.rank == d else "minimum-norm"
    return Answer.of_sums(method, theta, rss, system, sums, fit_intercept)


@single_threaded_blas()
@np.errstate(all="ignore")
def climb(
    rows: Rows,
    attempt: Attempt,
    problem: int,
    packed: Packed,
    fit_intercept: bool,
    design: Design | None = None,
    known_rank: int = 0,
) -> Answer:
    """Takes over a problem of finite values that the kernel left unsolved.

    With the `design` of the rows, a QR can shift sparse columns too. For `known_rank`, see
    `solve_by_qr`.
    """
    sums = attempt.sums(problem)
    d = sums.n_columns
    penalty = Penalty(packed, d, sums.total_weight, problem)
    if sums.count == 0:
        return solve_factor(sums, penalty, fit_intercept)

    if attempt.status(problem) == Status.NEEDS_ROWS:
        system = Factorization.of_cross(sums, penalty, fit_intercept)
        rate = 1e-16 * attempt.reports[problem, CONDITION]
        refined = refine(rows, problem, sums, system, attempt.thetas[problem], fit_intercept, rate)
        if refined and refined.converged:
            return Answer.of_sums(
                "refined-cholesky", refined.theta, refined.rss, system, sums, fit_intercept
            )
    elif (found := eliminate(rows, problem, sums, penalty, fit_intercept, limit=1e8)) and (
        len(found.triangle) >= known_rank
    ):
        system = factor_dependent(
            found.triangle, found.relations, found.order, found.noise, penalty
        )
        theta, rss = with_intercept(system.expand(found.basic), sums, fit_intercept), found.rss
        if found.condition > 1e4 or sums.count * rows.width <= FEW_VALUES:
            rate = 1e-16 * found.condition
            refined = refine(rows, problem, sums, system, theta, fit_intercept, rate)
            if refined:
                theta, rss = refined.theta, refined.rss
        method = "minimum-norm" if system.rank < d else "refined-cholesky"
        return Answer.of_sums(method, theta, rss, system, sums, fit_intercept)

    if design and fit_intercept:
        sums = with_offsets_removed(factor_rows, design, sums, problem)
    else:
        sums = factor_rows(rows, sums, problem)
    answer = solve_factor(sums, penalty, fit_intercept, known_rank)
    assert isinstance(answer.system, Factorization)
    refined = refine(rows, problem, sums, answer.system, answer.theta, fit_intercept, 1e-3)
    if refined is None:
        return answer
    return Answer.of_sums(
        answer.method, refined.theta, refined.rss, answer.system, sums, fit_intercept
    )
