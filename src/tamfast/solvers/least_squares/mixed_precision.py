"""Many columns: factor a float32 Gram, and refine against the float64 rows.

This gives coefficients alone. Statistics need the float64 Gram, which is never formed here.
"""

from typing import Any

import numpy as np

from ..._kernels import single
from ..._kernels.cholesky import Status
from ...data import passes
from ...data.design import Design
from ...data.memory import require_gram_memory
from ...data.threads import Split, run_split, single_threaded_blas
from ..penalty import pack_penalty
from ..sums import total_weight
from .first_rung import CONDITION, Attempt

# Columns for each target below which the residual passes cost more than float32 saves.
_LEAST_COLUMNS = 300
_MOST_CONDITION = 1e6
_MOST_STEPS = 6
_TOLERANCE = 1e-12


def suits_mixed_precision(design: Design) -> bool:
    rows = design.rows
    return (
        rows.n_columns >= _LEAST_COLUMNS * rows.n_targets
        and rows.n_positions >= 2 * rows.n_columns
        and rows.n_problems == 1
        and not design.is_sparse
        and single.is_available()
    )


@single_threaded_blas()
@np.errstate(all="ignore")
def solve_in_mixed_precision(
    design: Design, penalty: Any, fit_intercept: bool
) -> np.ndarray | None:
    """theta (k, d + 1), intercept last; None wherever float32 is not enough, or a value is bad."""
    rows = design.rows
    n, d, width = rows.n_positions, rows.n_columns, rows.width
    packed = pack_penalty(penalty, d, 1)
    shifts = passes.estimate_shifts(rows, fit_intercept)
    split = Split(0, n, n * rows.gram_cost / 2, grain=1024)
    require_gram_memory(width, split.n_threads)
    crosses = [np.zeros((1, width, width)) for _ in range(split.n_threads)]
    split.run(lambda slot, a, b: single.accumulate(rows, a, b, shifts, crosses[slot]))
    for cross in crosses[1:]:
        crosses[0] += cross
    if design.weights is not None:
        # It multiplies the penalty, so it belongs to the problem, not just the preconditioner.
        crosses[0][0, -1, -1] = total_weight(design)
    # Smaller squares have lost digits to float32's underflow. A constant column's are exactly 0.
    squares = crosses[0][0].diagonal()
    if ((squares < 1e-25 * n) & ((squares > 0) | (crosses[0][0, :, -1] != 0))).any():
        return None

    attempt = Attempt(shifts, crosses[0], d)
    solver = attempt.solver(packed, fit_intercept)
    solver.solve_sums(0, 1, run_split)
    if attempt.status() == Status.UNTRUSTED or attempt.reports[0, CONDITION] > _MOST_CONDITION:
        return None
    theta, shift, previous = attempt.thetas[0], shifts[0], None
    for _ in range(_MOST_STEPS):
        level = shift[d:-1] - theta[:, :d] @ shift[:d] - theta[:, d]
        vectors = np.column_stack([-theta[:, :d], np.eye(len(theta)), level])
        change = solver.correct(np.column_stack(passes.product(rows, vectors, shift)))
        # The first error is that of float32 itself; a margin covers the directions it missed.
        rate = 10 * change if previous is None else change / previous
        if not rate < 0.1:
            return None
        if change * rate <= _TOLERANCE:
            return theta
        previous = change
    return None
