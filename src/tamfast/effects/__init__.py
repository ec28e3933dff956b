"""The terms of additive models. Each is a basis and its penalties."""

from collections.abc import Callable

from .base import Effect, Input, Training
from .factor import Factor
from .linear import Intercept, Linear, Offset, linear_term
from .network import Network
from .physics import PhysicsFourier, PhysicsNetwork, PhysicsSpline, physics_term, refuse_pid
from .radial import RadialBasis
from .series import Fourier, Polynomial
from .spline import Spline
from .tensor import Tensor
from .trees import Forest, LinearTree
from .wavelet import Wavelet


def _with_subclasses(kind: type) -> list[type]:
    return sum(map(_with_subclasses, kind.__subclasses__()), [kind])


# The classes that a model file names. No user's subclass can exist yet.
BUILT_IN = {kind.__name__: kind for kind in [*_with_subclasses(Effect), Offset]}
# What each name in a formula builds: the class that has it as its `symbol`, but for the last four.
TERMS: dict[str, Callable[..., Effect | Offset]] = {
    vars(kind)["symbol"]: kind for kind in BUILT_IN.values() if vars(kind).get("symbol")
}
TERMS |= {"l": linear_term, "phys": physics_term, "pid": refuse_pid, "offset": Offset}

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
