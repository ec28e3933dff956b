"""How each kind of loss starts, adapts its parameter and knows that it has converged."""

from statistics import NormalDist

import numpy as np

from ..._kernels.glm import new_memory
from ..families import Family, Huber, Quantile
from .observations import Observations
from .working import KeptModel, SummedModel, WorkingModel

_NORMAL = NormalDist()
_MEDIAN_SIZE_OF_NORMAL = _NORMAL.inv_cdf(0.75)
# An intercept alone has less deviance than this for each unit of a guess's working weight.
_HOPELESS = 1e4
_MOST_PLAIN_PASSES, _MOST_THRESHOLDS = 30, 100
# Where few rows are inside Huber's threshold, a step can be so long that it is mostly rounding.
# After one that failed, the other rows keep this share of their stiffness.
_LEAST_STIFFNESS = 1e-3
# Rows of a robust loss's memory, as in glm.h.
_RESIDUAL, _DUAL = 0, 1
# The quantile loss narrows by a factor once a step promises less than a share of what its width
# costs. Bolder values save a few passes on most problems, and lose hundreds on some wide ones.
_NARROWING, _CENTRED = 0.15, 0.15


class Loss:
    """A family's loss on some observations. This base serves the smooth likelihoods."""

    memory: tuple[np.ndarray, np.ndarray] | None = None
    # No corner is narrower than this, relative to y's spread: the solver must resolve it.
    precision = 1e-12
    # Whether a step that promises little is safe to take without a pass to check it.
    is_smooth = True
    # Passes that went to other values of the parameter, and do not count towards the limit.
    n_spent = 0

    def __init__(self, data: Observations, family: Family) -> None:
        self.data, self.family = data, family
        self.parameters, self._zeros = np.zeros((2, data.rows.n_problems))

    def start(self) -> np.ndarray | None:
        """The first coefficients, or None to have the kernel guess a linear predictor."""
        low, high = self.family.limits
        means = self.data.totals.responses / self.data.totals.weights
        self.parameters = np.where((low < means) & (means < high), means, 0.5)
        return None

    def replace_hopeless(
        self, thetas: np.ndarray, model: WorkingModel, guess: WorkingModel
    ) -> bool:
        """Puts the intercept alone in place of first `thetas` that are far worse; True if any.

        Nothing limits the step from a `guess`, and down an exponential a step gains only 1.
        """
        data, is_fair = self.data, model.deviances < _HOPELESS * guess.working_weights
        if is_fair.all():
            return False
        levels = self.family.link(self.parameters)
        if data.offset is not None:
            levels -= data.quantiles(
                np.ascontiguousarray(data.by_position(data.offset), float), 0.5
            )
        thetas[~is_fair] = 0
        thetas[~is_fair, -1] = levels[~is_fair] * data.fit_intercept
        return True

    def evaluate(
        self,
        thetas: np.ndarray | None,
        which: np.ndarray | None = None,
        *,
        like: SummedModel | None = None,
        expected: bool = False,
    ) -> WorkingModel:
        """One pass for `which` problems, reusing the Hessian of the model `like` if it can.

        With `expected`, the weights are the curvature's expectation, as inference needs.
        """
        curvatures = self.expected_curvatures() if expected else self._zeros
        point = self.data, self.family, thetas, self.parameters, curvatures, self.memory
        if not self.data.is_summed:
            return KeptModel(point)
        if like is not None and (model := SummedModel(point, None, like)).is_finite():
            return model
        return SummedModel(point, which)

    def expected_curvatures(self) -> np.ndarray:
        """Zero where the curvature does not depend on y, and so is its own expectation."""
        return self._zeros if self.family.is_canonical else self._zeros + 1

    def tolerances(self, model: WorkingModel, tol: float) -> np.ndarray | None:
        """The decrease in the objective below which a step ends the fit; None for the usual."""
        return None

    def harmless_rises(self, model: WorkingModel) -> np.ndarray | None:
        """An increase in the deviance that means nothing; None for the usual."""
        return None

    def line(self) -> tuple[np.ndarray | None, ...] | None:
        """What `Search.shorten` needs to find the best share of a step, if it can."""
        return None

    def adapt(
        self, model: WorkingModel, accepted: np.ndarray, near: np.ndarray, tol: float
    ) -> np.ndarray | None:
        """Prepares the next pass, and returns the problems whose loss is final, or None for all.

        Problems that are not `accepted` go back to their last point. Those `near` their optimum
        have made a step within the tolerance.
        """
        return None


class _RobustLoss(Loss):
    """A loss with a corner, whose width follows the residuals."""

    memory: tuple[np.ndarray, np.ndarray]

    def __init__(self, data: Observations, family: Family) -> None:
        super().__init__(data, family)
        self.memory = new_memory(data.bounds[-1]), new_memory(data.bounds[-1])

    def _residual_sizes(self, which: np.ndarray, share: float = 0.5) -> np.ndarray:
        return self.data.quantiles(self.memory[0][_RESIDUAL], share, which, of_sizes=True)

    def _start_at(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """The intercept alone, at this quantile, and the typical size of its residuals."""
        data = self.data
        residuals = self.memory[0][_RESIDUAL, : data.bounds[-1]]
        residuals[:] = data.by_position(data.y)
        if data.offset is not None:
            residuals -= data.by_position(data.offset)
        thetas = np.zeros((len(self.parameters), data.rows.n_columns + 1))
        if data.fit_intercept:
            thetas[:, -1] = data.quantiles(residuals, share)
            residuals -= data.per_position(thetas[:, -1])
        # Ties at the quantile say nothing of y's units.
        sizes = data.quantiles(np.where(residuals == 0, np.nan, residuals), 0.5, of_sizes=True)
        self._units = np.where(sizes > 0, sizes, 1e-3 * np.abs(thetas[:, -1]) + 1e-100)
        return thetas, self._units.copy()

    def _resolutions(self, model: WorkingModel) -> np.ndarray:
        """The narrowest corner that the residuals' rounding allows."""
        return self.precision * self._units + 2e-16 * model.magnitudes

    def _remember(self, accepted: np.ndarray) -> None:
        previous, current = self.memory
        if not accepted.all():
            stays = self.data.per_position(~accepted)
            np.copyto(current[:, : len(stays)], previous[:, : len(stays)], where=stays)
        self.memory = current, previous

    def harmless_rises(self, model: WorkingModel) -> np.ndarray:
        return 1e-14 * model.deviances


class HuberLoss(_RobustLoss):
    """The parameter is the threshold, k times the scale."""

    family: Huber

    def start(self) -> np.ndarray:
        thetas, sizes = self._start_at(0.5)
        self.parameters[:] = self.family.k * (self.family.scale or sizes / _MEDIAN_SIZE_OF_NORMAL)
        self._n_passes, self._bracket = 0, np.full((4, len(thetas)), np.nan)
        self._n_tried = np.zeros(len(thetas))
        return thetas

    def expected_curvatures(self) -> np.ndarray:
        bounds, weights = self.data.bounds, self.data.weights_by_position
        inside = np.abs(self.memory[0][_RESIDUAL, : bounds[-1]]) <= self.data.per_position(
            self.parameters
        )
        weights = inside if weights is None else inside * weights
        shares = np.add.reduceat(weights, bounds[:-1], dtype=float) / self.data.totals.weights
        return np.fmax(shares, 1 / self.data.totals.counts.clip(1))

    def tolerances(self, model: WorkingModel, tol: float) -> np.ndarray:
        typical = np.minimum(model.deviances, model.total_weights * self.parameters**2)
        return 1e-2 * tol * typical + model.working_weights * self._resolutions(model) ** 2

    def line(self) -> tuple[np.ndarray | None, ...]:
        first, last = (memory[_RESIDUAL] for memory in self.memory)
        return first, last, self.data.weights_by_position, self.data.bounds, self.parameters

    def adapt(
        self, model: WorkingModel, accepted: np.ndarray, near: np.ndarray, tol: float
    ) -> np.ndarray | None:
        self._remember(accepted)
        if not accepted.all():
            factors = self.data.per_position(1 - _LEAST_STIFFNESS * ~accepted)
            self.memory[0][_DUAL, : len(factors)] *= factors
        if self.family.scale is not None:
            return None
        self._n_passes += 1
        is_searching = self._n_passes > _MOST_PLAIN_PASSES
        which = near if is_searching else accepted
        now, resolutions = self.parameters, self._resolutions(model)
        implied = self.family.k * self._residual_sizes(which) / _MEDIAN_SIZE_OF_NORMAL
        if is_searching:
            implied = self._search(implied)
        # Rounding must not decide which rows are inside.
        least = resolutions + 4e-15 * model.magnitudes
        change = np.where(which, np.fmax(implied, least) - now, 0)
        self.parameters = now + change
        return np.abs(change) <= 1e-2 * np.sqrt(tol) * now + resolutions

    def _search(self, implied: np.ndarray) -> np.ndarray:
        """With few rows the threshold can creep or cycle, so bracket its fixed point.

        While the same rows are inside it, `implied` is linear in it, and a secant is exact.
        """
        now, (low, high, last, last_excess) = self.parameters, self._bracket
        excess, is_new = implied - now, ~np.isnan(implied)
        secant = now - excess * (now - last) / (excess - last_excess)
        last[is_new], last_excess[is_new] = now[is_new], excess[is_new]
        low[implied >= now], high[implied <= now] = now[implied >= now], now[implied <= now]
        self._n_tried += is_new
        if (self._n_tried[is_new] <= _MOST_THRESHOLDS).any():
            self.n_spent = self._n_passes
        further = now * ((implied / now) ** 2**self._n_tried).clip(0.1, 10)
        inside = np.where((low < secant) & (secant < high), secant, (low + high) / 2)
        return np.where(np.isnan(low + high), further, inside)


class QuantileLoss(_RobustLoss):
    """The parameter is the width of the rounded corner, which shrinks as in a barrier method.

    The optimum for a width is within about that width of the true one. `narrowest` is where it
    stops, relative to the quantile `share` of the absolute residuals.
    """

    family: Quantile
    narrowest: float | np.ndarray = 1e-10
    share = 0.5
    is_smooth = False

    def start(self) -> np.ndarray:
        thetas, self.parameters = self._start_at(self.family.q)
        self._narrowed = np.zeros(len(thetas), bool)
        return thetas

    def expected_curvatures(self) -> np.ndarray:
        """The residuals' density at zero, over Hall and Sheather's (1988) range of quantiles."""
        q, z = self.family.q, _NORMAL.inv_cdf(self.family.q)
        shape = 1.5 * (_NORMAL.inv_cdf(0.975) * _NORMAL.pdf(z)) ** 2 / (2 * z * z + 1)
        half = np.cbrt(shape / self.data.totals.counts.clip(1))
        shares = (q - half).clip(0), (q + half).clip(max=1)
        low, high = (self.data.quantiles(self.memory[0][_RESIDUAL], at) for at in shares)
        return (shares[1] - shares[0]) / np.fmax(high - low, self.parameters)

    def _excesses(self, model: WorkingModel) -> np.ndarray:
        """What rounding the corner costs: a width for each row at it, one for each coefficient."""
        shares = np.minimum((model.rows.n_columns + 1) / model.counts.clip(1), 1)
        return self.parameters * model.total_weights * shares

    def tolerances(self, model: WorkingModel, tol: float) -> np.ndarray:
        # The excess grows with the columns, but the reach of a Newton step does not keep up.
        return min(_CENTRED, 0.7 / model.data.rows.width**0.5) * self._excesses(model)

    def harmless_rises(self, model: WorkingModel) -> np.ndarray:
        """A step aimed at the last width may well be a little uphill for the new one."""
        return super().harmless_rises(model) + 20 * self._excesses(model) * self._narrowed

    def adapt(
        self, model: WorkingModel, accepted: np.ndarray, near: np.ndarray, tol: float
    ) -> np.ndarray:
        self._remember(accepted)
        sizes = self._residual_sizes(near, self.share)
        final = np.fmax(self.narrowest * sizes, self._resolutions(model))
        settled = self.parameters <= 1.5 * final
        narrower = np.fmax(_NARROWING * np.fmin(self.parameters, sizes), final)
        self._narrowed = near & ~settled
        self.parameters = np.where(self._narrowed, narrower, self.parameters)
        return settled


def open_loss(data: Observations, family: Family) -> Loss:
    return {"huber": HuberLoss, "quantile": QuantileLoss}.get(family.name, Loss)(data, family)
