"""The terms of additive models. Each is a basis and its penalties."""

from collections.abc import Callable

from .base import Effect, Input, Training
from .factor import Factor
from .linear import Intercept, Linear, Offset, linear_term
from .network import Network
from .physics import PhysicsFourier, PhysicsNetwork, PhysicsSpline, physics_term, refuse_pid
from .radial import RadialBasis, Wavelet
from .series import Fourier, Polynomial
from .spline import Spline
from .tensor import Tensor
from .trees import Forest, LinearTree

# What each name in a formula builds.
TERMS: dict[str, Callable[..., Effect | Offset]] = {
    "l": linear_term,
    "s": Spline,
    "f": Fourier,
    "p": Polynomial,
    "c": Factor,
    "te": Tensor,
    "rbf": RadialBasis,
    "n": Network,
    "w": Wavelet,
    "phys": physics_term,
    "t": Forest,
    "lt": LinearTree,
    "pid": refuse_pid,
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
    "Forest",
    "LinearTree",
    "Network",
    "PhysicsFourier",
    "PhysicsNetwork",
    "PhysicsSpline",
    "RadialBasis",
    "Wavelet",
]
