"""All the facts of each family: its link, its valid responses, its loss and its distribution.

A family needs only `Family.terms` for its loss. Those that have a loop of their name in
``_kernels/simd/glm.c`` use that instead.
"""

from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True)
class Family:
    """A loss with its link. `known_scale` is the dispersion, if the family fixes it."""

    name: ClassVar[str]
    known_scale: ClassVar[float | None] = None
    # Whether the curvature does not depend on y.
    is_canonical: ClassVar[bool] = False
    # Whether the loss is a likelihood, with `slope_and_variance` and `log_densities`.
    has_distribution: ClassVar[bool] = True
    # The least and the greatest valid response, and the same in words.
    limits: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    valid_responses: ClassVar[str] = "finite"

    def require_distribution(self, wanted: str) -> None:
        if not self.has_distribution:
            raise ValueError(
                f"the {self.name} family is a loss with no model of the noise, so it gives no "
                f"{wanted}; refit on resampled rows to see the uncertainty"
            )

    @property
    def is_gaussian(self) -> bool:
        return self.name == "gaussian"

    @property
    def parameters(self) -> dict[str, Any]:
        """Plain values, such that ``as_family(name, **parameters)`` is this family."""
        return asdict(self)

    def link(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def inverse_link(self, linear: np.ndarray) -> np.ndarray:
        return linear

    def terms(self, y: np.ndarray, linear: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's deviance D, score -D'/2 and curvature D''/2 in the linear predictor."""
        raise NotImplementedError

    @np.errstate(all="ignore")
    def working_terms(
        self, y: np.ndarray, linear: np.ndarray, guess: bool, expected: bool
    ) -> np.ndarray:
        """`linear` and its `terms`, for the kernel. For a `guess`, `linear` holds y's mean."""
        if guess:
            linear = self.link((y + linear) / 2)
        deviance, score, curvature = self.terms(y, linear)
        if expected:
            curvature = self.terms(self.inverse_link(linear), linear)[2]
        return np.array(np.broadcast_arrays(linear, deviance, score, curvature), float)

    def slope_and_variance(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean's derivative in the linear predictor, and y's variance at unit dispersion."""
        raise NotImplementedError

    def log_densities(
        self, y: np.ndarray, mean: np.ndarray, weights: np.ndarray, dispersion: np.ndarray
    ) -> np.ndarray:
        """Of each row, taking y as the mean of `weights` observations."""
        raise NotImplementedError

    def _require_between(self, parameter: str, low: float, high: float) -> None:
        value = getattr(self, parameter)
        if not (isinstance(value, Real) and low < float(value) < high):
            raise ValueError(
                f"{type(self).__name__}'s {parameter} must be a number above {low} and below "
                f"{high}, not {value!r}"
            )
        object.__setattr__(self, parameter, float(value))


class Gaussian(Family):
    """Least squares. A row's deviance is its squared residual."""

    name = "gaussian"


class Binomial(Family):
    """Logistic regression. y is 0 or 1, or a share of successes with the trials as its weight."""

    name = "binomial"
    known_scale, is_canonical = 1.0, True
    limits = (0.0, 1.0)
    valid_responses = "between 0 and 1 (pass shares of successes, with the trials as sample_weight)"

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean / (1 - mean))

    def inverse_link(self, linear: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-linear))

    def slope_and_variance(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (mean * (1 - mean),) * 2

    def log_densities(self, y: Any, mean: Any, weights: Any, dispersion: Any) -> np.ndarray:
        from scipy.special import gammaln, xlogy

        events = weights * y
        others = weights - events
        ways = gammaln(weights + 1) - gammaln(events + 1) - gammaln(others + 1)
        return ways + xlogy(events, mean) + xlogy(others, 1 - mean)


class _LogLink(Family):
    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def inverse_link(self, linear: np.ndarray) -> np.ndarray:
        return np.exp(linear)


class Poisson(_LogLink):
    """Counts or rates, with a log link."""

    name = "poisson"
    known_scale, is_canonical = 1.0, True
    limits = (0.0, np.inf)
    valid_responses = "zero or positive"

    def slope_and_variance(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return mean, mean

    def log_densities(self, y: Any, mean: Any, weights: Any, dispersion: Any) -> np.ndarray:
        from scipy.special import gammaln, xlogy

        return xlogy(weights * y, weights * mean) - weights * mean - gammaln(weights * y + 1)


class Gamma(_LogLink):
    """Positive amounts whose spread grows with their mean, with a log link."""

    name = "gamma"
    limits = (5e-324, np.inf)
    valid_responses = "positive"

    def slope_and_variance(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return mean, mean**2

    def log_densities(self, y: Any, mean: Any, weights: Any, dispersion: Any) -> np.ndarray:
        from scipy.special import gammaln, xlogy

        shape = weights / dispersion
        return xlogy(shape, shape * y / mean) - shape * y / mean - np.log(y) - gammaln(shape)


@dataclass(frozen=True)
class Huber(Family):
    """Least squares for residuals within ``c = k * scale``, absolute error beyond.

    A row's deviance is ``r**2`` within c and ``2 c |r| - c**2`` beyond.

    Parameters
    ----------
    k : float
        The default keeps 95% of the efficiency of least squares on Gaussian noise.
    scale : float, optional
        In y's units. By default the median absolute residual over 0.6745, found with the fit.
    """

    name = "huber"
    has_distribution = False
    k: float = 1.345
    scale: float | None = None

    def __post_init__(self) -> None:
        self._require_between("k", 0, np.inf)
        if self.scale is not None:
            self._require_between("scale", 0, np.inf)


@dataclass(frozen=True)
class Quantile(Family):
    """The quantile `q` of y. A row's deviance is twice its pinball loss: ``|r| + (2q - 1) r``."""

    name = "quantile"
    has_distribution = False
    q: float = 0.5

    def __post_init__(self) -> None:
        self._require_between("q", 0, 1)


FAMILIES = {kind.name: kind for kind in (Gaussian, Binomial, Poisson, Gamma, Huber, Quantile)}


def as_family(family: Any, **parameters: Any) -> Family:
    """The family object itself, or the one of this name with these `parameters`."""
    if type(family) in FAMILIES.values():
        return family
    if isinstance(family, str) and family in FAMILIES:
        return FAMILIES[family](**parameters)
    raise ValueError(
        f"family must be one of {', '.join(map(repr, FAMILIES))}, or an object from "
        f"tamfast.families such as Quantile(0.9), not {family!r}"
    )
