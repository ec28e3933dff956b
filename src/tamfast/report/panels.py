"""Fitted effects as plain data, ready to draw. Needs no plotting library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Axis:
    """Where an effect was evaluated.

    `points` is an ascending array of numbers or of ``datetime64``, or a list of a factor's levels.
    In `Curves`, an array may have a row for each series.
    `observed` holds the data's values, for a rug.
    """

    name: Any
    points: np.ndarray | list[Any]
    observed: np.ndarray | None = None

    @property
    def is_factor(self) -> bool:
        return isinstance(self.points, list)


@dataclass(frozen=True)
class Curves:
    """An effect of one column. `values` and `half_widths` are (series, points); NaN is a gap.

    The series are groups, or the levels of a ``by`` column: `series` names them, if there are any.
    """

    title: str
    x: Axis
    values: np.ndarray
    half_widths: np.ndarray | None = None
    series: Sequence[Any] = ()
    series_name: Any = ""
    value_name: Any = "effect"
    note: str = ""


@dataclass(frozen=True)
class Surface:
    """An effect of two columns. `values` is (x's points, y's points)."""

    title: str
    x: Axis
    y: Axis
    values: np.ndarray
    value_name: Any = "effect"
    note: str = ""
