from numpy.typing import ArrayLike

from .basis import Basis

PROFILES: tuple[str, ...]
ACTIVATIONS: tuple[str, ...]

class Radial(Basis):
    def __init__(
        self,
        centres: ArrayLike,
        profile: str,
        polynomial: ArrayLike,
        sharpness: ArrayLike = ...,
        heights: ArrayLike = ...,
        *,
        table: Basis | None = ...,
        exponents: ArrayLike | None = ...,
    ) -> None: ...

class Layer(Basis):
    def __init__(
        self,
        inner: Basis | None,
        weights: ArrayLike,
        activation: str | None = ...,
        biases: ArrayLike = ...,
        scale: float = ...,
    ) -> None: ...

class Leaves(Basis):
    def __init__(
        self,
        n_inputs: int,
        inputs: ArrayLike,
        thresholds: ArrayLike,
        steps: ArrayLike,
        height: float,
        slope: float | None = ...,
    ) -> None: ...
