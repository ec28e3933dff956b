from collections.abc import Callable

import numpy as np

from .source import Groups, Rows

LOSSES: tuple[str, ...]

def new_memory(n_positions: int) -> np.ndarray: ...

class WorkingRows(Rows):
    def __init__(
        self,
        rows: Rows,
        loss: str | Callable[..., np.ndarray],
        quantile: float,
        thetas: np.ndarray | None,
        parameters: np.ndarray,
        curvatures: np.ndarray,
        offset: np.ndarray | None,
        memory: tuple[np.ndarray, np.ndarray] | None,
        subset: Groups | None,
        tallied: bool,
    ) -> None: ...
    def add_gradients(
        self,
        start: int,
        stop: int,
        shifts: np.ndarray,
        out: np.ndarray,
        kept: np.ndarray | None = None,
    ) -> None: ...
