"""Stochastic descent: its steps chosen from the columns' moments, and its epochs."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._kernels.sgd import Walker, flatness, shuffle
from ..data import passes
from ..data.design import Design
from ..data.progress import progress_bar
from ..data.threads import Split
from .descent_moments import Moments, column_moments
from .sgd_options import LOSSES, Objective, Plan, require_count, require_number
from .sgd_state import COEF, State, dot

# The default step starts to fall after this many rows for each unit of a row's squared norm.
_HORIZON = 100
_SMALLEST_STEP = 1e-6
_PAD = 8


class Descent:
    """A descent over one design with a single target. `start` is left as it was."""

    def __init__(
        self, design: Design, objective: Objective, plan: Plan, start: State | None = None
    ) -> None:
        self._design, self._objective, self._plan = design, objective, plan
        self._weights = design.weights
        own = column_moments(design)
        self._counted = None
        if self._weights is not None and own.count < len(self._weights):
            self._counted = np.flatnonzero(self._weights)
        self._order = np.arange(own.count, dtype=np.intp)
        self._batch_size = min(plan.batch_size, own.count)
        moments = own if start is None or start.moments is None else start.moments.merged(own)
        self._weight_unit = moments.count / moments.weight
        self._total_weight = own.weight * self._weight_unit
        self.state = self._prepare(start, moments)
        self.history: list[float] = []

    def _prepare(self, start: State | None, moments: Moments) -> State:
        """Chooses the centres, gains and step, and hands the state to the kernel."""
        objective, schedule = self._objective, self._plan.schedule
        n_columns = self._design.rows.n_columns
        level, spread = self._target_scale(moments)
        if start is None:
            start = State.at(np.zeros(n_columns), 0.0)
            if schedule.standardize and objective.fit_intercept:
                start.tally["intercept"] = level
        spread = start.tally["residual_size"] or spread
        mean, variance = moments.mean[:-1], moments.variance[:-1]
        # Centring makes a column dense. One with an offset is over half full already.
        is_dense = np.full(n_columns, not self._design.is_sparse)
        is_dense |= schedule.standardize & (mean**2 > variance)
        centre = mean * (is_dense & schedule.standardize)
        squares = variance + (mean - centre) ** 2
        gain = self._gains(centre, squares, level, spread)
        state = replace(start.restated(centre, gain), moments=moments)
        state.tally["residual_size"] = spread
        if not (objective.fit_intercept or centre.any()):
            state.tally["intercept"] = state.tally["intercept_sum"] = 0.0
        rule = self._rule(bool(centre.any()), dot(gain, squares))
        self._step = rule["step"]
        self._open_walker(state, is_dense, rule)
        return state

    def _target_scale(self, moments: Moments) -> tuple[float, float]:
        """A typical y, and a typical distance from it. A robust loss must not see outliers here."""
        level, spread = moments.mean[-1], math.sqrt(moments.variance[-1])
        if not self._objective.loss.startswith("squared"):
            sample = self._rows(self._order[:: len(self._order) // 1000 + 1])
            values = np.asarray(self._design.y)[sample].astype(float)
            level = np.median(values)
            spread = np.quantile(np.abs(values - level), 0.75) or spread
        return float(level), float(spread or abs(level) or 1.0)

    def _gains(
        self, centre: np.ndarray, squares: np.ndarray, level: float, spread: float
    ) -> np.ndarray:
        """One over the objective's curvature along each centred column."""
        objective = self._objective
        if not self._plan.schedule.standardize:
            return np.ones(len(centre))
        scale = flatness(LOSSES[objective.loss], objective.epsilon, spread)
        curvature = squares + scale * objective.l2
        if not objective.fit_intercept:
            # A column that does not vary still counts through its mean, and one step of L1 must
            # stay small beside the coefficient that this gives it.
            curvature += scale * objective.l1 * np.abs(centre) / math.hypot(level, spread)
            curvature += (squares == 0) * 1e-8 * centre**2
        return 1 / np.where(curvature > 1e-300, curvature, np.inf)

    def _rule(self, is_centred: bool, squared_norm: float) -> dict[str, Any]:
        objective, plan, schedule = self._objective, self._plan, self._plan.schedule
        has_level = objective.fit_intercept or is_centred
        squared_norm = (squared_norm + has_level) or 1.0
        if self._weights is not None:
            # Uneven weights shorten the step, or its cap would take the heavy rows' weight away.
            shares = self._weights[self._rows(self._order)] * self._weight_unit
            squared_norm *= dot(shares, shares) / self._total_weight
        step = schedule.step or 1 / (2 * squared_norm / self._batch_size + 1 + self._raw_l2())
        size = squared_norm if schedule.standardize else self._design.rows.n_columns
        return {
            "loss": LOSSES[objective.loss],
            "epsilon": objective.epsilon,
            "l1": objective.l1,
            "l2": objective.l2,
            "weight_unit": self._weight_unit,
            "step": step,
            "horizon": schedule.horizon or _HORIZON * (size + self._batch_size),
            "power": schedule.power,
            "follows_residuals": schedule.step is None and objective.loss != "squared",
            "batch_size": self._batch_size,
            "average_from": plan.average or math.inf,
            "favours_late": plan.average is True,
            "intercept_gain": has_level,
            "is_tethered": has_level and not objective.fit_intercept,
        }

    def _raw_l2(self) -> float:
        """The penalty's curvature, unless the gains have absorbed it."""
        return 0.0 if self._plan.schedule.standardize else self._objective.l2

    def _open_walker(self, state: State, is_dense: np.ndarray, rule: dict[str, Any]) -> None:
        n_slots, n_dense = len(is_dense), int(is_dense.sum())
        self._slots: Any = slice(None)
        slots = None
        if 0 < n_dense < n_slots:
            first_lazy = -(-n_dense // _PAD) * _PAD
            slots = np.where(is_dense, is_dense.cumsum(), first_lazy + (~is_dense).cumsum()) - 1
            self._slots = slots = slots.astype(np.intc)
            n_slots += first_lazy - n_dense
        self._table = np.zeros((5, n_slots))
        self._table[:, self._slots] = state.table
        self._walker = Walker(self._design.rows, n_dense, n_slots, slots, rule, state.tally)
        self._walker.load(self._table)

    def _rows(self, order: np.ndarray) -> np.ndarray:
        """From positions among the rows that have weight to rows."""
        return order if self._counted is None else self._counted[order]

    def estimate(self) -> tuple[np.ndarray, float]:
        """The coefficients and the intercept so far."""
        return self.state.estimate(self._plan.average, self._objective.fit_intercept)

    def epoch(self) -> float:
        """Meets each row once. Returns their mean loss as they were met, plus the penalty."""
        if self._plan.shuffle:
            shuffle(self._order, self._plan.seed, int(self.state.tally["n_rows"]))
        order, size = self._rows(self._order), self._batch_size
        step, losses = self._step / self.state.slowed, []
        cost = len(order) * (20 + 2 * passes.read_cost(self._design.rows))
        Split(0, -(-len(order) // size), cost, most_threads=1).run(
            lambda slot, a, b: losses.append(self._walker.run(order[a * size : b * size], step))
        )
        tally = self._walker.save(self._table)
        self.state = replace(self.state, table=self._table[:, self._slots].copy(), tally=tally)
        value, coef = sum(losses) / self._total_weight, self.state.table[COEF]
        if self._objective.alpha:
            value += dot(self._objective.l1 * np.sign(coef) + self._objective.l2 / 2 * coef, coef)
        if not math.isfinite(value):
            raise ValueError("the loss overflows float64; rescale X or y")
        self.history.append(value)
        return value

    def run(
        self,
        epochs: int,
        tol: float | None = None,
        patience: int = 5,
        *,
        monitor: Callable[[np.ndarray, float], float] | None = None,
        progress: bool = False,
    ) -> bool:
        """Runs until `patience` epochs in a row fail to improve on the best by `tol`.

        Returns whether that happened. ``monitor(coef, intercept)`` gives a value to minimise in
        place of the training objective.
        """
        require_count("epochs", epochs)
        require_count("patience", patience)
        require_number("tol", tol)
        slowdown = self._plan.schedule.slowdown
        best, n_stalled = math.inf, 0
        with progress_bar(progress, "sgd", epochs, "epochs") as advance:
            for _ in range(epochs):
                value = self.epoch()
                advance(1)
                if monitor is not None:
                    value = monitor(*self.estimate())
                n_stalled = n_stalled + 1 if tol is not None and value > best - tol else 0
                best = min(best, value)
                if n_stalled >= patience:
                    if slowdown is None or self._step / self.state.slowed <= _SMALLEST_STEP:
                        return True
                    self.state = replace(self.state, slowed=self.state.slowed * slowdown)
                    n_stalled = 0
        return False
