from numpy import ndarray

from .basis import Basis
from .source import Groups, Rows

def place_of(bases: list[Basis]) -> int: ...

class TermRows(Rows):
    def __init__(
        self,
        terms: list[list[Basis]],
        inputs: list[ndarray],
        lookups: list[ndarray | None],
        centres: ndarray,
        scales: ndarray,
        n_rows: int,
        targets: ndarray | None = None,
        weights: ndarray | None = None,
        groups: Groups | None = None,
    ) -> None: ...
    @property
    def saw_nonfinite(self) -> bool: ...
