import numpy as np

from .source import Rows

def quadratic_forms(
    rows: Rows,
    start: int,
    stop: int,
    shifts: np.ndarray,
    roots: np.ndarray,
    squares: np.ndarray | None,
    probes: np.ndarray | None,
    out: np.ndarray,
) -> None: ...
def spread_over_rows(rows: Rows, values: np.ndarray, out: np.ndarray) -> None: ...
