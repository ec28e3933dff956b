"""Forecasts of each period from the periods before it."""

import bisect
import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.chunks import naming
from ..data.frames import Frame
from ..data.labels import plain_label
from ..data.progress import progress_bar
from ..effects.arguments import integer
from .design.table import Table
from .fitting.chunks import require_gaussian
from .fitting.history import History
from .fitting.periods import Periods
from .fitting.updating import check_forget
from .model import AdditiveModel


@dataclass(frozen=True)
class Backtest:
    """The forecasts of `tf.backtest`, and their errors under the sample weights.

    Attributes
    ----------
    prediction, residual : arrays (n,)
        In row order. NaN before the start, in rows of zero weight, and for a group with no rows in
        its training window.
    periods : list
        The labels of the periods from the start on, in ascending order.
    period_rmse : array
        One for each of `periods`.
    rmse, mae : float
        Over all rows with a residual.
    """

    prediction: np.ndarray
    residual: np.ndarray
    periods: list[Any]
    period_rmse: np.ndarray
    rmse: float
    mae: float

    def __repr__(self) -> str:
        return f"<Backtest: {len(self.periods)} periods, RMSE {self.rmse:.6g}, MAE {self.mae:.6g}>"


def _position_of(start: Any, labels: list[Any]) -> int:
    if isinstance(start, str) and labels and isinstance(labels[0], datetime.datetime):
        start = datetime.datetime.fromisoformat(start)
    try:
        return bisect.bisect_left(labels, plain_label(start))
    except TypeError:
        raise TypeError(
            f"start={start!r} does not compare with periods like {labels[0]!r}"
        ) from None


def backtest(
    model: AdditiveModel,
    frame: Any,
    period: Any,
    *,
    start: Any = None,
    window: int | None = None,
    forget: float = 1.0,
    gap: int = 0,
    sample_weight: Any = None,
    progress: bool = False,
) -> Backtest:
    """Predict each period from a fit to earlier periods only.

    Ranges, levels and smoothing weights come from the first training window, and then stay. Each
    later fit merges the sums of periods, so it costs one small solve for each group.

    Parameters
    ----------
    model : AdditiveModel
        Of the Gaussian family. Only its formula and settings are used, and it is not changed.
    frame : pandas, Polars or Arrow frame, or dict of arrays
        In any row order.
    period : str
        The column whose distinct values, in ascending order, are the periods.
    start : label, optional
        Predict the periods from this one on. By default, those after the first full `window`.
    window : int, optional
        Train on this many periods. None expands: train on all the earlier ones.
    forget : float in (0, 1]
        For an expanding window: as in `AdditiveModel.partial_fit`, with each period added after
        the first window.
    gap : int
        How many periods just before the predicted one are left out of its training.
    sample_weight : array or column name, optional
    progress : bool

    Examples
    --------
    >>> import tamfast as tf
    >>> frame = {"day": [1, 2, 3, 4], "y": [0, 1, 3, 6]}
    >>> tf.backtest(tf.AdditiveModel("y ~ l(day)"), frame, "day", window=2).prediction.round(6)
    array([nan, nan,  2.,  5.])
    """
    if not isinstance(model, AdditiveModel):
        raise TypeError(f"model must be an AdditiveModel, not {type(model).__name__}")
    require_gaussian(model._spec, "backtest")
    forget, gap = check_forget(forget), integer(gap, "gap", 0)
    if window is not None:
        window = integer(window, "window", 1)
        if forget != 1:
            raise ValueError("pass window= or forget=, not both")
    elif start is None:
        raise ValueError("an expanding backtest needs start=, the first period to predict")
    frame = Frame(frame)
    spec = model._spec.for_frame(frame)
    table = Table(frame, spec, fitting=True, sample_weight=sample_weight)
    table.check_values()
    periods = Periods(table, period)
    labels, needed = periods.labels, (window or 1) + gap
    begin = needed if start is None else _position_of(start, labels)
    if not needed <= begin < len(labels):
        raise ValueError(
            f"a backtest needs {needed} period(s) before its start and one from it on, but of the "
            f"{len(labels)} in column {period!r}, {min(begin, len(labels))} come before the start"
        )
    history = History(table, periods, 0 if window is None else begin - needed, begin - gap)
    windows = history.expanding(forget) if window is None else history.rolling()
    inputs = Table(frame, spec, fitting=False, sample_weight=sample_weight)
    prediction = np.full(table.n_rows, np.nan)
    with progress_bar(progress, "Backtest", len(labels) - begin, "periods") as advance:
        for at, trained in zip(range(begin, len(labels)), windows, strict=False):
            with naming(f"period {labels[at]!r}"):
                history.forecast(trained, inputs, periods.rows(at, at + 1), prediction)
            advance(1)
    return _scored(prediction, table, periods, begin)


@np.errstate(invalid="ignore")
def _scored(prediction: np.ndarray, table: Table, periods: Periods, begin: int) -> Backtest:
    residual = table.target - prediction
    weights = np.isfinite(residual) * (1.0 if table.weights is None else table.weights)
    errors = np.where(weights > 0, np.abs(residual), 0)
    totals, squares = (np.bincount(periods.codes, weights * errors**p)[begin:] for p in (0, 2))
    rmse, mae = np.sqrt(squares.sum() / totals.sum()), (weights * errors).sum() / totals.sum()
    by_period = np.sqrt(squares / totals)
    return Backtest(
        prediction, residual, periods.labels[begin:], by_period, float(rmse), float(mae)
    )
