"""Bases penalized by a linear differential operator, whose coefficients are D0, D1, D2, ..."""

import re
from typing import Any, Self

import numpy as np
from numpy.polynomial.polynomial import polyval

from ..solvers.spectrum import Spectrum, Weight, root_spectrum
from .arguments import choice, integer, number
from .base import Effect, Rules, one_column
from .network import Network
from .series import Fourier
from .spline import Spline, differences


def _take_operator(options: dict[str, Any]) -> list[float]:
    """Removes the coefficients from `options` and lists them by order. With none, D2 is 1."""
    stated = {
        integer(int(name[1:]), "the order of a derivative", 0, 8): number(options.pop(name), name)
        for name in list(options)
        if re.fullmatch(r"D(0|[1-9][0-9]*)", name)
    } or {2: 1.0}
    if not any(stated.values()):
        raise ValueError("the operator is zero; give one of D0, D1, D2, ... another value")
    return [stated.get(order, 0.0) for order in range(max(stated) + 1)]


class PhysicsSpline(Spline):
    """A `Spline` penalizing the sum over r of ``Dr`` times its coefficients' r-th differences."""

    symbol = "phys"

    def __init__(self, column: Any, k: int = 20, spline_degree: int = 3, **common: Any) -> None:
        self.operator = _take_operator(common)
        self.states_extrapolation = common.get("extrapolate") is not None
        super().__init__(column, k, spline_degree, 2, 1, cyclic=False, period=None, **common)
        if len(self.operator) > self.n_coefs:
            raise ValueError(
                f"k={k} is too small for a derivative of order {len(self.operator) - 1}"
            )

    def under(self, rules: Rules) -> Self:
        effect = super().under(rules)
        if rules.tam_compatible and not self.states_extrapolation:
            effect.extrapolate = "continue"
        return effect

    def spectrum(self, weight: Weight) -> Spectrum:
        size, highest = self.n_coefs, len(self.operator) - 1
        root = np.zeros((size - highest, size))
        for order, factor in enumerate(self.operator):
            root += factor * differences(size, order)[(highest - order) // 2 :][: len(root)]
        return root_spectrum(root).weighted(weight)


class PhysicsFourier(Fourier):
    """A `Fourier` series whose harmonic j has the penalty ``abs(sum(Dr * (1j * j)**r))**2``."""

    symbol = "phys"

    def __init__(
        self,
        column: Any,
        n_coeffs: int = 20,
        cyclic: bool = False,
        period: Any = None,
        **common: Any,
    ) -> None:
        self.operator = _take_operator(common)
        super().__init__(column, integer(n_coeffs, "n_coeffs", 2) // 2, 0, cyclic, period, **common)

    def penalties(self) -> list[np.ndarray]:
        return [np.tile(np.abs(polyval(1j * np.arange(1, self.m + 1), self.operator)) ** 2, 2)]


class PhysicsNetwork(Network):
    """A `Network` of `k` units. One of input weight w has the penalty ``sum(Dr * w**r)**2``."""

    symbol = "phys"
    default_extrapolation = "continue"

    def __init__(self, column: Any, k: int = 20, act: str = "tanh", **common: Any) -> None:
        self.operator = _take_operator(common)
        column = one_column(column, "phys()")
        super().__init__(column, integer(k, "k", 1), act, 1, others=None, **common)

    def penalties(self) -> list[np.ndarray]:
        return [polyval(self.weights[0][0], self.operator) ** 2]


_BASES = {"spline": PhysicsSpline, "fourier": PhysicsFourier, "neural": PhysicsNetwork}


def physics_term(column: Any, basis: str = "spline", **options: Any) -> Effect:
    """The formula's ``phys(x)``."""
    return _BASES[choice(basis, "basis", tuple(_BASES))](column, **options)


def refuse_pid(column: Any = "x", w: Any = 7, *_: Any, **__: Any) -> Effect:
    """The formula's ``pid(x)``."""
    total, change = f"{column}_mean", f"{column}_change"
    raise ValueError(
        "this term is not offered, since a row's prediction would depend on the other rows of the "
        "call. Make its columns yourself, in time order and within each group; with pandas:\n"
        f"    frame[{total!r}] = frame[{column!r}].rolling({w}, min_periods=1).mean()\n"
        f"    frame[{change!r}] = frame[{column!r}].diff().fillna(0)\n"
        f"and then write l({column!r}) + l({total!r}) + l({change!r})"
    )


# The formula's parser leaves these two to check their own arguments.
physics_term.takes_any_argument = refuse_pid.takes_any_argument = True  # type: ignore[attr-defined]
