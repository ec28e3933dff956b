from typing import Any

from numpy import ndarray

from .source import Rows

BATCH_SIZE: int

def sum_rows(rows: Rows, shifted: bool, shift: ndarray, cross: ndarray) -> None: ...
def to_moments(shift: ndarray, cross: ndarray, fit_intercept: bool) -> bool: ...

class GramPath:
    is_undecided: bool
    def open(
        self,
        settings: tuple[Any, ...],
        factors: ndarray | None,
        gram: ndarray,
        xty: ndarray,
        total: float,
        mean: ndarray,
        y_mean: float,
        start: ndarray | None,
        alphas: ndarray,
        coefs: ndarray,
        reports: ndarray,
    ) -> None: ...
    def advance(self) -> bool: ...

class ColumnDescent:
    def __init__(
        self,
        values: ndarray,
        bounds: ndarray | None,
        rows: ndarray | None,
        offsets: ndarray,
        squares: ndarray,
        roots: ndarray,
        factors: ndarray,
        positive: bool,
    ) -> None: ...
    def set_penalty(self, l1: float, l2: float) -> None: ...
    def sweep(self, coefs: ndarray, residuals: ndarray, only_nonzero: bool) -> float: ...
    def subtract_fit(self, coefs: ndarray, residuals: ndarray) -> None: ...
    def correlate(self, residuals: ndarray, corrs: ndarray) -> None: ...
    def gap(self, coefs: ndarray, corrs: ndarray, rss: float, total: float) -> float: ...

def correlate_dense(X: ndarray, residuals: ndarray, corrs: ndarray) -> None: ...
def correlate_sparse(
    bounds: ndarray, rows: ndarray, values: ndarray, residuals: ndarray, corrs: ndarray
) -> None: ...
def screen(
    corrs: ndarray,
    reciprocals: ndarray,
    positive: bool,
    count: int,
    ahead: int,
    excess: ndarray,
    forecast: ndarray,
) -> int: ...
