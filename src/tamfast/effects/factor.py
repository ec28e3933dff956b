"""Categories: one coefficient for each level."""

import bisect
import numbers
from functools import cached_property
from typing import Any

import numpy as np

from .._kernels.basis import Basis, Harmonics, Indicators
from ..data.labels import plain_label
from ..data.memory import require_gram_memory
from ..solvers.spectrum import Spectrum, Weight, diagonal_spectrum, joint_spectrum, root_spectrum
from .arguments import choice, integer, more_columns
from .base import Effect, Input, Training, evaluate, one_column
from .spline import differences


class Factor(Effect):
    """An effect for each label of a column: text, categories, booleans, numbers or dates.

    See `Effect` for the other arguments.

    Parameters
    ----------
    n_cat : int, optional
        The labels are whole numbers, and this many consecutive ones are levels, seen or not.
    topo : {"nominal", "ordinal", "graph", "fourier"}
        Nominal levels have a ridge penalty, if one is stated. Ordinal levels have a penalty on
        differences of order `p_order`. A graph penalizes the differences between each level and its
        `k_neighbors` nearest, by the mean `coords` (``"x1:x2"`` or a list) of their rows.
        ``"fourier"`` puts a ridge penalty on half waves along the ordered levels.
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
        coords: Any = None,
        k_neighbors: int = 6,
        *,
        levels: Any = None,
        **common: Any,
    ) -> None:
        super().__init__(one_column(column, "c()"), **common)
        self.n_cat = None if n_cat is None else integer(n_cat, "n_cat", 1)
        self.topo = choice(topo, "topo", ("nominal", "ordinal", "graph", "fourier"))
        self.coords = more_columns(coords, ":")
        self.k_neighbors = integer(k_neighbors, "k_neighbors", 1)
        self.needs_sample = topo == "graph"
        if bool(self.coords) != (topo == "graph"):
            raise ValueError("topo='graph' and coords='x1:x2' go together")
        self.p_order = integer(p_order, "p_order", 0, 8)
        self.unseen = unseen and choice(unseen, "unseen", ("mean", "zero", "edge"))
        self.is_parametric = topo == "nominal"
        if not isinstance(levels, list | tuple | range | np.ndarray | None):
            raise ValueError(f"levels must be a list of labels, not {levels!r}")
        self.levels = [] if levels is None else [plain_label(level) for level in levels]
        if None in self.levels or len(set(self.levels)) < len(self.levels):
            raise ValueError(f"levels must be distinct and not missing, not {self.levels!r}")

    @property
    def is_ordered(self) -> bool:
        return self.topo in ("ordinal", "fourier")

    def inputs(self) -> list[Input]:
        return [Input(self.columns[0], "labels")]

    def learned_from(self) -> list[Input]:
        return [Input(column) for column in self.coords]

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
        if self.topo in ("graph", "fourier"):
            require_gram_memory(len(self.levels), 2)
        if self.topo == "graph":
            places = training.level_means(self.columns[0], self.learned_from())
            at = self.inputs_for(list(weights)).astype(int)
            self.edges = at[_nearest_pairs(places, self.k_neighbors)]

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
        if not self.is_ordered:
            return seen
        order = training.declared_order(self.columns[0])
        if order is None and any(isinstance(level, str) for level in seen):
            raise ValueError(
                f"{self.name} is {self.topo}, but its text has no order; pass levels=[...] "
                "or make the column an ordered categorical"
            )
        return order or seen

    @property
    def n_coefs(self) -> int:
        return len(self.levels) + (self.shares is not None)

    def compiled(self) -> Basis:
        return Indicators(self.n_coefs)

    def inputs_for(self, labels: list[Any]) -> np.ndarray:
        """The basis's input for each label, and NaN for one that is not a level."""
        position = self._positions.get
        return np.array([position(label, np.nan) for label in labels], float)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {level: i for i, level in enumerate(self.levels)}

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
        elif self.topo == "graph":
            joined = np.zeros((size, size))
            joined[*self.edges] = joined[*self.edges[::-1]] = 1
            spectrum = joint_spectrum([np.diag(joined.sum(axis=1) + 1e-4) - joined], self.name)
        elif self.topo == "fourier":
            spectrum = self._wave_spectrum()
        else:
            spectrum = diagonal_spectrum(np.ones(size))
        if self.shares is not None:
            spectrum = spectrum.through(np.vstack([np.eye(size), self.shares]))
        return spectrum.weighted(weight)

    def _wave_spectrum(self) -> Spectrum:
        """The waves are evaluated once for each level, so a row still has one non-zero."""
        places, count = np.arange(len(self.levels), dtype=float), len(self.levels)
        is_numeric = all(isinstance(level, numbers.Real) for level in self.levels)
        if self.rules.tam_compatible and is_numeric and self.n_cat is None:
            places, count = np.array(self.levels, float), max(int(max(self.levels)) + 1, 1)
            require_gram_memory(count)
        u = 2 * (places - places.min()) / (np.ptp(places) or 1) - 1
        waves = evaluate(Harmonics((count + 1) // 2, 0.25), u)
        # There are more waves than levels, and a ridge penalty is the same after a rotation.
        left, values, _ = np.linalg.svd(waves, full_matrices=False)
        return Spectrum(left * values, np.full((1, len(values)), 2.0), (None,))


def _nearest_pairs(places: np.ndarray, k: int) -> np.ndarray:
    """(2, pairs): each place with its `k` nearest. Ties go to the earlier one."""
    squares = np.round(sum((column - column[:, None]) ** 2 for column in places.T), 9)
    np.fill_diagonal(squares, -1)
    nearest = squares.argsort(axis=1, kind="stable")[:, 1 : k + 1]
    return np.array([np.arange(len(places)).repeat(nearest.shape[1]), nearest.ravel()])
