"""Random features: the last layer of a network that is drawn and never trained."""

import math
from typing import Any

import numpy as np

from .._kernels.basis import Basis
from .._kernels.features import ACTIVATIONS, Layer
from ..data.memory import require_gram_memory
from .arguments import choice, integer, refuse_orthogonalize, seed_of, with_others
from .base import Effect, Training


class Network(Effect):
    """`n_hidden_layers` layers ``act(h W + b)`` of `n_neurons` each, with a ridge penalty.

    W is standard normal in the first layer and has variance ``1 / n_neurons`` later; b is standard
    normal, or a uniform phase for ``"cos"``. The last layer is divided by ``sqrt(n_neurons)``.
    `others` names further inputs. See `Effect` for the other arguments.
    """

    symbol = "n"
    default_extrapolation = "linear"

    def __init__(
        self,
        column: Any,
        n_neurons: int = 500,
        act: str = "relu",
        n_hidden_layers: int = 1,
        *,
        others: Any = None,
        seed: int = 42,
        orthogonalize: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(with_others(column, others), **common)
        refuse_orthogonalize(orthogonalize)
        self.n_neurons, self.seed = integer(n_neurons, "n_neurons", 1), seed_of(seed)
        self.act = choice(act, "act", ACTIVATIONS)
        self.n_hidden_layers = integer(n_hidden_layers, "n_hidden_layers", 1, 64)

    @property
    def n_coefs(self) -> int:
        return self.n_neurons

    def learn(self, training: Training) -> None:
        size, depth = self.n_neurons, self.n_hidden_layers
        # A later layer is as large as a Gram, and its kernel has a copy.
        require_gram_memory(size, 2 * depth - 1)
        rng = np.random.default_rng(self.seed)
        self.weights = [rng.normal(size=(len(self.columns), size))]
        self.weights += [rng.normal(0, size**-0.5, (size, size)) for _ in range(depth - 1)]
        shape = (depth, size)
        self.biases = (
            rng.uniform(0, math.tau, shape) if self.act == "cos" else rng.normal(size=shape)
        )

    def compiled(self) -> Basis:
        inner = None
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            inner = Layer(inner, weights, self.act, biases)
        return Layer(inner, self.weights[-1], self.act, self.biases[-1], self.n_neurons**-0.5)
