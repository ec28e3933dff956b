from numpy import ndarray

from .source import Rows

def widen_ranges(
    rows: Rows, start: int, stop: int, group_codes: ndarray | None, ranges: ndarray
) -> bool: ...
def tally(
    codes: ndarray, group_codes: ndarray | None, weights: ndarray | None, totals: ndarray
) -> None: ...
