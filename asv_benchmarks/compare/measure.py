"""Run every contender of one case on the same data."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from benchmarks.case import Case, Ceiling, Contender, Data, Script, Unavailable, Work
from benchmarks.cases import cases_by_topic

from .memory import extra_megabytes
from .scripts import run_script
from .timing import best_time

QUICK_SCALE = 0.02


@dataclass
class Result:
    seconds: float
    error: float
    difference: float | None = None  # From our answer, relative to its largest entry.


@dataclass
class Outcome:
    ours: Result
    megabytes: float | None
    work: Work | None
    peers: dict[str, Result] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # Why a peer has no result.


def wants_memory(case: Case) -> bool:
    return any(isinstance(target, Ceiling) and target.megabytes for target in case.targets)


def explain(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def measure(topic: str, name: str, quick: bool) -> Outcome:
    """Takes names, because it runs in a worker process and a case does not pickle."""
    case = cases_by_topic()[topic][name]
    budget = 0.0 if quick else case.budget
    data = case.make_data(QUICK_SCALE if quick else 1.0)
    megabytes = extra_megabytes(case.ours(data).run) if wants_memory(case) else None
    ours, our_answer = run_contender(case, case.ours, data, budget)
    outcome = Outcome(ours, megabytes, case.work(data) if case.work else None)
    for label, peer in case.peers.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                result, answer = run_contender(case, peer, data, budget)
            if case.accuracy.agreement is not None:
                result.difference = np.abs(answer - our_answer).max() / np.abs(our_answer).max()
            outcome.peers[label] = result
        except (Unavailable, ModuleNotFoundError) as error:
            outcome.absent[label] = f"missing ({error})"
        except Exception as error:
            outcome.absent[label] = f"failed ({explain(error)})"
    return outcome


def run_contender(
    case: Case, contender: Contender, data: Data, budget: float
) -> tuple[Result, np.ndarray]:
    call = contender(data)
    if isinstance(call, Script):
        seconds, answer = run_script(call, budget)
    else:
        seconds, result = best_time(call.run, budget)
        answer = np.asarray(call.answer(result))
    return Result(seconds, case.accuracy.measure(data, answer)), answer
