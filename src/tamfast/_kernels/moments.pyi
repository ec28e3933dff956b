from numpy import ndarray

from .passes import Pass
from .source import Rows

class Powers(Pass):
    def __init__(self, rows: Rows, shift: ndarray, n_threads: int) -> None: ...
    def finish(self, count: float, out: ndarray) -> float: ...
