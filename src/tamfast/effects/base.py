"""What every effect provides: its inputs, a basis and penalties."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np

from .._kernels.basis import EXTRAPOLATIONS, Basis, Callback
from .._kernels.terms import TermRows
from ..data import passes
from ..solvers.penalty import pack_penalty
from ..solvers.spectrum import Spectrum, Weight, joint_spectrum
from .arguments import Period, choice, column_names, stated_weight

# The weight that fixed smoothing gives a term that states none.
_FIXED_WEIGHT = 1e-9
# The most training rows that an effect can learn from.
SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Rules:
    """The model's settings that decide what unstated arguments mean."""

    tam_compatible: bool = False
    is_fixed: bool = False

    @property
    def unstated_weight(self) -> Weight:
        return _FIXED_WEIGHT if self.is_fixed else None


@dataclass(frozen=True)
class Input:
    """How an effect reads a column: scaled to [-1, 1], as it is, or as labels.

    Scaling is by each group's training range, or by the `period` if there is one.
    """

    column: Any
    kind: Literal["scaled", "raw", "labels"] = "scaled"
    period: Period | str | None = None


class Training(Protocol):
    """What an effect may learn of the training rows, all groups pooled."""

    def bounds(self, source: Input) -> tuple[float, float]:
        """The range of a scaled input: (-1, 1) unless `tam_compatible`."""

    def level_weights(self, column: Any) -> dict[Any, float]:
        """The total weight of each label, in ascending order of label."""

    def declared_order(self, column: Any) -> list[Any] | None:
        """The categories of an ordered categorical column."""

    def sample(self, sources: list[Input]) -> np.ndarray:
        """(rows, inputs) in ascending order: the distinct rows, or a draw of SAMPLE_ROWS of them.

        Only for an effect that sets `needs_sample`, and for its own inputs.
        """

    def weighted_sample(self, sources: list[Input]) -> tuple[np.ndarray, np.ndarray]:
        """The `sample`, and the weight of the training rows that each of its rows stands for."""

    def level_means(self, column: Any, sources: list[Input]) -> np.ndarray:
        """(labels, inputs): a factor's mean coordinates, in the order of `level_weights`."""


class Effect:
    """One term of an additive model. Subclass it with a `basis`, and `penalties` if not a ridge.

    A model never changes the effects it is given: it learns from copies.

    Parameters
    ----------
    columns : str or list of str
    penalty : float or "auto", optional
        The weight of the penalty. Left out, the model's `smoothing` decides.
    ap : float or "auto", optional
        The same as its base-10 logarithm.
    extrapolate : {"continue", "constant", "linear", "saturation"}, optional
        What the basis does outside the training range.
    by : str or Effect, optional
        A numeric column that multiplies the effect, or a factor with one effect per level.

    Examples
    --------
    >>> import numpy as np
    >>> import tamfast as tf
    >>> class Hinges(tf.effects.Effect):
    ...     def basis(self, u):
    ...         return np.maximum(u - np.linspace(-1, 0.5, 4), 0)
    >>> x = np.linspace(0, 4, 9)
    >>> model = tf.AdditiveModel([Hinges("x", penalty=0)], target="y")
    >>> model.fit({"x": x, "y": abs(x - 2)}).predict({"x": [1.25]}).round(6)
    array([0.75])
    """

    # The term's name in a formula and in reports.
    symbol: ClassVar[str | None] = None
    default_extrapolation: ClassVar[str] = "continue"
    # Whether `learn` calls `Training.sample`.
    needs_sample = False
    # Whether the effect has no penalty unless one is stated.
    is_parametric = False
    rules = Rules()

    def __init__(
        self,
        columns: Any,
        *,
        penalty: float | str | None = None,
        ap: float | str | None = None,
        extrapolate: str | None = None,
        by: Any = None,
    ) -> None:
        self.columns = column_names(columns)
        self.penalty = stated_weight(penalty, ap)
        mode = self.default_extrapolation if extrapolate is None else extrapolate
        self.extrapolate = choice(mode, "extrapolate", EXTRAPOLATIONS)
        self.by = by if by is None or isinstance(by, Effect) else one_column(by, "by=")

    def learn(self, training: Training) -> None:
        """Sets whatever the basis takes from the training rows. Called once, before the rest."""

    def basis(self, u: np.ndarray) -> np.ndarray:
        """(rows, n_coefs) for a block of inputs `u`, (rows, inputs), scaled to [-1, 1].

        It may be called from several threads at once, and a row must not depend on the others.
        """
        kernel = self.compiled()
        if kernel is None:
            raise NotImplementedError(f"{type(self).__name__} must define basis(u)")
        return evaluate(kernel, u)

    def penalties(self) -> list[np.ndarray]:
        """Positive semi-definite matrices, or their diagonals. Each gets a weight of its own."""
        return [np.ones(self.n_coefs)]

    @property
    def n_coefs(self) -> int:
        return self._checked_basis(np.zeros((1, len(self.inputs())))).shape[1]

    @property
    def name(self) -> str:
        return f"{self.symbol or type(self).__name__}({', '.join(map(str, self.columns))})"

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def inputs(self) -> list[Input]:
        return [Input(column) for column in self.columns]

    def learned_from(self) -> list[Input]:
        """Numeric columns that `learn` needs and the basis does not; only a fit reads them."""
        return []

    def compiled(self) -> Basis | None:
        """The kernel that evaluates this basis without Python, if there is one."""
        return None

    def kernel(self) -> Basis:
        """The compiled basis, unless a subclass has its own `basis`."""
        kernel = self.compiled() if type(self).basis is Effect.basis else None
        if kernel is None:
            kernel = Callback(self._block_basis, len(self.inputs()), self.n_coefs)
        return kernel.extrapolating(self.extrapolate)

    def _checked_basis(self, u: np.ndarray) -> np.ndarray:
        values = np.asarray(self.basis(u))
        if values.ndim != 2 or len(values) != len(u) or values.dtype.kind not in "fiub":
            raise ValueError(
                f"the basis of {self.name} must be a real array with {len(u)} row(s), one for each "
                f"of its input's, but it is {values.dtype} of shape {values.shape}"
            )
        return values

    def _block_basis(self, u: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._checked_basis(u)

    def margins(self) -> list["Effect"]:
        """The effects whose bases multiply to this one's."""
        return [self]

    def under(self, rules: Rules) -> Self:
        """A copy for one fit, with the defaults that depend on `rules` filled in."""
        effect = copy.copy(self)
        effect.rules = rules
        return effect

    def weight(self) -> Weight:
        """Of the penalties: a number, or None to have it chosen."""
        if isinstance(self.penalty, float):
            return self.penalty
        if self.penalty is None and self.is_parametric and not self.rules.tam_compatible:
            return 0.0
        return self.rules.unstated_weight

    def spectrum(self, weight: Weight) -> Spectrum:
        """The penalties made diagonal, with this weight."""
        size = self.n_coefs
        penalties = [np.asarray(penalty, float) for penalty in self.penalties()] or [np.zeros(size)]
        try:
            for penalty in penalties:
                pack_penalty(penalty, size, 1)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None
        if len(penalties) == 1 and penalties[0].ndim == 1:
            return Spectrum(None, penalties[0][None], (weight,))
        if weight is not None:
            penalties = [np.sum([np.diag(p) if p.ndim == 1 else p for p in penalties], axis=0)]
        return joint_spectrum(penalties, self.name).weighted(weight)


def one_column(column: Any, what: str) -> Any:
    if len(names := column_names(column)) != 1:
        raise ValueError(f"{what} takes one column, not {list(names)}; te() joins several")
    return names[0]


def evaluate(kernel: Basis, u: np.ndarray) -> np.ndarray:
    """A kernel's basis at the inputs `u`, (rows, inputs), as a dense array."""
    columns = list(np.asarray(u, float).reshape(len(u), kernel.n_inputs).T)
    centres, scales = np.zeros((1, len(columns))), np.ones((1, len(columns)))
    rows = TermRows([[kernel]], columns, [None] * len(columns), centres, scales, len(u))
    return passes.dense_block(rows, 0, len(u))[:, :-1]
