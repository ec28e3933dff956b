"""Newton's method as repeated weighted least squares, on many problems at once.

Each iteration is one pass over the rows. It minimises the deviance plus the penalty of a `Step`,
which is what turns the sums of a working model into coefficients.
"""

import warnings
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ...data import passes
from ...data.threads import single_threaded_blas
from ..convergence import ConvergenceWarning
from ..sums import TOO_LARGE
from .losses import Loss
from .working import WorkingModel

# A subsample that needs more passes than this is probably separated.
_MOST_SAMPLE_PASSES = 10
# Along a step to infinity the weights vanish. Below this share of their first size, they have.
_VANISHED = 1e-9


class Step(Protocol):
    # Whether the solution of one problem depends on the others.
    is_shared: bool

    def solve(self, model: WorkingModel, which: np.ndarray) -> np.ndarray:
        """Coefficients (problems, columns + 1), valid for `which`. May change the penalty."""

    def penalties(self, thetas: np.ndarray) -> np.ndarray:
        """Each problem's penalty on these coefficients, as of the last `solve`."""


@dataclass
class Outcome:
    """Where the loop stopped. `model` is its last pass, at most one small step from `thetas`."""

    thetas: np.ndarray
    model: WorkingModel
    deviances: np.ndarray
    n_iter: np.ndarray
    converged: np.ndarray
    separated: np.ndarray

    def warn(self, labels: list[Any] | None, stacklevel: int) -> None:
        """Says which problems, if any, did not converge."""
        reasons = {
            "the data are separated{}: some rows are predicted perfectly as coefficients grow "
            "without limit, so their values and standard errors mean nothing; add a penalty, or "
            "drop the columns that do it": self.separated,
            f"the fit did not converge{{}} in {self.n_iter.max()} passes; use fewer columns or "
            "a larger penalty": ~(self.converged | self.separated),
        }
        for reason, which in reasons.items():
            if problems := np.flatnonzero(which).tolist():
                names = ", ".join(repr(labels[p] if labels else p) for p in problems[:5])
                more = f" and {len(problems) - 5} more" if len(problems) > 5 else ""
                place = f" in {'group' if labels else 'problem'} {names}{more}"
                message = reason.format(place if len(which) > 1 else "")
                warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)


@single_threaded_blas()
@np.errstate(all="ignore")
def reweight(loss: Loss, step: Step, tol: float, max_iter: int) -> Outcome:
    """Fits from scratch. Many rows start at a subsample's fit, and take a step by its Hessian."""
    sample = loss.data.subsample() if loss.memory is None else None
    if sample is not None:
        rough = Loss(sample, loss.family)
        sampling_error = loss.data.rows.width / sample.bounds[-1] * len(loss.parameters)
        found = iterate(rough, step, _first_model(rough), sampling_error / 8, _MOST_SAMPLE_PASSES)
        if found.converged.all():
            sees_all = found.model.crosses.diagonal(axis1=1, axis2=2).all()
            model = loss.evaluate(found.thetas, found.model if sees_all else None)
            # An extreme row that the subsample missed can make its fit a poor start.
            expected = found.deviances * model.total_weights / found.model.total_weights
            if (
                model.is_finite() & (model.deviances <= 2 * expected + loss.harmless_rises(model))
            ).all():
                return iterate(loss, step, model, tol, max_iter)
    return iterate(loss, step, _first_model(loss), tol, max_iter)


def _first_model(loss: Loss) -> WorkingModel:
    model = loss.evaluate(loss.start())
    if not model.is_finite().all():
        loss.data.check_values()
        raise ValueError(TOO_LARGE)
    return model


@single_threaded_blas()
@np.errstate(all="ignore")
def iterate(loss: Loss, step: Step, model: WorkingModel, tol: float, max_iter: int) -> Outcome:
    """Steps on from `model` until the decrease that each problem's step promises is negligible."""
    first, n_problems = model, len(model.counts)
    # `anchors` are the last points that lowered the objective, and `trials` the next to try.
    anchors = np.zeros((n_problems, model.rows.n_columns + 1))
    trials = anchors.copy() if model.thetas is None else model.thetas.copy()
    deviances, promised, tolerances = np.full((3, n_problems), np.inf)
    finals, n_iter = np.zeros(n_problems), np.zeros(n_problems, int)
    converged, separated = np.zeros((2, n_problems), bool)
    accepted = active = np.ones(n_problems, bool)
    for _ in range(max_iter):
        if n_iter.any():
            last, model = model, loss.evaluate(trials)
            first = first if first.is_fresh else model
            if model.previous_deviances is not None:
                deviances = model.previous_deviances
            rise = model.deviances - deviances + step.penalties(trials) - step.penalties(anchors)
            is_lower = (rise <= loss.harmless_rises(model)) | (promised <= 1e-3 * tolerances)
            accepted = active & model.is_finite() & is_lower
            rejected = active & ~accepted
            model.fall_back(last, rejected)
            trials[rejected] = (anchors + (trials - anchors) / 4)[rejected]
            promised[rejected] /= 4
        n_iter += active
        anchors[accepted] = trials[accepted]
        if accepted.any():
            trials[accepted] = step.solve(model, accepted)[accepted]
        if model.thetas is None:
            continue

        deviances[accepted] = model.deviances[accepted]
        tolerances[accepted] = loss.tolerances(model, anchors, tol)[accepted]
        steps = np.where(accepted[:, None], trials - anchors, 0)
        decreases = _squares(model, steps, tolerances) + step.penalties(steps)
        near = accepted & (decreases <= tolerances) & model.is_fresh
        if loss.family.known_scale is not None:
            # Newton's method is slow only while weights fade, and they may fade to nothing.
            movement = np.subtract(*first.squares(steps))
            is_fading = accepted & (decreases > 0.05 * promised) & (decreases < 0.1 * movement)
            separated |= is_fading & (decreases < _VANISHED * movement)
            near &= ~is_fading | (decreases <= loss.tolerances(model, anchors, 0.0))
        promised[accepted] = decreases[accepted]
        done = near & loss.adapt(model, accepted, near, tol) & ~separated
        if not step.is_shared or (done | separated).all():
            converged |= done
        active = ~(converged | separated)
        gain = decreases + step.penalties(trials) - step.penalties(anchors)
        finals[accepted] = (deviances - gain * converged)[accepted]
        if not active.any():
            break
    thetas = np.where((converged | (model.thetas is None))[:, None], trials, anchors)
    return Outcome(thetas, model, finals.clip(0), n_iter, converged, separated)


def _squares(model: WorkingModel, steps: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """As `model.squares`, but from the rows where the sums lack the digits to tell."""
    squares, errors = model.squares(steps)
    for problem in np.flatnonzero(errors > 0.1 * np.maximum(squares, tolerances)).tolist():
        vector = model.as_vectors(steps)[problem, None]
        squares[problem] = passes.product(model.rows, vector, model.shifts[problem], problem)[1][0]
    return squares


@np.errstate(all="ignore")
def conclude(loss: Loss, outcome: Outcome) -> WorkingModel:
    """The working model for inference, with the expected information at the answer.

    The last pass will do if the family's curvature is its own expectation and passes are dear.
    """
    if loss.data.is_large and loss.family.known_scale is not None and outcome.converged.all():
        return outcome.model
    model = loss.evaluate(outcome.thetas, expected=True)
    outcome.deviances = model.deviances.clip(0)
    return model
