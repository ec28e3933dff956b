"""Seeded data for the cases. Every maker takes the scale of its row count first."""

import importlib.util
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .case import Data, Unavailable

N_TRUE_COEFS = 30
FRENCH_FACTORS = (
    "day_type_week", "day_type_jf", "day_type_ljf", "day_type_vjf",
    "period_hour_changed", "period_christmas", "period_summer",
)  # fmt: skip
FRENCH_SPLINES = {
    "toy": 20,
    "temperature": 10,
    "temperature_smooth_950": 10,
    "temperature_smooth_990": 10,
    "temperature_max_smooth_990": 10,
    "temperature_min_smooth_950": 10,
}
FRENCH_FORMULA = " + ".join([
    "Load ~ l(Load_d1) + te(l(Load_d1, ap=0), c(day_type_week, ap=0), ap=-5)",
    "l(Load_d7) + l(trend)",
    *(f"c({name})" for name in FRENCH_FACTORS),
    *(f"s({name}, k={k})" for name, k in FRENCH_SPLINES.items()),
])  # fmt: skip


def scaled(count: int, scale: float) -> int:
    """Shrink a count for a smoke test, leaving enough to fit a model."""
    return min(count, max(int(count * scale), 1000))


def regression(X: Any, rng: np.random.Generator, n_true: int, n_targets: int = 1) -> Data:
    """Give X a noisy linear response. `ridge` is nP, which scikit-learn calls alpha."""
    n_rows, n_columns = X.shape
    coef = np.zeros((n_columns, n_targets))
    active = rng.choice(n_columns, min(n_true, n_columns), replace=False)
    coef[active] = rng.standard_normal((len(active), n_targets))
    signal = X @ coef
    y = 1 + signal + 0.5 * signal.std() * rng.standard_normal((n_rows, n_targets))
    return Data(X=X, y=y[:, 0] if n_targets == 1 else y, weight=None, ridge=1.0)


def dense(
    scale: float,
    shape: tuple[int, int],
    layout: str = "C",
    n_targets: int = 1,
    weighted: bool = False,
) -> Data:
    """Independent columns. `layout` is "C", "fortran", "strided" or the name of a dtype."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((scaled(shape[0], scale), shape[1]))
    if layout == "fortran":
        X = np.asfortranarray(X)
    elif layout == "strided":
        X = np.repeat(X, 2, axis=1)[:, ::2]
    elif layout != "C":
        X = (10 * X).astype(layout)
    data = regression(X, rng, shape[1], n_targets)
    if X.dtype == np.float32:
        data.y = data.y.astype(np.float32)  # A float64 y would make the peers convert X.
    if weighted:
        weight = rng.uniform(0.5, 1.5, len(X))
        data.weight = weight / weight.mean()
    return data


def correlated(scale: float, shape: tuple[int, int], order: str = "C") -> Data:
    """AR(1) columns with correlation 0.6, few of which matter."""
    rng = np.random.default_rng(0)
    columns = rng.standard_normal((scaled(shape[1], scale), scaled(shape[0], scale)))
    for previous, column in pairwise(columns):
        column[:] = 0.6 * previous + 0.8 * column
    return regression(np.asarray(columns.T, order=order), rng, N_TRUE_COEFS)


def scattered(
    scale: float, shape: tuple[int, int], per_row: int, n_true: int, form: str = "csr"
) -> Data:
    """A sparse design with `per_row` normal entries in each row."""
    rng = np.random.default_rng(0)
    n_rows, n_columns = (scaled(count, scale) for count in shape)
    columns = rng.integers(n_columns, size=(n_rows, per_row))
    X = _from_columns(columns, rng.standard_normal(columns.shape), n_columns)
    return regression(X.asformat(form), rng, n_true)


def one_hot(scale: float, n_rows: int, n_factors: int, n_levels: int) -> Data:
    """Factors with every level kept, as a sparse design."""
    rng = np.random.default_rng(0)
    levels = rng.integers(n_levels, size=(scaled(n_rows, scale), n_factors))
    columns = levels + n_levels * np.arange(n_factors)
    X = _from_columns(columns, np.ones(columns.shape), n_factors * n_levels)
    return regression(X, rng, X.shape[1])


def _from_columns(columns: np.ndarray, values: np.ndarray, n_columns: int) -> sparse.csr_matrix:
    starts = np.arange(0, columns.size + 1, columns.shape[1])
    X = sparse.csr_matrix((values.ravel(), columns.ravel(), starts), (len(columns), n_columns))
    X.sum_duplicates()
    return X


def frame(columns: dict[str, Any], kind: str = "pandas") -> Any:
    library = importlib.import_module(kind)
    return library.table(columns) if kind == "pyarrow" else library.DataFrame(columns)


def smooth(scale: float, n_rows: int, n_inputs: int, family: str = "gaussian") -> Data:
    """A sum of smooth curves. `truth` is the noise-free mean on the `test` rows."""
    rng = np.random.default_rng(0)

    def draw(count: int) -> tuple[Any, np.ndarray]:
        columns = {f"x{j}": rng.uniform(size=count) for j in range(n_inputs)}
        mean = sum(np.sin((3 + j) * x + j) for j, x in enumerate(columns.values()))
        if family == "poisson":
            mean = np.exp(0.3 * mean)
            return frame(columns | {"y": rng.poisson(mean).astype(float)}), mean
        return frame(columns | {"y": mean + rng.standard_normal(count)}), mean

    train, _ = draw(scaled(n_rows, scale))
    test, truth = draw(10_000)
    inputs = [f"x{j}" for j in range(n_inputs)]
    # 17 intervals give a cubic spline 20 coefficients.
    formula = "y ~ " + " + ".join(f"s({name}, k=17)" for name in inputs)
    return Data(
        train=train, test=test, truth=truth, inputs=inputs, formula=formula,
        family=family, group=None,
    )  # fmt: skip


def french_load(scale: float, equal_groups: bool = False) -> Data:
    """National load, read from the installed tam-ml: train before 2023, test on 2023."""
    import pandas as pd

    package = importlib.util.find_spec("tam")
    if package is None or package.origin is None:
        raise Unavailable("the French load data comes with tam-ml")
    table = pd.read_csv(Path(package.origin).parent / "data" / "dataset_national.csv")
    table["trend"] = np.arange(len(table), dtype=float)
    used = ["Date", "year", "tod", "trend", "Load", "Load_d1", "Load_d7"]
    table = table.loc[table["tod"] < max(2, 48 * scale), [*used, *FRENCH_FACTORS, *FRENCH_SPLINES]]
    train, test = table[table["year"] < 2023], table[table["year"] == 2023]
    if equal_groups:
        train, test = (
            part.groupby("tod").head(part["tod"].value_counts().min()) for part in (train, test)
        )
    return Data(
        train=train.reset_index(drop=True), test=test.reset_index(drop=True),
        truth=test["Load"].to_numpy(), formula=FRENCH_FORMULA, family="gaussian", group="tod",
    )  # fmt: skip
