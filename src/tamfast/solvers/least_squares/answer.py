"""One solved problem, whichever route solved it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..sums import Sums


class System(Protocol):
    """What a result asks of a factored system; see `Factorization`."""

    @property
    def rank(self) -> int: ...
    def root(self) -> np.ndarray: ...
    def edf(self) -> float: ...
    def condition(self) -> float: ...


@dataclass(frozen=True)
class Answer:
    """One problem solved above the kernel's rungs. `theta` is (k, d + 1), intercept last."""

    method: str
    theta: np.ndarray
    rss: np.ndarray
    system: System
    total_squares: np.ndarray
    mean: np.ndarray
    total_weight: float
    count: float

    def __post_init__(self) -> None:
        if not np.isfinite(self.theta).all():
            raise ValueError("the coefficients overflow float64; rescale X, y or the weights")

    @classmethod
    def of_sums(
        cls,
        method: str,
        theta: np.ndarray,
        rss: np.ndarray,
        system: System,
        sums: Sums,
        centred: bool,
    ) -> "Answer":
        mean, squares = sums.mean[: sums.n_columns], sums.total_squares(centred)
        return cls(method, theta, rss, system, squares, mean, sums.total_weight, sums.count)


def with_intercept(coef: np.ndarray, sums: Sums, fit_intercept: bool) -> np.ndarray:
    """`coef` (k, d) as theta, with the intercept that centres its residuals."""
    d = sums.n_columns
    level = sums.shift[d:-1] - coef @ sums.shift[:d]
    intercept = level + (sums.offset[d:] - coef @ sums.offset[:d])
    return np.column_stack([coef, intercept if fit_intercept else np.zeros(len(coef))])
