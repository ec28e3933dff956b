from numpy import ndarray

from .source import Rows

def add_moments(rows: Rows, start: int, stop: int, shift: ndarray, out: ndarray) -> None: ...
