from collections.abc import Callable
from typing import Self

from numpy import ndarray

EXTRAPOLATIONS: tuple[str, ...]

class Basis:
    @property
    def n_inputs(self) -> int: ...
    @property
    def n_columns(self) -> int: ...
    @property
    def width(self) -> int: ...
    def extrapolating(self, mode: str) -> Self: ...

class Scaled(Basis):
    def __init__(self, n_inputs: int, scale: float) -> None: ...

class Indicators(Basis):
    def __init__(self, n_levels: int, n_inputs: int = ...) -> None: ...

class Pieces(Basis):
    def __init__(
        self, table: ndarray, start: float, stop: float, clip: tuple[float, float], wraps: bool
    ) -> None: ...

class Harmonics(Basis):
    def __init__(self, m: int, turns: float) -> None: ...

class Chebyshev(Basis):
    def __init__(self, degree: int) -> None: ...

class Callback(Basis):
    def __init__(
        self, function: Callable[[ndarray], ndarray], n_inputs: int, n_columns: int
    ) -> None: ...
