from numpy import ndarray

from .passes import Pass
from .source import Rows

class Powers(Pass):
    def __init__(self, rows: Rows, shift: ndarray, parts: ndarray) -> None: ...
