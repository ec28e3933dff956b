"""Random trees, whose cuts never look at the target: a constant or a line in each leaf."""

import math
from typing import Any

import numpy as np

from .._kernels.basis import Basis
from .._kernels.features import Leaves
from ..data.memory import require_gram_memory
from .arguments import choice, integer, number, refuse_orthogonalize, seed_of, with_others
from .base import Effect, Input, Training, one_column

# Cuts sit this far above their places, so that rounding cannot carry a value on one across it.
_MARGIN = 1e-10


def _quantiles(
    values: np.ndarray, weights: np.ndarray, levels: np.ndarray, interpolate: bool
) -> np.ndarray:
    """Of the values repeated by their weights. Interpolated ones depend on the weights' scale."""
    order = np.argsort(values)
    values, ends = values[order], np.cumsum(weights[order])

    def at(rank: np.ndarray) -> np.ndarray:
        return values[ends[:-1].searchsorted(rank, "right")]

    if not interpolate:
        return at((levels - 1e-12) * ends[-1])
    rank, part = np.divmod(levels * max(ends[-1] - 1, 0), 1)
    return at(rank) + part * (at(rank + 1) - at(rank))


class Forest(Effect):
    """The leaf indicators of `n_trees` random trees, over ``sqrt(n_trees)``, with a ridge penalty.

    Only the leaves that a point can reach have a coefficient. `others` names further inputs. See
    `Effect` for the other arguments.

    Parameters
    ----------
    max_depth : int
        A tree is this many cuts, each across the whole of a random input.
    max_leaves : int, optional
        Instead, a tree cuts one random input into this many leaves: evenly, if it is alone.
    split_strategy : {"uniform", "quantile"}
        Whether cuts are spread over an input's range or over its training rows.
    sp_alpha : float
        A leaf with the training weight C has the penalty ``((C + c) / M) ** -sp_alpha``. Here c is
        the mean weight of a distinct row, and M the total over `max_leaves` or ``2**max_depth``.
    """

    symbol = "t"

    def __init__(
        self,
        column: Any,
        n_trees: int = 50,
        max_depth: int = 5,
        max_leaves: int | None = None,
        split_strategy: str = "uniform",
        sp_alpha: float = 0,
        *,
        others: Any = None,
        seed: int = 42,
        orthogonalize: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(with_others(column, others), **common)
        refuse_orthogonalize(orthogonalize)
        self.n_trees, self.seed = integer(n_trees, "n_trees", 1), seed_of(seed)
        self.max_depth = integer(max_depth, "max_depth", 1, 30)
        self.max_leaves = None if max_leaves is None else integer(max_leaves, "max_leaves", 2)
        self.split_strategy = choice(split_strategy, "split_strategy", ("uniform", "quantile"))
        self.sp_alpha = number(sp_alpha, "sp_alpha", 0, 10)
        self.needs_sample = split_strategy == "quantile" or self.sp_alpha > 0

    @property
    def n_leaves(self) -> int:
        return int(self.steps.sum()) + self.n_trees

    @property
    def n_coefs(self) -> int:
        return self.n_leaves

    def learn(self, training: Training) -> None:
        levels = self._draw_cuts()
        require_gram_memory(self.n_coefs)
        sources = self.inputs()[: len(self.columns)]
        if self.needs_sample:
            points, weights = training.weighted_sample(sources)
        self.thresholds = np.full(levels.shape, _MARGIN)
        for j, source in enumerate(sources):
            own = self.cut_inputs == j
            if self.split_strategy == "quantile":
                interpolate = self.rules.tam_compatible
                self.thresholds[own] += _quantiles(points[:, j], weights, levels[own], interpolate)
            else:
                self.thresholds[own] += np.interp(levels[own], (0, 1), training.bounds(source))
        self.leaf_penalties = np.ones(self.n_leaves)
        if self.sp_alpha:
            mean = weights.sum() / (self.max_leaves or 2**self.max_depth)
            one_row = 1 if self.rules.tam_compatible else weights.mean()
            shares = (self._leaf_weights(points, weights) + one_row) / mean
            self.leaf_penalties = shares**-self.sp_alpha

    def _draw_cuts(self) -> np.ndarray:
        """Sets each cut's input and step, and returns its place from 0 to 1: all (trees, cuts)."""
        rng, n_inputs = np.random.default_rng(self.seed), len(self.columns)
        shape = (self.n_trees, self.max_leaves - 1 if self.max_leaves else self.max_depth)
        require_gram_memory(math.prod(shape))
        drawn = rng.integers(n_inputs, size=(self.n_trees, 1) if self.max_leaves else shape)
        self.cut_inputs = np.broadcast_to(drawn, shape).copy()
        # A leaf is a cell of a grid, numbered with one digit for each input.
        sizes = np.column_stack([1 + (self.cut_inputs == j).sum(axis=1) for j in range(n_inputs)])
        self.steps = np.take_along_axis(sizes.cumprod(axis=1) // sizes, self.cut_inputs, axis=1)
        if self.max_leaves and self.n_trees == 1:
            return np.arange(1, self.max_leaves)[None] / self.max_leaves
        return rng.uniform(size=shape)

    def _leaf_weights(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        totals = []
        for tree in zip(self.cut_inputs, self.thresholds, self.steps, strict=True):
            leaves = sum(step * (points[:, j] > cut) for j, cut, step in zip(*tree, strict=True))
            totals.append(np.bincount(leaves, weights, 1 + tree[2].sum()))
        return np.concatenate(totals)

    def compiled(self) -> Basis:
        height = self.n_trees**-0.5
        return Leaves(len(self.columns), self.cut_inputs, self.thresholds, self.steps, height)

    def penalties(self) -> list[np.ndarray]:
        return [self.leaf_penalties]


class LinearTree(Forest):
    """One tree of a `Forest`, with a level and a slope in each leaf.

    The slope is along the column `slope`, by default the first input, and has a penalty larger
    by 1 than its leaf's.
    """

    symbol = "lt"
    default_extrapolation = "linear"

    def __init__(
        self,
        column: Any,
        slope: Any = None,
        max_depth: int = 5,
        max_leaves: int | None = None,
        split_strategy: str = "uniform",
        sp_alpha: float = 0,
        *,
        others: Any = None,
        seed: int = 42,
        **common: Any,
    ) -> None:
        shape = (max_depth, max_leaves, split_strategy, sp_alpha)
        super().__init__(column, 1, *shape, others=others, seed=seed, **common)
        self.slope = self.columns[0] if slope is None else one_column(slope, "slope=")

    @property
    def n_coefs(self) -> int:
        return 2 * self.n_leaves

    def inputs(self) -> list[Input]:
        return [*super().inputs(), Input(self.slope)]

    def compiled(self) -> Basis:
        n_inputs = len(self.columns) + 1
        return Leaves(n_inputs, self.cut_inputs, self.thresholds, self.steps, 1.0, math.pi)

    def penalties(self) -> list[np.ndarray]:
        return [np.append(self.leaf_penalties, self.leaf_penalties + 1)]
