from numpy import ndarray

from .passes import Pass
from .source import Rows

class LeftOut(Pass):
    is_pivotal: bool
    def __init__(
        self,
        rows: Rows,
        shift: ndarray,
        roots: ndarray,
        squares: ndarray | None,
        thetas: ndarray,
        least_slack: float,
        totals: ndarray,
        out: ndarray | None,
    ) -> None: ...
