"""What each family means: its link, its valid responses and its parameters.

The losses themselves are in ``_kernels/simd/glm.c``, under the same names.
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
    # The least and the greatest valid response, and the same in words.
    limits: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    valid_responses: ClassVar[str] = "finite"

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
    known_scale = 1.0
    limits = (0.0, 1.0)
    valid_responses = "between 0 and 1 (pass shares of successes, with the trials as sample_weight)"

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean / (1 - mean))

    def inverse_link(self, linear: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-linear))


class _LogLink(Family):
    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def inverse_link(self, linear: np.ndarray) -> np.ndarray:
        return np.exp(linear)


class Poisson(_LogLink):
    """Counts or rates, with a log link."""

    name = "poisson"
    known_scale = 1.0
    limits = (0.0, np.inf)
    valid_responses = "zero or positive"


class Gamma(_LogLink):
    """Positive amounts whose spread grows with their mean, with a log link."""

    name = "gamma"
    limits = (5e-324, np.inf)
    valid_responses = "positive"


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
