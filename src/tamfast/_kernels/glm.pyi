from collections.abc import Callable

import numpy as np

from .passes import Pass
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

class Gradients(Pass):
    def __init__(
        self, rows: WorkingRows, shifts: np.ndarray, parts: np.ndarray, kept: np.ndarray | None
    ) -> None: ...
