"""Straight lines: linear effects, the intercept and known addends."""

import math
from typing import Any

from .._kernels.basis import Basis, Scaled
from .arguments import flag, number, stated_weight
from .base import Effect, Input, one_column


class Linear(Effect):
    """``scale * x`` on one or more columns, with a ridge penalty; none unless it is stated.

    With `normalize`, x is first scaled to [-1, 1] by its training range. See `Effect` for the
    other arguments.
    """

    symbol = "l"
    is_parametric = True

    def __init__(
        self, columns: Any, scale: float = 1.0, *, normalize: bool = False, **common: Any
    ) -> None:
        super().__init__(columns, **common)
        self.scale, self.normalize = number(scale, "scale"), flag(normalize, "normalize")
        if not normalize and self.extrapolate != "continue":
            raise ValueError("a linear effect of raw columns has no range to extrapolate from")

    @property
    def n_coefs(self) -> int:
        return len(self.columns)

    def inputs(self) -> list[Input]:
        return [Input(column, "scaled" if self.normalize else "raw") for column in self.columns]

    def compiled(self) -> Basis:
        return Scaled(len(self.columns), self.scale)


def linear_term(column: Any, scaled: float = math.pi, raw: bool = False, **common: Any) -> Linear:
    """The formula's ``l(x)``."""
    return Linear(column, scaled, normalize=not flag(raw, "raw"), **common)


class Intercept(Effect):
    """The constant 1, with a ridge penalty; none unless it is stated. Every model has one."""

    is_parametric = True
    n_coefs = 1
    name = "intercept"

    def __init__(self, penalty: float | str | None = None, *, ap: float | str | None = None):
        self.columns, self.by = (), None
        self.penalty = stated_weight(penalty, ap)


class Offset:
    """A column that is added to the prediction as it is, on the link scale."""

    def __init__(self, column: Any) -> None:
        self.column = one_column(column, "offset()")

    def __repr__(self) -> str:
        return f"<offset({self.column})>"
