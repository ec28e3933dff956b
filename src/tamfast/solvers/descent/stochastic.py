"""Stochastic descent: its steps chosen from the columns' moments, and its epochs."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._kernels.sgd import flatness
from ..._kernels.walker import Walker
from ...data.arguments import require_count, require_number
from ...data.design import Design
from ...data.progress import progress_bar
from .moments import Moments, column_moments
from .options import LOSSES, Objective, Plan
from .state import GAIN, State, dot
from .visits import Visits

# The default step starts to fall after this many rows for each unit of a row's squared norm.
_HORIZON = 100
_SMALLEST_STEP = 1e-6


class Descent:
    """A descent over one design with a single target. `start` is left as it was."""

    def __init__(
        self, design: Design, objective: Objective, plan: Plan, start: State | None = None
    ) -> None:
        self._design, self._objective, self._plan = design, objective, plan
        own = column_moments(design)
        moments = own if start is None or start.moments is None else start.moments.merged(own)
        self._visits = Visits(design, own.count)
        self._weight_unit = moments.count / moments.weight
        self._total_weight = own.weight * self._weight_unit

        mean, variance = moments.mean[:-1], moments.variance[:-1]
        # Centring makes a column dense. One with an offset is over half full already.
        is_dense = np.full(len(mean), not design.is_sparse)
        is_dense |= plan.schedule.standardize & (mean**2 > variance)
        centre = mean * (is_dense & plan.schedule.standardize)
        squares = variance + (mean - centre) ** 2
        has_level = objective.fit_intercept or bool(centre.any())
        self._state, self._is_saved = self._first_state(start, moments, centre, squares), True
        if not has_level:
            self._state.tally.update(intercept=0.0, intercept_sum=0.0)
        self._open_walker(is_dense)

        squared_norm = (dot(self.state.table[GAIN], squares) + has_level) or 1.0
        if plan.shuffle and plan.schedule.step is None and self._is_uneven(own, squared_norm):
            usual_load = squared_norm / self._weight_unit
            self._visits.repeat_heavy_rows(self._walker, usual_load, has_level)
        self._rule = self._choose_rule(own.count, has_level, squared_norm)
        self.history: list[float] = []

    def _first_state(
        self, start: State | None, moments: Moments, centre: np.ndarray, squares: np.ndarray
    ) -> State:
        level, spread = self._target_scale(moments)
        spread = (start and start.tally["residual_size"]) or spread
        gains = self._gains(centre, squares, level, spread)
        if start is None:
            state = State.at_zero(centre, gains, level * self._plan.schedule.standardize)
        else:
            state = start.restated(centre, gains)
        state.tally["residual_size"] = spread
        return replace(state, moments=moments)

    def _is_uneven(self, moments: Moments, squared_norm: float) -> bool:
        """Whether some rows may be far heavier than the rest. Finding them costs a pass."""
        with np.errstate(all="ignore"):
            norm_variance = dot(self.state.table[GAIN] ** 2, moments.fourth[:-2])
        return not (norm_variance < squared_norm * squared_norm and moments.fourth[-1] < 1.01)

    def _target_scale(self, moments: Moments) -> tuple[float, float]:
        """A typical y, and a typical distance from it. A robust loss must not see outliers here."""
        level, spread = moments.mean[-1], math.sqrt(moments.variance[-1])
        if not self._objective.loss.startswith("squared"):
            sample = self._visits.order()[:: len(self._visits) // 1000 + 1]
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

    def _choose_rule(self, n_rows: int, has_level: bool, squared_norm: float) -> dict[str, Any]:
        objective, plan, schedule = self._objective, self._plan, self._plan.schedule
        visits, batch_size = self._visits, min(plan.batch_size, n_rows)
        if visits.weights is not None and not plan.shuffle:
            # Heavy rows are met only once, so a shorter step must keep the cap off them.
            shares = visits.weights[visits.order()].astype(float) * self._weight_unit
            squared_norm *= dot(shares, shares) / self._total_weight
        # Gains absorb the penalty's curvature and the columns' units.
        l2, size = 0.0, squared_norm
        if not schedule.standardize:
            l2, size = objective.l2, self._design.rows.n_columns
        share = n_rows / len(visits)  # Of a row's penalty, for each visit.
        return {
            "loss": LOSSES[objective.loss],
            "epsilon": objective.epsilon,
            "l1": objective.l1 * share,
            "l2": objective.l2 * share,
            "weight_unit": self._weight_unit,
            "step": schedule.step or 1 / (2 * squared_norm / batch_size + 1 + l2),
            "horizon": schedule.horizon or _HORIZON * (size + batch_size),
            "power": schedule.power,
            "follows_residuals": schedule.step is None and objective.loss != "squared",
            "batch_size": batch_size,
            "average_from": plan.average or math.inf,
            "favours_late": plan.average is True,
            "intercept_gain": has_level,
            "is_tethered": has_level and not objective.fit_intercept,
        }

    def _open_walker(self, is_dense: np.ndarray) -> None:
        n_dense, slots = int(is_dense.sum()), None
        if 0 < n_dense < len(is_dense):
            slots = np.where(is_dense, is_dense.cumsum(), n_dense + (~is_dense).cumsum()) - 1
            slots = slots.astype(np.intc)
        self._walker = Walker(n_dense, slots, self.state.tally, self.state.table)

    @property
    def state(self) -> State:
        """Taken from the walker only on demand, since that visits every column."""
        if not self._is_saved:
            self._state = replace(self._state, tally=self._walker.save(self._state.table))
            self._is_saved = True
        return self._state

    @property
    def _step(self) -> float:
        return self._rule["step"] / self._state.slowed

    def estimate(self) -> tuple[np.ndarray, float]:
        """The coefficients and the intercept so far."""
        return self.state.estimate(self._plan.average, self._objective.fit_intercept)

    def epoch(self) -> float:
        """Returns the rows' mean loss as they were met, plus the penalty."""
        visits, walker, rule = self._visits, self._walker, self._rule | {"step": self._step}
        if self._plan.shuffle:
            visits.shuffle(self._plan.seed, walker.n_rows)
        order, size, losses = visits.order(), self._rule["batch_size"], []
        self._is_saved = False
        visits.in_slices(size).run(
            lambda _, a, b: losses.append(walker.run(visits.rows, order, a * size, b * size, rule))
        )
        value = sum(losses) / self._total_weight
        if self._objective.alpha:
            sizes, squares = walker.settle()
            l1, l2 = self._objective.l1, self._objective.l2
            value += l1 * sizes + (l2 * squares / 2 if l2 else 0)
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
                    if slowdown is None or self._step <= _SMALLEST_STEP:
                        return True
                    self._state = replace(self._state, slowed=self._state.slowed * slowdown)
                    n_stalled = 0
        return False
