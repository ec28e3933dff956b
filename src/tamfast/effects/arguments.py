"""Checks on the arguments of effects."""

import datetime
import math
import numbers
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.frames import suggest

_SECONDS = {"s": 1, "min": 60, "h": 3600, "D": 86400, "W": 7 * 86400, "Y": 365.2425 * 86400}


def integer(value: Any, name: str, least: int, most: int = 2**31 - 1) -> int:
    if not (isinstance(value, numbers.Real) and least <= float(value) <= most and value % 1 == 0):
        limits = f"at least {least}" if most == 2**31 - 1 else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number, {limits}, not {value!r}")
    return int(float(value))


def number(value: Any, name: str, least: float = -math.inf, most: float = math.inf) -> float:
    if not (isinstance(value, numbers.Real) and math.isfinite(value)):
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    if not least <= float(value) <= most:
        raise ValueError(f"{name} must lie between {least:g} and {most:g}, not {value!r}")
    return float(value)


def flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(value: Any, name: str, options: Sequence[Any]) -> Any:
    if value not in options:
        raise ValueError(f"{name} cannot be {value!r}; {suggest(value, options)}")
    return value


def column_names(columns: Any) -> tuple[Any, ...]:
    names = tuple(columns) if isinstance(columns, list | tuple) else (columns,)
    if not names or not all(isinstance(name, str | numbers.Integral) for name in names):
        raise ValueError(f"expected a column's name or a list of names, not {columns!r}")
    return names


def more_columns(columns: Any, separator: str) -> tuple[Any, ...]:
    """From None, a list of names, or text that joins them by `separator`."""
    if isinstance(columns, str):
        return tuple(name.strip() for name in columns.split(separator))
    return () if columns is None or columns in ((), []) else column_names(columns)


def with_others(column: Any, others: Any) -> tuple[Any, ...]:
    return column_names(column) + more_columns(others, "|")


def seed_of(value: Any) -> int:
    return integer(value, "seed", 0, 2**53)


def refuse_orthogonalize(value: Any) -> None:
    if flag(value, "orthogonalize"):
        raise ValueError(
            "orthogonalize=True is not offered. Leave it out: unpenalized terms already keep all "
            "that they can explain. For a strict order, fit the other terms first and pass their "
            "prediction to a second model as offset()"
        )


def stated_weight(penalty: Any, ap: Any) -> float | str | None:
    """A number, "auto", or None if neither argument states it."""
    if penalty is not None and ap is not None:
        raise ValueError("give penalty= or its logarithm ap=, not both")
    if "auto" in (penalty, ap):
        return "auto"
    if ap is not None:
        return 10.0 ** number(ap, "ap", -100, 100)
    return None if penalty is None else number(penalty, "penalty", 0, 1e100)


@dataclass(frozen=True)
class Period:
    """The stretch start..stop of a column, in seconds if `is_time`."""

    start: float
    stop: float
    is_time: bool = False


def period_of(value: Any) -> Period | str | None:
    """From a length, a pair of ends, a duration such as "24h", or "auto"."""
    if value is None or (isinstance(value, str) and value == "auto"):
        return value
    if isinstance(value, datetime.timedelta | np.timedelta64):
        period = Period(0, float(np.timedelta64(value) / np.timedelta64(1, "s")), True)
    elif isinstance(value, str):
        found = re.fullmatch(r"(\d+\.?\d*)? ?(s|min|h|D|W|Y)", value)
        if not found:
            raise ValueError(
                f"period cannot be {value!r}; write a number, two ends, 'auto', or for times a "
                f"duration such as '24h', in one of the units {', '.join(_SECONDS)}"
            )
        period = Period(0, float(found[1] or 1) * _SECONDS[found[2]], True)
    else:
        ends = value if isinstance(value, list | tuple) and len(value) == 2 else (0, value)
        period = Period(number(ends[0], "period"), number(ends[1], "period"))
    if not 0 < period.stop - period.start < math.inf:
        raise ValueError(f"period must have a positive length, not {value!r}")
    return period
