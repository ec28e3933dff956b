from enum import IntEnum
from typing import Any

from numpy import ndarray

from .source import Rows

class Loss(IntEnum):
    SQUARED = 0
    HUBER = 1
    EPSILON_INSENSITIVE = 2
    SQUARED_EPSILON_INSENSITIVE = 3

class Walker:
    def __init__(
        self, n_dense: int, slots: ndarray | None, tally: dict[str, float], table: ndarray
    ) -> None: ...
    @property
    def n_rows(self) -> int: ...
    def settle(self) -> tuple[float, float]: ...
    def save(self, table: ndarray) -> dict[str, float]: ...
    def run(
        self, rows: Rows, order: ndarray, first: int, stop: int, rule: dict[str, Any]
    ) -> float: ...
    def squared_norms(self, rows: Rows, order: ndarray, out: ndarray) -> None: ...

def flatness(loss: int, epsilon: float, residual_size: float) -> float: ...
