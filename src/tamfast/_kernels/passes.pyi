from numpy import ndarray

from .source import Rows
from .workers import Task

class Pass(Task): ...

class Shifts(Pass):
    def __init__(self, rows: Rows, shifts: ndarray) -> None: ...

class CrossProducts(Pass):
    def __init__(
        self,
        rows: Rows,
        shifts: ndarray,
        crosses: ndarray,
        counts: ndarray,
        spares: ndarray,
        edges: list[int],
    ) -> None: ...
    def finish(self) -> None: ...

class Products(Pass):
    def __init__(
        self, rows: Rows, shift: ndarray | None, vectors: ndarray, parts: ndarray
    ) -> None: ...

class Columns(Pass):
    def __init__(
        self, rows: Rows, shift: ndarray | None, weighted: bool, first: int, out: ndarray
    ) -> None: ...

class Triangle(Pass):
    def __init__(self, rows: Rows, shift: ndarray, factor: ndarray) -> None: ...

def round_exact_products(parts: ndarray, shift: ndarray, out: ndarray) -> None: ...
