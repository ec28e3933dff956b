"""Where a stochastic descent stands, in terms of the user's columns."""

from dataclasses import dataclass, replace

import numpy as np

from .moments import Moments

CENTRE, GAIN, COEF, WITHHELD, SUM = range(5)
_TALLIES = (
    "intercept", "intercept_sum", "n_rows", "average_weight", "l1_total", "l2_total",
    "residual_size", "loss",
)  # fmt: skip


@dataclass(frozen=True)
class State:
    """All that is needed to go on: the kernel's `table`, (5, columns), and its `tally`.

    `moments` are those of every row met so far, and `slowed` divides the schedule's step.
    """

    table: np.ndarray
    tally: dict[str, float]
    moments: Moments | None = None
    slowed: float = 1.0

    @classmethod
    def at(cls, coef: np.ndarray, intercept: float) -> "State":
        """The start of a descent from these coefficients."""
        state = cls.at_zero(np.zeros(len(coef)), np.zeros(len(coef)), intercept)
        state.table[COEF] = coef
        return state

    @classmethod
    def at_zero(cls, centre: np.ndarray, gain: np.ndarray, intercept: float) -> "State":
        table = np.zeros((5, len(gain)))
        table[CENTRE], table[GAIN] = centre, gain
        return cls(table, dict.fromkeys(_TALLIES, 0.0) | {"intercept": intercept})

    def restated(self, centre: np.ndarray, gain: np.ndarray) -> "State":
        """The same model about other centres, and the same share of the L1 penalty withheld."""
        table, tally = self.table.copy(), self.tally.copy()
        move = centre - table[CENTRE]
        tally["intercept"] += dot(move, table[COEF])
        tally["intercept_sum"] += dot(move, table[SUM])
        table[WITHHELD] *= gain / np.where(table[GAIN] > 0, table[GAIN], np.inf)
        table[CENTRE], table[GAIN] = centre, gain
        return replace(self, table=table, tally=tally)

    def estimate(self, average: bool | int, fit_intercept: bool) -> tuple[np.ndarray, float]:
        """The coefficients and the intercept of the raw columns."""
        centre, gain, coef, withheld, total = self.table
        intercept, weight = self.tally["intercept"], self.tally["average_weight"]
        if average and weight:
            coef, intercept = total / weight, self.tally["intercept_sum"] / weight
            if average is True and self.tally["l1_total"]:
                # An average is never exactly zero. Drop what L1 could withhold many times over.
                spare = self.tally["l1_total"] * gain - np.abs(withheld)
                reach = 1 if fit_intercept else np.sqrt(1 + gain * centre**2)
                coef[100 * np.abs(coef) * reach < spare] = 0
        intercept -= dot(centre, coef)
        if fit_intercept:
            return coef.copy(), intercept
        # The kernel's projection onto no intercept, on the columns in the model.
        along = gain * centre * (coef != 0)
        return coef + along * (intercept / (1 + dot(along, centre))), 0.0


def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Without BLAS, whose threads would wake for a long vector."""
    return float(np.einsum("i,i", a, b))
