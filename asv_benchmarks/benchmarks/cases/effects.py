"""One term at a time beside tam-ml, with fixed penalties."""

from functools import partial

import numpy as np

from .. import frames
from ..case import Accuracy, Case, Data, Speedup, Work
from ..datasets import frame, scaled

N_LEVELS = 40
SAME_BASIS = Accuracy("RMSE", frames.rmse, agreement=1e-6)
# The two libraries draw from different random streams, so only the errors can be compared.
RANDOM_BASIS = Accuracy("RMSE", frames.rmse, margin=0.25)


def one_term(scale: float, term: str, n_rows: int) -> Data:
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, scaled(n_rows, scale)))
    truth = np.sin(6 * x) + x * z
    columns = {"x": x, "z": z, "level": np.floor(N_LEVELS * x)}
    train = frame(columns | {"y": truth + 0.3 * rng.standard_normal(len(x))})
    return Data(
        train=train, test=train.head(1000), truth=truth[:1000], formula=f"y ~ {term}",
        family="gaussian", group=None,
    )  # fmt: skip


def term_case(
    name: str, term: str, accuracy: Accuracy, n_rows: int = 100_000, dense_width: int = 0
) -> Case:
    """A wide dense basis may instead meet its target by running near peak FLOP/s."""

    def work(data: Data) -> Work:
        return Work(flops=len(data.train) * dense_width * (dense_width + 1))

    return Case(
        name, partial(one_term, term=term, n_rows=n_rows), frames.fit_like_tam, accuracy,
        {"tam-ml": frames.tam_fit}, (Speedup(5, or_share=0.7 if dense_width else None),),
        work if dense_width else None, budget=1.0,
    )  # fmt: skip


CASES = [
    term_case("fourier", "f(x, m=10)", SAME_BASIS),
    term_case("polynomial", "p(x, deg=5)", SAME_BASIS),
    term_case("tensor", "te(s(x), s(z))", SAME_BASIS),
    term_case("rbf", "rbf(x, others='z')", RANDOM_BASIS),
    term_case("rbf-matern", "rbf(x, others='z', nu=1.5, gamma=1.0)", RANDOM_BASIS),
    term_case("rbf-matern-bessel", "rbf(x, others='z', nu=1.0, gamma=1.0)", RANDOM_BASIS),
    term_case("rbf-thin-plate", "rbf(x, others='z', kernel='tps')", RANDOM_BASIS),
    term_case("neural", "n(x, others='z')", RANDOM_BASIS, dense_width=500),
    term_case("neural-cos", "n(x, others='z', act='cos')", RANDOM_BASIS, dense_width=500),
    term_case("wavelet", "w(x)", SAME_BASIS),
    term_case("physics-spline", "phys(x, basis='spline', D2=1)", SAME_BASIS),
    term_case("physics-fourier", "phys(x, basis='fourier', D2=1)", SAME_BASIS),
    term_case("physics-neural", "phys(x, basis='neural', D2=1)", RANDOM_BASIS),
    term_case("trees", "t(x, others='z')", RANDOM_BASIS, n_rows=30_000),
    term_case("stumps", "t(x, others='z', max_depth=1)", RANDOM_BASIS),
    term_case("linear-tree", "lt(x, max_leaves=16)", SAME_BASIS),
    term_case("adaptive-spline", "s(x, k=30, m_pen=4)", SAME_BASIS),
    term_case("category-graph", "c(level, topo='graph', coords='x:z')", SAME_BASIS),
    term_case("category-fourier", "c(level, topo='fourier')", SAME_BASIS),
]
