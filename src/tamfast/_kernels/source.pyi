from typing import Any

import numpy as np

Columns = np.ndarray | list[np.ndarray]
Groups = tuple[np.ndarray, np.ndarray | None]

class Rows:
    @property
    def n_columns(self) -> int: ...
    @property
    def n_targets(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def n_dense(self) -> int: ...
    @property
    def n_nonzero(self) -> float: ...
    @property
    def read_cost(self) -> float: ...
    @property
    def gram_cost(self) -> float: ...
    @property
    def n_problems(self) -> int: ...
    @property
    def n_positions(self) -> int: ...
    @property
    def most_rows(self) -> int: ...
    def span(self, problem: int) -> tuple[int, int]: ...

class DenseRows(Rows):
    def __init__(
        self,
        X: Columns,
        n_rows: int,
        targets: Columns | None = None,
        weights: np.ndarray | None = None,
        groups: Groups | None = None,
        n_stacked: int = 0,
    ) -> None: ...

class OffsetRows(DenseRows):
    def __init__(
        self, X: np.ndarray, offsets: np.ndarray, weights: np.ndarray | None = None
    ) -> None: ...

class SparseRows(Rows):
    def __init__(
        self,
        X: Any,
        targets: Columns | None = None,
        weights: np.ndarray | None = None,
        groups: Groups | None = None,
    ) -> None: ...
