import numpy as np

from .source import Rows

def totals(rows: Rows) -> tuple[np.ndarray, float, float]: ...
def quantiles(
    values: np.ndarray,
    weights: np.ndarray | None,
    bounds: np.ndarray,
    shares: np.ndarray,
    which: np.ndarray | None,
    of_sizes: bool,
    out: np.ndarray,
    first: int,
    last: int,
) -> None: ...
