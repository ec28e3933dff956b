"""The Gaussian noise of fitted problems, and the t distribution that follows from estimating it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Degrees of freedom at which t is normal to nine digits. SciPy's F takes no infinity.
_MANY = 1e10


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}")


def t_quantile(level: float, df: np.ndarray) -> np.ndarray:
    """How many standard errors each side of an estimate cover `level`."""
    from scipy.special import stdtrit

    require_level(level)
    distinct, inverse = np.unique(df, return_inverse=True)
    return -stdtrit(distinct, (1 - level) / 2)[inverse].reshape(df.shape)


def t_test(estimate: np.ndarray, stderr: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, ...]:
    """The t values against zero, and their two-sided p values."""
    from scipy.special import stdtr

    with np.errstate(divide="ignore", invalid="ignore"):
        t_values = estimate / stderr
    return t_values, 2 * stdtr(df, -np.abs(t_values))


def log_weights(weights: np.ndarray) -> np.ndarray:
    """Zero for a row of zero weight."""
    return np.log(weights, out=np.zeros(weights.shape), where=weights > 0, dtype=float)


@dataclass(frozen=True)
class Noise:
    """Row i has the variance ``variance / weight[i]``. The arrays broadcast against each other.

    `count` is the number of rows with weight. A `known_variance` is used in place of an estimate.
    """

    rss: np.ndarray
    count: np.ndarray
    edf: np.ndarray
    known_variance: float | None = None

    @cached_property
    def residual_df(self) -> np.ndarray:
        """NaN where the fit leaves none."""
        left = self.count - self.edf
        return np.where(left > 1e-9 * self.count, left, np.nan)

    @cached_property
    def df(self) -> np.ndarray:
        """Of `variance`, for t and F distributions."""
        return self.residual_df if self.known_variance is None else np.full(self.edf.shape, _MANY)

    @cached_property
    def variance(self) -> np.ndarray:
        if self.known_variance is None:
            return self.rss / self.df
        return np.full(self.rss.shape, self.known_variance)

    @cached_property
    def sd(self) -> np.ndarray:
        return np.sqrt(self.variance)

    @cached_property
    def ml_variance(self) -> np.ndarray:
        return self.rss / np.where(self.count > 0, self.count, np.nan)

    def log_likelihood(self, total_log_weight: np.ndarray | float) -> np.ndarray:
        """At `ml_variance`."""
        with np.errstate(divide="ignore"):
            return (total_log_weight - self.count * (np.log(2 * np.pi * self.ml_variance) + 1)) / 2
