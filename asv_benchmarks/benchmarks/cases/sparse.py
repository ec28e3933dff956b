"""Ridge on large sparse designs."""

from functools import partial

from .. import linear
from ..case import Accuracy, Case, Speedup
from ..datasets import one_hot, scattered

RESIDUAL = 1e-10
SOLVED = Accuracy("gradient", linear.relative_gradient, limit=RESIDUAL, agreement=1e-4)
# The other solvers either refuse a sparse intercept or take many times longer.
SKLEARN_SOLVERS = {
    f"sklearn {solver}": linear.estimator(
        linear.SKLEARN, "Ridge", "ridge", solver=solver, tol=RESIDUAL
    )
    for solver in ("sparse_cg", "lsqr")
}

CASES = [
    Case(
        "solve-1000000x100000",
        partial(scattered, shape=(1_000_000, 100_000), per_row=20, n_true=100_000),
        linear.solve, SOLVED, SKLEARN_SOLVERS, (Speedup(2),),
    ),
    Case(
        "one-hot-1000000x2000", partial(one_hot, n_rows=1_000_000, n_factors=10, n_levels=200),
        linear.solve, SOLVED, SKLEARN_SOLVERS | {"glum": linear.glum("normal")}, (Speedup(2),),
    ),
]  # fmt: skip
