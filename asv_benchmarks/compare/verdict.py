"""Judge a measured case against each of its targets."""

import math
from dataclasses import dataclass

from benchmarks.case import Accuracy, Case, Ceiling, Speedup

from .machine import Limits
from .measure import Outcome, Result


@dataclass
class Row:
    case: str
    verdict: str
    ours: str = ""
    peers: str = ""
    ratio: float | None = None
    target: str = ""
    accuracy: str = ""
    share: float | None = None


def duration(seconds: float) -> str:
    for unit, size in [("s", 1.0), ("ms", 1e-3)]:
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} us"


def judge(label: str, case: Case, outcome: Outcome, limits: Limits) -> list[Row]:
    share = limits.seconds(outcome.work) / outcome.ours.seconds if outcome.work else None
    rows = []
    for target in case.targets:
        row = Row(label, "met", ours=duration(outcome.ours.seconds), share=share)
        rival = None
        if isinstance(target, Speedup):
            rival = _judge_speedup(row, target, target.peers or tuple(case.peers), outcome)
        else:
            _judge_ceiling(row, target, outcome)
        _judge_accuracy(row, case.accuracy, outcome.ours, rival)
        rows.append(row)
    return rows


def _judge_speedup(
    row: Row, target: Speedup, labels: tuple[str, ...], outcome: Outcome
) -> Result | None:
    """Fill in the row, and return the quickest peer's result."""
    timed = {label: outcome.peers[label] for label in labels if label in outcome.peers}
    row.peers = ", ".join(
        f"{label} {duration(timed[label].seconds) if label in timed else outcome.absent[label]}"
        for label in labels
    )
    row.target = f"{target.factor:g}x" + (f" or {target.or_share:.0%}" if target.or_share else "")
    if target.allowance:
        row.target += f" + {duration(target.allowance)}"
    if not timed:
        row.verdict = "unjudged"
        return None
    rival = min(timed.values(), key=lambda result: result.seconds)
    row.ratio = rival.seconds / outcome.ours.seconds
    at_limit = target.or_share and row.share and row.share >= target.or_share
    if outcome.ours.seconds > rival.seconds / target.factor + target.allowance and not at_limit:
        row.verdict = "MISSED"
    elif len(timed) < len(labels):
        row.verdict = "partial"  # The absent peer might have been the quickest.
    return rival


def _judge_ceiling(row: Row, target: Ceiling, outcome: Outcome) -> None:
    bounds = []
    if target.megabytes:
        bounds.append(f"<{target.megabytes:g} MB")
        if outcome.megabytes is None:
            row.verdict = "unjudged"
        else:
            row.ours += f", +{outcome.megabytes:.0f} MB"
            if outcome.megabytes >= target.megabytes:
                row.verdict = "MISSED"
    if target.seconds:
        bounds.append(f"<{target.seconds:g} s")
        if outcome.ours.seconds >= target.seconds:
            row.verdict = "MISSED"
    row.target = ", ".join(bounds)


def _judge_accuracy(row: Row, accuracy: Accuracy, ours: Result, rival: Result | None) -> None:
    checks = []  # (what was compared, its value, its bound)
    row.accuracy = f"{accuracy.name} {ours.error:.4g}"
    if rival:
        row.accuracy += f", peer {rival.error:.4g}"
        if accuracy.margin is not None:
            excess = (ours.error - rival.error) / max(abs(rival.error), 1e-300)
            checks.append((f"excess {excess:.1e}", excess, accuracy.margin))
        if accuracy.agreement is not None:
            checks.append((f"differ {rival.difference:.1e}", rival.difference, accuracy.agreement))
    if accuracy.limit is not None:
        checks.append(("ours", ours.error, accuracy.limit))
    if not checks and not row.target:
        row.verdict = "recorded"
    for text, value, bound in checks:
        row.accuracy += f"; {text} {'<=' if value <= bound else 'OVER'} {bound:.4g}"
    if not math.isfinite(ours.error) or not all(value <= bound for _, value, bound in checks):
        row.verdict = "INACCURATE"
