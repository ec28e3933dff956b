"""Categories: one coefficient for each level."""

import bisect
import numbers
from typing import Any

import numpy as np

from .._kernels.basis import Basis, Indicators
from ..data.labels import plain_label
from ..data.memory import require_gram_memory
from ..solvers.spectrum import Spectrum, Weight, diagonal_spectrum, root_spectrum
from .arguments import choice, integer
from .base import Effect, Input, Training, one_column
from .spline import differences


class Factor(Effect):
    """An effect for each label of a column: text, categories, booleans, numbers or dates.

    See `Effect` for the other arguments.

    Parameters
    ----------
    n_cat : int, optional
        The labels are whole numbers, and this many consecutive ones are levels, seen or not.
    topo : {"nominal", "ordinal"}
        Nominal levels have a ridge penalty, if one is stated. Ordinal levels have a penalty on
        differences of order `p_order`.
    unseen : {"mean", "zero", "edge"}, optional
        What a level that training lacked gets, in place of an error: the levels' mean effect, no
        effect (the same, unless the term is penalized), or the effect of the nearest level.
    levels : list, optional
        All the levels, in order. Ordinal text needs it, unless its column is ordered.
    """

    symbol = "c"

    def __init__(
        self,
        column: Any,
        n_cat: int | None = None,
        topo: str = "nominal",
        p_order: int = 1,
        unseen: str | None = None,
        *,
        levels: Any = None,
        **common: Any,
    ) -> None:
        super().__init__(one_column(column, "c()"), **common)
        self.n_cat = None if n_cat is None else integer(n_cat, "n_cat", 1)
        self.topo = choice(topo, "topo", ("nominal", "ordinal"))
        self.p_order = integer(p_order, "p_order", 0, 8)
        self.unseen = unseen and choice(unseen, "unseen", ("mean", "zero", "edge"))
        self.is_parametric = topo == "nominal"
        if not isinstance(levels, list | tuple | range | np.ndarray | None):
            raise ValueError(f"levels must be a list of labels, not {levels!r}")
        self.levels = [] if levels is None else [plain_label(level) for level in levels]
        if None in self.levels or len(set(self.levels)) < len(self.levels):
            raise ValueError(f"levels must be distinct and not missing, not {self.levels!r}")

    def inputs(self) -> list[Input]:
        return [Input(self.columns[0], "labels")]

    def learn(self, training: Training) -> None:
        weights = training.level_weights(self.columns[0])
        self.levels = self.levels or self._levels_from(list(weights), training)
        if stray := weights.keys() - set(self.levels):
            raise ValueError(f"{self.name} has the label {stray.pop()!r}, which is not in levels=")
        # The mean effect is the coefficient of one more column, which no training row uses.
        self.shares = None
        if self.unseen == "mean" or (self.unseen == "zero" and self.weight() == 0):
            totals = np.array([weights.get(level, 0.0) for level in self.levels])
            self.shares = totals / totals.sum()

    def _levels_from(self, seen: list[Any], training: Training) -> list[Any]:
        if self.n_cat is not None:
            if not all(isinstance(level, numbers.Real) and level % 1 == 0 for level in seen):
                raise ValueError(f"{self.name} has n_cat=, so its labels must be whole numbers")
            first = 0 if seen[0] >= 0 and seen[-1] < self.n_cat else int(seen[0])
            if seen[-1] >= first + self.n_cat:
                raise ValueError(
                    f"{self.name} has labels from {seen[0]} to {seen[-1]}, "
                    f"which n_cat={self.n_cat} cannot hold"
                )
            require_gram_memory(self.n_cat)
            return list(range(first, first + self.n_cat))
        if self.topo == "nominal":
            return seen
        order = training.declared_order(self.columns[0])
        if order is None and any(isinstance(level, str) for level in seen):
            raise ValueError(
                f"{self.name} is ordinal, but its text has no order; "
                "pass levels=[...] or make the column an ordered categorical"
            )
        return order or seen

    @property
    def n_coefs(self) -> int:
        return len(self.levels) + (self.shares is not None)

    def compiled(self) -> Basis:
        return Indicators(self.n_coefs)

    def inputs_for(self, labels: list[Any]) -> np.ndarray:
        """The basis's input for each label, and NaN for one that is not a level."""
        position = {level: i for i, level in enumerate(self.levels)}
        return np.array([position.get(label, np.nan) for label in labels], float)

    def input_for_unseen(self, label: Any, seen: list[Any]) -> float:
        """What stands in for a `label` that is not among the `seen` levels; NaN to refuse it."""
        if self.unseen is None or label is None:
            return np.nan
        if self.unseen != "edge":
            return len(self.levels)
        try:
            order = sorted(seen)
            above = bisect.bisect(order, label)
        except TypeError:
            return np.nan
        neighbours = order[max(above - 1, 0) : above + 1]
        if isinstance(label, numbers.Real):
            neighbours.sort(key=lambda level: abs(level - label))
        return self.inputs_for(neighbours)[0]

    def spectrum(self, weight: Weight) -> Spectrum:
        size = len(self.levels)
        if type(self).penalties is not Effect.penalties:
            return super().spectrum(weight)
        if self.topo == "ordinal":
            spectrum = root_spectrum(differences(size, self.p_order))
        else:
            spectrum = diagonal_spectrum(np.ones(size))
        if self.shares is not None:
            spectrum = spectrum.through(np.vstack([np.eye(size), self.shares]))
        return spectrum.weighted(weight)
