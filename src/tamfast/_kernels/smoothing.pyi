from typing import Any

from numpy import ndarray

class Smoother:
    def __init__(
        self,
        plan: Any,
        sums: Any,
        reduced: Any,
        result: tuple[ndarray, ndarray, ndarray, ndarray | None, ndarray],
        gcv: bool,
        shared: Any,
        known_scale: float,
        run: Any,
    ) -> None: ...
    def solve(self, first: int, last: int, choose: bool) -> None: ...
