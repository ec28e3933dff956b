"""Checks of single numbers that users pass."""

import math
import numbers
from typing import Any


def require_number(name: str, value: float | None, *, positive: bool = False) -> None:
    """Raises unless `value` is None, or finite and not negative."""
    if value is not None and not (0 <= value < math.inf and (value > 0 or not positive)):
        bound = "positive" if positive else "not negative"
        raise ValueError(f"{name} must be finite and {bound}, not {value}")


def require_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return int(value)
