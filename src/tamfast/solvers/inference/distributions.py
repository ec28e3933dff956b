"""What inference asks of a family's distribution."""

import numpy as np

from ..families import Family


def has_distribution(family: Family) -> bool:
    return family.has_distribution


def require_distribution(family: Family, wanted: str) -> None:
    if not has_distribution(family):
        raise ValueError(
            f"the {family.name} family is a loss with no model of the noise, so it gives no "
            f"{wanted}; refit on resampled rows to see the uncertainty"
        )


def slope_and_variance(family: Family, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return family.slope_and_variance(mean)


def log_densities(
    family: Family, y: np.ndarray, mean: np.ndarray, weights: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    return family.log_densities(y, mean, weights, dispersion)
