"""Shapes, layouts and calls that the other topics leave out. Every row should reach 2x."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg

import tamfast as tf

from .. import frames, linear
from ..case import Accuracy, Call, Case, Contender, Data, Speedup, Work
from ..datasets import correlated, dense, frame, regression, scattered, smooth
from ..linear import OURS, SKLEARN, estimator
from . import lasso, sgd
from .estimators import ALPHAS
from .glm import glm_case

SHAPE = (300_000, 37)
GROUP_ROWS = 40
SAME_FIT = Accuracy("MSE", linear.mean_squared_error, margin=1e-8)
SAME_VALUES = Accuracy("norm", lambda _, answer: float(np.linalg.norm(answer)), agreement=1e-8)
CHOSEN_FIT = replace(SAME_FIT, margin=0.01)  # Each library picks its own penalty or step sizes.
ordinary = partial(dense, shape=SHAPE)
curves = partial(smooth, n_rows=100_000, n_inputs=3)


def row(
    name: str,
    make_data: Callable[[float], Data],
    ours: Callable[[Data], Call] = linear.solve,
    accuracy: Accuracy = linear.SOLVED,
    peers: Mapping[str, Contender] = linear.QUICKEST_RIDGE,
    **options: Any,
) -> Case:
    options.setdefault("targets", (Speedup(2),))
    options.setdefault("budget", 0.4)
    return Case(name, make_data, ours, accuracy, peers, **options)


def changed(data: Data, **fields: Any) -> Data:
    return Data(**vars(data) | fields)


# Dense solves


def in_frame(scale: float, kind: str, shape: tuple[int, int] = SHAPE) -> Data:
    data = dense(scale, shape)
    data.frame = frame({f"x{j}": column.copy() for j, column in enumerate(data.X.T)}, kind)
    return data


def on_frame(contender: Any) -> Callable[[Data], Call]:
    return lambda data: contender(changed(data, X=data.frame))


def ill_conditioned(scale: float, condition: float) -> Data:
    rng = np.random.default_rng(1)
    rotation = np.linalg.qr(rng.standard_normal((SHAPE[1], SHAPE[1])))[0]
    X = (ordinary(scale).X * np.geomspace(1, 1 / condition, SHAPE[1])) @ rotation
    return changed(regression(X, rng, SHAPE[1]), ridge=0.0)


def all_dummies(scale: float) -> Data:
    rng = np.random.default_rng(1)
    X = ordinary(scale).X
    X[:, :12] = np.eye(12)[rng.integers(12, size=len(X))]
    return changed(regression(X, rng, SHAPE[1]), ridge=0.0)


def scipy_lstsq(data: Data) -> Call:
    X = np.asfortranarray(np.column_stack([data.X, np.ones(len(data.X))]))
    options = {"cond": 1e-13, "check_finite": False, "lapack_driver": "gelsy"}
    return Call(lambda: scipy.linalg.lstsq(X, data.y, **options)[0])


def solve_from_gram(data: Data) -> Call:
    penalty = data.ridge / len(data.y)
    return Call(lambda: tf.gram(data.X, data.y).solve(penalty), linear.coefficients)


def small_groups(scale: float) -> Data:
    data = dense(scale, (10_000 * GROUP_ROWS, 5))
    data.group = np.random.default_rng(1).permutation(len(data.y)) // GROUP_ROWS
    return data


def solve_groups(data: Data) -> Call:
    return Call(lambda: tf.solve(data.X, data.y, group=data.group), linear.coefficients)


def numpy_groups(data: Data) -> Call:
    def run() -> np.ndarray:
        rows = np.argsort(data.group).reshape(-1, GROUP_ROWS)
        return linear.batched_least_squares(data.X[rows], data.y[rows])

    return Call(run)


def handicapped(name: str, shape: tuple[int, int], limit: Callable[[], Any], **env: str) -> Case:
    def ours(data: Data) -> Call:
        limit()
        return linear.solve(data)

    peers = {"numpy": linear.normal_equations}
    name = f"solve-{name}-{shape[0]}x{shape[1]}"
    return row(name, partial(dense, shape=shape), ours, peers=peers, environment=env)


SOLVES = [
    *(
        row(f"solve-{n}x{d}", partial(dense, shape=(n, d)), work=linear.solve_work)
        for n, d in [
            (100, 1), (100, 7), (1000, 3), (1000, 61), (10_000, 13), (10_000, 129), (100_000, 2),
            (100_000, 23), (10_000_000, 1), (10_000_000, 3), (200_000, 127), (50_000, 257),
            (3000, 301), (10_000, 1001),
        ]
    ),
    # Long enough for every contender to run again after its first, cold call.
    row("solve-6000x3000", partial(dense, shape=(6000, 3000)), work=linear.solve_work, budget=2.0),
    row("solve-300x3000", partial(dense, shape=(300, 3000)),
        peers={"sklearn": estimator(SKLEARN, "Ridge", "ridge")}),
    *(
        row(f"solve-{layout}", partial(ordinary, layout=layout), work=linear.gram_work)
        for layout in ("fortran", "strided", "int64")
    ),
    # The peers work in float32 here, so they cannot agree with us any closer.
    row("solve-float32", partial(ordinary, layout="float32"),
        accuracy=Accuracy("gradient", linear.relative_gradient, limit=1e-6, agreement=1e-3)),
    row("solve-weighted", partial(ordinary, weighted=True), work=linear.gram_work),
    row("solve-25-targets", partial(ordinary, n_targets=25)),
    *(
        row(f"solve-{kind}", partial(in_frame, kind=kind), on_frame(linear.solve),
            peers={label: on_frame(peer) for label, peer in linear.QUICKEST_RIDGE.items()})
        for kind in ("pandas", "polars", "pyarrow")
    ),
    # Normal equations lose their digits on these, so the peer is a rank-revealing QR.
    *(
        row(f"solve-{name}", make_data, accuracy=SAME_FIT, peers={"scipy lstsq": scipy_lstsq})
        for name, make_data in [
            ("condition-1e5", partial(ill_conditioned, condition=1e5)),
            ("condition-1e9", partial(ill_conditioned, condition=1e9)),
            ("all-dummies", all_dummies),
        ]
    ),
    row("gram-then-solve", ordinary, solve_from_gram, work=linear.gram_work),
    row("solve-10000-groups", small_groups, solve_groups, SAME_VALUES, {"numpy": numpy_groups}),
    *(
        case
        for shape in [(1_000_000, 11), (200_000, 83)]
        for case in [
            handicapped("one-thread", shape, lambda: tf.set_num_threads(1),
                        OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"),
            handicapped("avx2", shape, lambda: tf.set_simd_level("avx2"),
                        OPENBLAS_CORETYPE="Haswell"),
        ]
    ),
]  # fmt: skip


# What follows a linear fit


def predict(data: Data) -> Call:
    fit = tf.solve(data.X, data.y)
    return Call(lambda: fit.predict(data.X))


def numpy_predict(data: Data) -> Call:
    coef, intercept = linear.normal_equations(changed(data, ridge=0.0)).run()
    return Call(lambda: data.X @ coef + intercept)


def statsmodels_ols(use: Callable[[Any, np.ndarray], Any]) -> Contender:
    def prepare(data: Data) -> Call:
        from statsmodels.regression.linear_model import OLS

        X = np.column_stack([data.X, np.ones(len(data.X))])
        return Call(lambda: use(OLS(data.y, X, hasconst=True).fit(method="qr"), X))

    return prepare


def inference(
    name: str, ours: Callable[[Any, Data], Any], peer: Callable[..., Any], agreement: float = 1e-8
) -> Case:
    """The fit is timed too, since both libraries keep results that they have computed once."""
    return row(
        name, partial(dense, shape=(100_000, 19)),
        lambda data: Call(lambda: ours(tf.solve(data.X, data.y), data)),
        replace(SAME_VALUES, agreement=agreement), {"statsmodels": statsmodels_ols(peer)},
    )  # fmt: skip


RESULTS = [
    *(
        row(f"predict-{n}x{d}", partial(dense, shape=(n, d)), predict, SAME_VALUES,
            {"numpy": numpy_predict}, work=lambda data: Work(bytes_read=data.X.nbytes))
        for n, d in [(100, 7), (10_000, 50), (1_000_000, 37)]
    ),
    inference("stderr", lambda fit, _: fit.stderr, lambda fit, _: fit.bse[:-1]),
    # The usual variants (HC0 to HC3) differ by about columns / rows.
    inference("robust-stderr", lambda fit, data: fit.robust_stderr(data.X, data.y),
              lambda fit, _: fit.HC0_se[:-1], agreement=1e-3),
    inference("leverage", lambda fit, data: fit.leverage(data.X),
              lambda fit, _: fit.get_influence().hat_matrix_diag),
    inference("predict-interval", lambda fit, data: fit.predict_interval(data.X),
              lambda fit, X: fit.get_prediction(X).conf_int(obs=True)),
]  # fmt: skip


# Other solvers, and the estimators


def versus_sklearn(
    name: str, make_data: Callable[[float], Data], accuracy: Accuracy, *alpha: str, **params: Any
) -> Case:
    ours, peer = (estimator(module, name, *alpha, **params) for module in (OURS, SKLEARN))
    return row(name, make_data, ours, accuracy, {"sklearn": peer})


def ridge_path(data: Data) -> Call:
    def best(path: Any) -> np.ndarray:
        return linear.coefficients(path)[np.argmin(path.loo)]

    return Call(lambda: tf.ridge_path(data.X, data.y, ALPHAS / len(data.y)), best)


medium = partial(correlated, shape=(30_000, 77))
LASSO_DESIGNS = {
    "100x7": partial(correlated, shape=(100, 7)),
    "3000x301": partial(correlated, shape=(3000, 301)),
    "200x3000": partial(correlated, shape=(200, 3000), order="F"),
    "sparse": partial(scattered, shape=(20_000, 3000), per_row=9, n_true=30, form="csc"),
}
SOLVERS = [
    *(
        row(f"lasso-{name}", linear.with_alpha(design, 0.05), linear.lasso, linear.OBJECTIVE,
            {"sklearn": estimator(SKLEARN, "Lasso", "alpha"),
             "celer": estimator("celer", "Lasso", "alpha")})
        for name, design in LASSO_DESIGNS.items()
    ),
    row("lasso-path-3000x301",
        linear.with_alpha(LASSO_DESIGNS["3000x301"], np.geomspace(1, 1e-3, 100)), lasso.path,
        linear.OBJECTIVE, {"sklearn": lasso.sklearn_path, "glmnet": lasso.glmnet_path}),
    row("ridge-path", medium, ridge_path, SAME_FIT,
        {"sklearn": estimator(SKLEARN, "RidgeCV", alphas=ALPHAS)}),
    row("sgd-300000x37", ordinary, sgd.descend, CHOSEN_FIT, sgd.PEERS),
    row("sgd-sparse", partial(scattered, shape=(200_000, 3000), per_row=9, n_true=3000),
        sgd.descend, CHOSEN_FIT, sgd.PEERS),
    *(
        replace(glm_case(family, shape), budget=0.4)
        for family, shape in [("binomial", (500, 7)), ("poisson", (50_000, 131))]
    ),
    row("sgd-fortran-20000x2000", partial(correlated, shape=(20_000, 2000), order="F"),
        sgd.descend, CHOSEN_FIT, sgd.PEERS),
    row("sgd-100000x3", partial(dense, shape=(100_000, 3)), sgd.descend, CHOSEN_FIT, sgd.PEERS),
    row("sgd-sparse-10000x1000", partial(scattered, shape=(10_000, 1000), per_row=10, n_true=1000),
        sgd.descend, CHOSEN_FIT, sgd.PEERS),
    *(
        replace(versus_sklearn("RidgeCV", partial(correlated, shape=(n, d)), SAME_FIT),
                name=f"RidgeCV-{n}x{d}")
        for n, d in [(200, 10), (1000, 400), (100, 2000), (1000, 3000)]
    ),
    replace(versus_sklearn("RidgeCV", partial(correlated, shape=(1000, 3000)), SAME_FIT,
                           alphas=ALPHAS), name="RidgeCV-1000x3000-many-alphas"),
    *(
        replace(versus_sklearn("Lasso", linear.with_alpha(partial(correlated, shape=(n, d)), share),
                               linear.OBJECTIVE, "alpha"), name=f"Lasso-{n}x{d}-{kind}")
        for n, d, share, kind in [(300, 400, 0.05, "few-kept"), (1000, 400, 0.003, "most-kept")]
    ),
    row("sgd-sparse-50000x1000000",
        partial(scattered, shape=(50_000, 1_000_000), per_row=20, n_true=1_000_000),
        sgd.descend, CHOSEN_FIT, sgd.PEERS),
    *(
        row(f"Ridge-{kind}-{n}x{d}", partial(in_frame, kind=kind, shape=(n, d)),
            on_frame(estimator(OURS, "Ridge", "ridge")),
            peers={"sklearn": on_frame(estimator(SKLEARN, "Ridge", "ridge"))})
        for kind, n, d in [("pandas", 3000, 40), ("polars", 3000, 40), ("pyarrow", 100, 2000)]
    ),
    versus_sklearn("LinearRegression", medium, SAME_FIT),
    versus_sklearn("Ridge", medium, linear.SOLVED, "ridge"),
    versus_sklearn("RidgeCV", medium, SAME_FIT),
    versus_sklearn("Lasso", linear.with_alpha(medium, 0.05), linear.OBJECTIVE, "alpha"),
    versus_sklearn("ElasticNet", linear.with_alpha(medium, 0.05, 0.5), linear.OBJECTIVE, "alpha"),
    versus_sklearn("LassoCV", medium, CHOSEN_FIT),
    versus_sklearn("ElasticNetCV", medium, CHOSEN_FIT),
    versus_sklearn("SGDRegressor", medium, CHOSEN_FIT, max_iter=5, tol=None, random_state=0),
]  # fmt: skip


# Additive models


def fit_from(kind: str, data: Data) -> Call:
    train = frame({name: column.to_numpy() for name, column in data.train.items()}, kind)
    return frames.fit_like_tam(changed(data, train=train))


def with_labels(scale: float, n_labels: int, as_group: bool) -> Data:
    data = smooth(scale, 400_000 if as_group else 100_000, 1)
    for table in (data.train, data.test):
        table["label"] = np.arange(len(table)) % max(1, int(n_labels * scale))
    data.group = "label" if as_group else None
    data.formula = "y ~ s(x0, k=5)" + ("" if as_group else " + c(label)")
    return data


def fit_text_labels(data: Data) -> Call:
    """Only we get text: tam-ml needs numeric codes, and is not charged for making them."""
    text = {part: getattr(data, part).astype({"label": str}) for part in ("train", "test")}
    return frames.fit_like_tam(changed(data, **text))


def after_fit(
    fitter: Callable[[Data], Call], use: Callable[[Any, Data], Any]
) -> Callable[[Data], Call]:
    """Time `use` on a fitted model; the model's own prediction is what is checked."""

    def prepare(data: Data) -> Call:
        call = fitter(data)
        model = call.run()
        return Call(lambda: use(model, data), lambda _: call.answer(model))

    return prepare


def fit_on_arrays(data: Data, estimator_class: Any) -> Call:
    X, X_test = (table[data.inputs].to_numpy() for table in (data.train, data.test))
    y = data.train["y"].to_numpy()
    return Call(lambda: estimator_class().fit(X, y), lambda model: model.predict(X_test))


def additive_regressor(data: Data) -> Call:
    from tamfast.sklearn import AdditiveRegressor

    return fit_on_arrays(data, AdditiveRegressor)


def pygam_fit(data: Data) -> Call:
    """With its default penalties, since its only way to choose them is a slow grid search."""
    from pygam import LinearGAM

    return fit_on_arrays(data, LinearGAM)


def save_and_load(model: Any, data: Data) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model")
        return tf.load(Path(folder) / "model")


def pickle_and_load(model: Any, data: Data) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "model").write_bytes(pickle.dumps(model))
        return pickle.loads((Path(folder) / "model").read_bytes())


def like_tam(name: str, make_data: Callable[[float], Data], ours: Callable[[Data], Call]) -> Case:
    return row(name, make_data, ours, frames.NEAR_PEER, {"tam-ml": frames.tam_fit})


small_curves = partial(smooth, n_rows=10_000, n_inputs=3)
ADDITIVE = [
    *(
        row(f"additive-{n}x{d}", partial(smooth, n_rows=n, n_inputs=d), frames.fit,
            frames.NEAR_PEER, {fitter: partial(frames.mgcv, fitter=fitter)})
        for n, d, fitter in [(100, 1, "gam"), (30_000, 5, "discrete"), (10_000, 17, "discrete")]
    ),
    *(
        like_tam(f"additive-{kind}", curves, partial(fit_from, kind))
        for kind in ("pandas", "polars", "pyarrow")
    ),
    like_tam("additive-text-categories", partial(with_labels, n_labels=300, as_group=False),
             fit_text_labels),
    like_tam("additive-10000-groups", partial(with_labels, n_labels=10_000, as_group=True),
             frames.fit_like_tam),
    row("additive-predict", curves, frames.predicting(frames.fit_like_tam), frames.NEAR_PEER,
        {"tam-ml": frames.predicting(frames.tam_fit)}),
    row("additive-decompose", curves,
        after_fit(frames.fit_like_tam, lambda model, data: model.decompose(data.train)),
        frames.NEAR_PEER,
        {"tam-ml": after_fit(
            frames.tam_fit, lambda tam, data: tam.decompose_prediction(data.train))}),
    row("AdditiveRegressor", small_curves, additive_regressor, frames.NEAR_PEER,
        {"pygam": pygam_fit}),
    row("additive-interval", small_curves,
        after_fit(frames.fit, lambda model, data: model.predict_interval(data.test)),
        frames.NEAR_PEER,
        {"pygam": after_fit(
            pygam_fit, lambda gam, data: gam.prediction_intervals(data.test[data.inputs]))}),
    row("additive-save-load", small_curves, after_fit(frames.fit, save_and_load),
        frames.NEAR_PEER, {"pygam pickle": after_fit(pygam_fit, pickle_and_load)}),
]  # fmt: skip


def importing(module: str) -> Callable[[Data], Call]:
    command = [sys.executable, "-c", f"import {module}"]
    return lambda _: Call(lambda: subprocess.run(command, check=True).returncode)


IMPORT = Case(
    "import", lambda _: Data(), importing("tamfast"), Accuracy("exit status", lambda _, code: code),
    {"scipy.linalg": importing("scipy.linalg")}, (Speedup(1, allowance=0.05),), budget=3.0,
)  # fmt: skip

CASES = [*SOLVES, *RESULTS, *SOLVERS, *ADDITIVE, IMPORT]
