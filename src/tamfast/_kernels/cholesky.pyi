from collections.abc import Callable
from enum import IntEnum

from numpy import ndarray

from .source import Rows

class Status(IntEnum):
    SOLVED = 0
    REFINED = 1
    NEEDS_ROWS = 2
    UNTRUSTED = 3

class Solver:
    def __init__(
        self,
        n_columns: int,
        n_targets: int,
        fit_intercept: bool,
        penalty: float | ndarray,
        shifts: ndarray,
        crosses: ndarray,
        thetas: ndarray,
        reports: ndarray,
    ) -> None: ...
    def solve_sums(
        self,
        first: int,
        last: int,
        run: Callable[..., None],
        enough: float = 0,
        roots: ndarray | None = None,
    ) -> int: ...
    def correct(self, gradients: ndarray) -> float: ...
    def solve_rows(self, rows: Rows, start: int, stop: int, always_refine: bool) -> int: ...
