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
        self,
        rows: Rows,
        n_dense: int,
        n_slots: int,
        slots: ndarray | None,
        rule: dict[str, Any],
        tally: dict[str, float],
    ) -> None: ...
    def load(self, table: ndarray) -> None: ...
    def save(self, table: ndarray) -> dict[str, float]: ...
    def run(self, order: ndarray, step: float) -> float: ...

def flatness(loss: int, epsilon: float, residual_size: float) -> float: ...
def shuffle(order: ndarray, seed: int, n_rows_seen: int) -> None: ...
def add_moments(rows: Rows, start: int, stop: int, shift: ndarray, out: ndarray) -> None: ...
