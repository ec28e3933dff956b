"""P-splines (Eilers and Marx, 1996): B-splines on even knots, with a difference penalty."""

import functools
import math
from typing import Any

import numpy as np

from .._kernels.basis import Basis, Pieces
from ..solvers.spectrum import Spectrum, Weight, root_spectrum
from .arguments import flag, integer, period_of
from .base import Effect, Input, Training, evaluate, one_column

# How far below its upper end tam-ml clips a spline's argument.
_CLIP = 1e-6


@functools.lru_cache(64)
def _polynomials(n_pieces: int, degree: int, clamped: bool) -> np.ndarray:
    """(pieces, powers, B-splines): Cox and de Boor's recursion on each piece's polynomials."""
    piece = np.arange(n_pieces)[:, None, None]

    def knot(distance: np.ndarray) -> np.ndarray:
        return np.clip(piece + distance, 0, n_pieces) - piece if clamped else distance + 0 * piece

    table = np.ones((n_pieces, 1, 1))
    for order in range(1, degree + 1):
        left, right = knot(np.arange(order) + 1 - order), knot(np.arange(order) + 1)
        part, table = table / (right - left), np.zeros((n_pieces, order + 1, order + 1))
        # Each lower B-spline gives (right - t) of itself to one and (t - left) to the next.
        table[:, :-1, :-1] -= part
        table[:, 1:, :-1] += right * part
        table[:, :-1, 1:] += part
        table[:, 1:, 1:] -= left * part
    return table


def _clamped(n_pieces: int, degree: int, start: float, stop: float) -> Basis:
    return Pieces(_polynomials(n_pieces, degree, True), start, stop, (start, stop - _CLIP), False)


def differences(size: int, order: int) -> np.ndarray:
    return np.diff(np.eye(size), order, axis=0)


@functools.lru_cache(16)
def _spectrum(n_pieces: int, degree: int, order: int, cyclic: bool) -> Spectrum:
    if not cyclic:
        return root_spectrum(differences(n_pieces + degree, order))
    identity = np.eye(n_pieces)
    around = np.diff(identity[np.arange(n_pieces + order) % n_pieces], order, axis=0)
    return root_spectrum(around).through(identity[np.arange(n_pieces + degree) % n_pieces])


class Spline(Effect):
    """The ``k + deg`` B-splines on `k` equal intervals, penalizing differences of order `p`.

    Polynomials below degree `p` are free. See `Effect` for the other arguments.

    Parameters
    ----------
    m_pen : int
        With more than 1, the penalty varies along the column, with this many chosen weights.
    cyclic, period
        Join the ends smoothly. The period is a length, two ends, a duration such as ``"24h"``,
        or ``"auto"``: the training range plus the least gap between values. One implies the other.
    """

    symbol = "s"
    default_extrapolation = "linear"
    bounds = (-1.0, 1.0)

    def __init__(
        self,
        column: Any,
        k: int = 10,
        deg: int = 3,
        p: int = 2,
        m_pen: int = 1,
        *,
        cyclic: bool = False,
        period: Any = None,
        **common: Any,
    ) -> None:
        super().__init__(one_column(column, "s()"), **common)
        self.k, self.deg = integer(k, "k", 1, 2**30), integer(deg, "deg", 0, 15)
        self.p, self.m_pen = integer(p, "p", 0, 8), integer(m_pen, "m_pen", 1, self.k + self.deg)
        self.period = period_of("auto" if flag(cyclic, "cyclic") and period is None else period)
        if self.period is not None:
            self.extrapolate = "continue"
            if self.m_pen > 1:
                raise ValueError("a cyclic spline cannot have an adaptive penalty (m_pen)")

    @property
    def n_coefs(self) -> int:
        return self.k + self.deg

    def inputs(self) -> list[Input]:
        return [Input(self.columns[0], period=self.period)]

    def learn(self, training: Training) -> None:
        start, stop = training.bounds(self.inputs()[0])
        self.bounds = (start, stop) if start < stop else (start - 1e-3, stop + 1e-3)

    def compiled(self) -> Basis:
        cyclic = self.period is not None
        if self.rules.tam_compatible and not cyclic:
            return _clamped(self.k, self.deg, *self.bounds)
        table = _polynomials(self.k, self.deg, False)
        return Pieces(table, -1.0, 1.0, (-math.inf, math.inf), cyclic)

    def penalties(self) -> list[np.ndarray]:
        root = differences(self.n_coefs, self.p)
        return [root.T @ root]

    def spectrum(self, weight: Weight) -> Spectrum:
        if type(self).penalties is not Spline.penalties:
            return super().spectrum(weight)
        plain = _spectrum(self.k, self.deg, self.p, self.period is not None)
        n_differences = self.n_coefs - self.p
        # The adaptive parts sum to the plain penalty, so under one weight they are the same.
        if self.m_pen == 1 or weight is not None or n_differences < 1:
            return plain.weighted(weight)
        degree = min(3, self.m_pen - 1)
        parts = evaluate(
            _clamped(self.m_pen - degree, degree, 0, 1), np.linspace(0, 1, n_differences)
        )
        # With the differences themselves as coordinates, every part is diagonal.
        free = plain.transform()[:, n_differences:]
        basis = np.hstack([np.linalg.pinv(differences(self.n_coefs, self.p)), free])
        return Spectrum(basis, np.pad(parts.T.clip(0), [(0, 0), (0, self.p)]), (None,) * self.m_pen)
