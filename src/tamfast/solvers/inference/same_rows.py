"""Checks that rows given again are those that were fitted, since a fit keeps none."""

from collections.abc import Callable

import numpy as np

from ...data.arrays import check_weights
from .posterior import times_weights

_REMEDY = "a fit keeps no rows, so pass those that were fitted, with their sample_weight"


def require_fitted_weights(weights: np.ndarray | None, n_rows: float, fitted_total: float) -> None:
    total = float(n_rows)
    if weights is not None:
        check_weights(weights)
        total = float(weights.sum(dtype=float))
    if not abs(total - fitted_total) <= 1e-7 * fitted_total:
        raise ValueError(
            f"these rows have a total weight of {total:,.8g} but the fit had {fitted_total:,.8g}; "
            + _REMEDY
        )


@np.errstate(all="ignore")
def require_fitted_residuals(
    residuals: np.ndarray, weights: np.ndarray | None, rss: float, rounding: Callable[[], float]
) -> None:
    """Catches other values, and other weights of the same sum. `rounding` is that of sqrt(rss)."""
    if weights is not None:
        residuals = times_weights(residuals, np.sqrt(weights, dtype=float))
    found = np.einsum("i,i", residuals.ravel(), residuals.ravel())
    gap = abs(np.sqrt(found) - np.sqrt(rss)) - 1e-7 * np.sqrt(rss)
    if gap > 0 and gap > rounding():
        raise ValueError(
            f"these rows have a residual sum of squares of {found:,.8g} but the fit had "
            f"{rss:,.8g}; {_REMEDY}"
        )
