"""Series of global functions, each penalized by its order: Fourier and Chebyshev."""

from typing import Any, Self

import numpy as np

from .._kernels.basis import Basis, Chebyshev, Harmonics
from .arguments import flag, integer, number, period_of
from .base import Effect, Input, Rules, one_column


def _roughness(count: int, smoothness: float, rules: Rules) -> np.ndarray:
    # tam-ml cuts the smoothness to a whole number.
    power = 2 * (int(smoothness) if rules.tam_compatible else smoothness)
    return 1 + np.arange(1.0, count + 1) ** power


class Fourier(Effect):
    """`m` cosines, then `m` sines; harmonic j has the penalty ``1 + j**(2 s)``.

    `cyclic` and `period` are as in `Spline`. Without them the lowest harmonic is half a wave over
    the training range. See `Effect` for the other arguments.
    """

    symbol = "f"

    def __init__(
        self,
        column: Any,
        m: int = 10,
        s: int = 1,
        cyclic: bool = False,
        period: Any = None,
        **common: Any,
    ) -> None:
        super().__init__(one_column(column, "f()"), **common)
        self.m, self.s = integer(m, "m", 1, 2**29), number(s, "s", 0, 10)
        self.cyclic, self.period = flag(cyclic, "cyclic"), period_of(period)

    @property
    def n_coefs(self) -> int:
        return 2 * self.m

    def under(self, rules: Rules) -> Self:
        effect = super().under(rules)
        if not rules.tam_compatible and (self.cyclic or self.period is not None):
            effect.cyclic, effect.period = True, self.period or "auto"
            effect.extrapolate = "continue"
        return effect

    def inputs(self) -> list[Input]:
        return [Input(self.columns[0], period=self.period)]

    def compiled(self) -> Basis:
        return Harmonics(self.m, 0.5 if self.cyclic else 0.25)

    def penalties(self) -> list[np.ndarray]:
        return [np.tile(_roughness(self.m, self.s, self.rules), 2)]


class Polynomial(Effect):
    """Chebyshev polynomials of degree 1 to `deg`; degree j has the penalty ``1 + j**(2 s)``.

    See `Effect` for the other arguments.
    """

    symbol = "p"
    default_extrapolation = "saturation"

    def __init__(self, column: Any, deg: int = 5, s: int = 0, **common: Any) -> None:
        super().__init__(one_column(column, "p()"), **common)
        self.deg, self.s = integer(deg, "deg", 1), number(s, "s", 0, 10)

    @property
    def n_coefs(self) -> int:
        return self.deg

    def compiled(self) -> Basis:
        return Chebyshev(self.deg)

    def penalties(self) -> list[np.ndarray]:
        return [_roughness(self.deg, self.s, self.rules)]
