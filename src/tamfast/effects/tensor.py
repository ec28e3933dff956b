"""Products of effects: tensor smooths, interactions, and effects that vary by another column."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..solvers.spectrum import Spectrum, Weight, kronecker_sum
from .arguments import choice
from .base import Effect, Input, Rules, Training
from .factor import Factor
from .linear import Intercept


class Tensor(Effect):
    """The row-wise Kronecker product of `margins`, the last varying fastest.

    Each margin's penalty acts along its own axis. Stated weights multiply, and unstated ones then
    count as 1; with none stated, each smooth margin's is chosen. Main effects are not removed.
    With ``mode="per_level"`` each level of a nominal margin gets its own chosen weights.
    """

    symbol = "te"

    def __init__(self, *margins: Effect, mode: str = "shared", **common: Any) -> None:
        if len(margins) < 2 or not all(isinstance(margin, Effect) for margin in margins):
            raise ValueError("te() takes two or more terms, as in te(s(x), s(z))")
        if any(margin.by is not None or isinstance(margin, Intercept) for margin in margins):
            raise ValueError(
                "a margin of te() cannot be the intercept or have by=; put by= on te()"
            )
        super().__init__([column for margin in margins for column in margin.columns], **common)
        self.parts, self.mode = list(margins), choice(mode, "mode", ("shared", "per_level"))
        if common.get("extrapolate") is not None:
            raise ValueError("te() takes no extrapolate=; give it to each margin")
        if mode == "per_level" and self._level_axis() is None:
            raise ValueError("mode='per_level' needs a nominal c() among the margins")

    def _level_axis(self) -> int | None:
        nominal = [isinstance(part, Factor) and part.topo == "nominal" for part in self.parts]
        return nominal.index(True) if any(nominal) else None

    @property
    def name(self) -> str:
        return f"te({', '.join(part.name for part in self.parts)})"

    @property
    def n_coefs(self) -> int:
        return math.prod(part.n_coefs for part in self.parts)

    def margins(self) -> list[Effect]:
        return [margin for part in self.parts for margin in part.margins()]

    def inputs(self) -> list[Input]:
        return [source for part in self.parts for source in part.inputs()]

    def under(self, rules: Rules) -> Self:
        effect = super().under(rules)
        effect.parts = [part.under(rules) for part in self.parts]
        return effect

    def learn(self, training: Training) -> None:
        for part in self.parts:
            part.learn(training)

    def basis(self, u: np.ndarray) -> np.ndarray:
        product, at = np.ones((len(u), 1)), 0
        for part in self.parts:
            stop = at + len(part.inputs())
            product = (product[:, :, None] * part.basis(u[:, at:stop])[:, None]).reshape(len(u), -1)
            at = stop
        return product

    def _part_weights(self) -> list[Weight]:
        stated = [self.penalty, *(part.penalty for part in self.parts)]
        compatible, chosen = self.rules.tam_compatible, self.rules.unstated_weight
        is_stated = self.penalty is not None or any(isinstance(w, float) for w in stated)
        if not (compatible or is_stated):
            return [part.weight() for part in self.parts]
        unstated = chosen if compatible else 1.0
        own, *others = (
            chosen if w == "auto" else unstated if w is None else float(w) for w in stated
        )
        return [0.0 if w == 0 else None if own is None or w is None else own * w for w in others]

    def spectrum(self, weight: Weight) -> Spectrum:
        """A tensor's weights are its margins', so `weight` is not used."""
        parts = [p.spectrum(w) for p, w in zip(self.parts, self._part_weights(), strict=True)]
        spectrum, axis = kronecker_sum(parts), self._level_axis()
        if self.mode == "shared" or axis is None:
            return spectrum
        sizes = [part.n_coordinates for part in parts]
        level = np.unravel_index(np.arange(spectrum.n_coordinates), sizes)[axis]
        axes = [i for i, part in enumerate(parts) for _ in part.weights]
        diagonals, weights = [], []
        for own_axis, diagonal, own in zip(axes, spectrum.diagonals, spectrum.weights, strict=True):
            is_split = own is None and own_axis != axis
            pieces = (
                [diagonal * (level == i) for i in range(sizes[axis])] if is_split else [diagonal]
            )
            diagonals += pieces
            weights += [own] * len(pieces)
        return replace(spectrum, diagonals=np.array(diagonals), weights=tuple(weights))


class Varying(Tensor):
    """What ``by=`` builds: `effect` times a `multiplier`, which brings no penalty of its own."""

    def __init__(self, multiplier: Effect, effect: Effect) -> None:
        is_nominal = isinstance(multiplier, Factor) and multiplier.topo == "nominal"
        super().__init__(multiplier, effect, mode="per_level" if is_nominal else "shared")

    @property
    def name(self) -> str:
        return f"{self.parts[1].name}:{self.parts[0].columns[0]}"

    def _part_weights(self) -> list[Weight]:
        multiplier, effect = self.parts
        return [0.0 if multiplier.penalty is None else multiplier.weight(), effect.weight()]
