from collections.abc import Callable
from enum import IntEnum

import numpy as np

from .source import Rows

class Tally(IntEnum):
    DEVIANCE = 0
    SQUARED_SCORE = 1
    PREVIOUS_DEVIANCE = 2
    WORKING_WEIGHT = 3
    MAGNITUDE = 4
    N_TALLIES = 5

class Quadratics:
    thetas: np.ndarray | None
    shifts: np.ndarray
    crosses: np.ndarray
    tallies: np.ndarray
    def __init__(self, thetas: np.ndarray | None, shifts: np.ndarray, centred: bool) -> None: ...
    def place_intercept(self, problem: int, theta: np.ndarray) -> None: ...
    def sum_problems(
        self, tallied: Rows, which: np.ndarray | None, first: int, last: int
    ) -> None: ...
    def take(self, sums: np.ndarray) -> None: ...
    def bound_squares(
        self,
        steps: np.ndarray,
        which: np.ndarray | None,
        tolerances: np.ndarray | None,
        out: np.ndarray,
    ) -> list[int]: ...
    def solve(
        self,
        penalties: np.ndarray | None,
        which: np.ndarray | None,
        enough: float,
        thetas: np.ndarray,
        reports: np.ndarray,
        run: Callable[..., None],
        first: int,
        last: int,
    ) -> list[int]: ...
