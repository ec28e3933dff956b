"""The distributions behind the binomial, Poisson and gamma families."""

import numpy as np

from ..families import Family


def has_distribution(family: Family) -> bool:
    return family.name not in ("huber", "quantile")


def require_distribution(family: Family, wanted: str) -> None:
    if not has_distribution(family):
        raise ValueError(
            f"the {family.name} family is a loss with no model of the noise, so it gives no "
            f"{wanted}; refit on resampled rows to see the uncertainty"
        )


def slope_and_variance(family: Family, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean's derivative in the linear predictor, and y's variance at unit dispersion."""
    if family.name == "binomial":
        return (mean * (1 - mean),) * 2
    return mean, mean if family.name == "poisson" else mean**2


def log_densities(
    family: Family, y: np.ndarray, mean: np.ndarray, weights: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    """Of each row, taking y as the mean of `weights` observations."""
    from scipy.special import gammaln, xlogy

    if family.name == "gamma":
        shape = weights / dispersion
        return xlogy(shape, shape * y / mean) - shape * y / mean - np.log(y) - gammaln(shape)
    events = weights * y
    if family.name == "poisson":
        return xlogy(events, weights * mean) - weights * mean - gammaln(events + 1)
    others = weights - events
    ways = gammaln(weights + 1) - gammaln(events + 1) - gammaln(others + 1)
    return ways + xlogy(events, mean) + xlogy(others, 1 - mean)
