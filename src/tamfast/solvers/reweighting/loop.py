"""Newton's method as repeated weighted least squares, on many problems at once.

Each iteration is one pass over the rows. It minimises the deviance plus the penalty of a `Step`,
which is what turns a working model into coefficients. Callers hold BLAS to one thread.
"""

import itertools
import warnings
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..._kernels.newton import Search
from ..convergence import ConvergenceWarning
from ..sums import TOO_LARGE
from .losses import Loss
from .working import SummedModel, WorkingModel

# A subsample that needs more passes than this is probably separated.
_MOST_SAMPLE_PASSES = 10


class Step(Protocol):
    # Whether the solution of one problem depends on the others.
    is_shared: bool

    def solve(self, model: Any, which: np.ndarray) -> np.ndarray:
        """Coefficients (problems, columns + 1), valid for `which`. May change the penalty."""

    def penalties(self, points: np.ndarray) -> np.ndarray | None:
        """On coefficients (k, problems, columns + 1), as of the last `solve`. None for none."""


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
        if self.converged.all():
            return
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


@np.errstate(all="ignore")
def reweight(loss: Loss, step: Step, tol: float, max_iter: int) -> Outcome:
    """Fits from scratch. Many rows start at a subsample's fit, and take a step by its Hessian."""
    sample = loss.data.subsample() if loss.memory is None else None
    if sample is not None:
        rough = Loss(sample, loss.family)
        sampling_error = loss.data.rows.width / sample.bounds[-1] * len(loss.parameters)
        found = iterate(rough, step, _first_model(rough), sampling_error / 8, _MOST_SAMPLE_PASSES)
        if found.converged.all():
            assert isinstance(found.model, SummedModel)
            sees_all = found.model.crosses.diagonal(axis1=1, axis2=2).all()
            model = loss.evaluate(found.thetas, like=found.model if sees_all else None)
            # An extreme row that the subsample missed can make its fit a poor start.
            expected = found.deviances * model.total_weights / found.model.total_weights
            if (model.deviances <= 2 * expected + 1e-13 * model.working_weights).all():
                return iterate(loss, step, model, tol, max_iter)
    return iterate(loss, step, _first_model(loss), tol, max_iter)


def _first_model(loss: Loss) -> WorkingModel:
    model = loss.evaluate(loss.start())
    if not model.is_finite():
        loss.data.check_values()
        raise ValueError(TOO_LARGE)
    return model


@np.errstate(all="ignore")
def iterate(loss: Loss, step: Step, model: WorkingModel, tol: float, max_iter: int) -> Outcome:
    """Steps on from `model` until the decrease that each problem's step promises is negligible."""
    first, family, shifts = model, loss.family, loss.data.shifts
    can_separate, has_link = 0 in family.limits, not family.is_gaussian
    search = Search(model.thetas, model.total_weights, shifts, tol, has_link, step.is_shared)
    accepted, steps = search.accepted, search.steps
    for n_passes in itertools.takewhile(lambda n: n < max_iter + loss.n_spent, itertools.count()):
        if n_passes:
            last, model = model, loss.evaluate(search.trials, search.active)
            if (
                has_link
                and last.thetas is None
                and loss.replace_hopeless(search.trials, model, last)
            ):
                model, steps[:] = loss.evaluate(search.trials), search.trials
            first = first if first.is_fresh else model
            search.judge(model.tallies, loss.harmless_rises(model))
            if search.n_accepted < len(accepted):
                search.shorten(loss.line())
                model.fall_back(last, ~accepted)
        solutions = step.solve(model, accepted) if search.n_accepted else None
        search.move(solutions, model.tallies, loss.tolerances(model, tol))
        if model.thetas is None:
            continue
        search.measure(
            model.tallies,
            step.penalties(search.points),
            model.squares(steps, accepted, search.tolerances),
            first.squares(steps, accepted, search.tolerances) if can_separate else None,
            model.is_fresh,
        )
        if not search.settle(loss.adapt(model, accepted, search.near, tol)):
            break
    thetas = search.trials if loss.is_smooth else search.anchors
    if search.n_converged < len(thetas) and model.thetas is not None:
        thetas = np.where(search.converged[:, None], thetas, search.anchors)
    return Outcome(
        thetas, model, search.deviances, search.n_iter, search.converged, search.separated
    )


@np.errstate(all="ignore")
def conclude(loss: Loss, outcome: Outcome) -> WorkingModel:
    """The working model for inference, with the expected information at the answer.

    The last pass will do if the family's curvature is its own expectation and passes are dear.
    """
    if loss.data.is_large and loss.family.is_canonical and outcome.converged.all():
        return outcome.model
    model = loss.evaluate(outcome.thetas, expected=True)
    outcome.deviances = np.maximum(model.deviances, 0)
    return model
