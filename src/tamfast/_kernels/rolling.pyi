from enum import IntEnum

import numpy as np

from .source import Rows

class Outcome(IntEnum):
    TOO_FEW_ROWS = 0
    REGULAR = 1
    SINGULAR = 2
    UNSOLVED = 3

class Windows:
    def __init__(self, rows: Rows, window: int, fit_intercept: bool, is_exact: bool) -> None: ...
    def solve(
        self,
        start: int,
        stop: int,
        penalty: np.ndarray,
        min_rows: float,
        limit: float,
        thetas: np.ndarray,
        outcomes: np.ndarray,
    ) -> None: ...
    def solve_exactly(
        self, lasts: np.ndarray, root: np.ndarray, thetas: np.ndarray, outcomes: np.ndarray
    ) -> None: ...
