"""Wavelets: local bumps at several widths."""

from typing import Any

import numpy as np

from .._kernels.basis import Basis
from .._kernels.features import Radial
from .arguments import integer
from .base import Effect, Training, one_column


class Wavelet(Effect):
    """Ricker wavelets at `n_locations` even places and `n_scales` widths, each half the last.

    Scale j has the penalty ``4**j``. See `Effect` for the other arguments.
    """

    symbol = "w"
    bounds = (-1.0, 1.0)

    def __init__(
        self, column: Any, n_scales: int = 5, n_locations: int = 20, **common: Any
    ) -> None:
        super().__init__(one_column(column, "w()"), **common)
        self.n_scales = integer(n_scales, "n_scales", 1, 30)
        self.n_locations = integer(n_locations, "n_locations", 1)

    @property
    def n_coefs(self) -> int:
        return self.n_scales * self.n_locations

    def learn(self, training: Training) -> None:
        self.bounds = training.bounds(self.inputs()[0])

    def _doublings(self) -> np.ndarray:
        return np.repeat(2.0 ** np.arange(self.n_scales), self.n_locations)

    def compiled(self) -> Basis:
        start, stop = self.bounds
        widths = 0.2 * (stop - start or 1.0) / self._doublings()
        centres = np.tile(np.linspace(start, stop, self.n_locations), self.n_scales)
        return Radial(centres[:, None], "gauss", [-2, 1], 0.5 / widths**2, widths**-0.5)

    def penalties(self) -> list[np.ndarray]:
        return [self._doublings() ** 2]
