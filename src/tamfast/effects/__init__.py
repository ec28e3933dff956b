"""The terms of additive models. Each is a basis and its penalties."""

from collections.abc import Callable

from .base import Effect, Input, Training
from .factor import Factor
from .linear import Intercept, Linear, Offset, linear_term
from .series import Fourier, Polynomial
from .spline import Spline
from .tensor import Tensor

# What each name in a formula builds.
TERMS: dict[str, Callable[..., Effect | Offset]] = {
    "l": linear_term,
    "s": Spline,
    "f": Fourier,
    "p": Polynomial,
    "c": Factor,
    "te": Tensor,
    "offset": Offset,
}

__all__ = [
    "Effect",
    "Factor",
    "Fourier",
    "Input",
    "Intercept",
    "Linear",
    "Offset",
    "Polynomial",
    "Spline",
    "Tensor",
    "Training",
]
