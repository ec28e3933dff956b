"""What stochastic descent minimises, and how it steps."""

import numbers
import operator
from dataclasses import dataclass

import numpy as np

from ..._kernels.sgd import Loss
from ...data.arguments import require_count, require_number

LOSSES = {loss.name.lower(): loss for loss in Loss}


@dataclass(frozen=True)
class Schedule:
    """The step after t rows: ``step * (1 + t / horizon) ** -power``.

    Parameters
    ----------
    step, horizon : float, optional
        By default both follow from the data. ``Schedule(0.01, 0.25, 1)`` is ``0.01 / t ** 0.25``.
    power : float
        0 keeps the step constant.
    standardize : bool
        Step as if the columns were centred and of unit variance. This changes the path, and not
        the objective. With False the steps are the textbook ones, on the columns as they are.
    slowdown : float, optional
        When `tol` finds no more progress, divide the step by this and go on, down to 1e-6.
    """

    step: float | None = None
    power: float = 0.5
    horizon: float | None = None
    standardize: bool = True
    slowdown: float | None = None

    def __post_init__(self) -> None:
        require_number("step", self.step, positive=True)
        require_number("power", self.power)
        require_number("horizon", self.horizon, positive=True)
        if self.slowdown is not None and not self.slowdown > 1:
            raise ValueError(f"slowdown must be above 1, not {self.slowdown}")


@dataclass(frozen=True)
class Objective:
    """The weighted mean loss + alpha (l1_ratio |coef|_1 + (1 - l1_ratio) |coef|^2 / 2)."""

    loss: str = "squared"
    epsilon: float = 0.1
    alpha: float = 0.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True

    def __post_init__(self) -> None:
        if self.loss not in LOSSES:
            raise ValueError(f"loss must be one of {list(LOSSES)}, not {self.loss!r}")
        require_number("epsilon", self.epsilon, positive=self.loss == "huber")
        require_number("alpha", self.alpha)
        if not 0 <= self.l1_ratio <= 1:
            raise ValueError(f"l1_ratio must be between 0 and 1, not {self.l1_ratio}")

    @property
    def l1(self) -> float:
        return self.alpha * self.l1_ratio

    @property
    def l2(self) -> float:
        return self.alpha * (1 - self.l1_ratio)


@dataclass(frozen=True)
class Plan:
    """How the rows are met and the iterates averaged, as `tamfast.sgd` describes."""

    schedule: Schedule = Schedule()
    batch_size: int = 1
    average: bool | int = True
    shuffle: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.schedule, Schedule):
            raise TypeError(f"schedule must be a Schedule, not {self.schedule!r}")
        require_count("batch_size", self.batch_size)
        if isinstance(self.average, np.bool_):
            object.__setattr__(self, "average", bool(self.average))
        require_number("average", operator.index(self.average))
        if not (isinstance(self.seed, numbers.Integral) and 0 <= self.seed < 2**64):
            raise ValueError(f"seed must be an integer from 0 to 2**64 - 1, not {self.seed!r}")
