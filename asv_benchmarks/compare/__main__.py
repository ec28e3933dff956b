"""Time tamfast beside its peers, check the answers, and judge each target."""

import argparse
import multiprocessing
import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from fnmatch import fnmatchcase
from pathlib import Path
from unittest.mock import patch

from benchmarks.case import Case, Unavailable
from benchmarks.cases import cases_by_topic

from . import machine, scripts, table
from .measure import explain, measure, wants_memory
from .verdict import Row, judge

SWEEP = "sweep"  # Runs only when asked for, and is reported worst first.


def select(patterns: list[str]) -> dict[str, list[Case]]:
    def wanted(topic: str, name: str) -> bool:
        if not patterns:
            return topic != SWEEP
        label = f"{topic}/{name}"
        return any(
            pattern == topic if pattern in topics else fnmatchcase(label, f"*{pattern}*")
            for pattern in patterns
        )

    topics = cases_by_topic()
    chosen = {
        topic: [case for name, case in cases.items() if wanted(topic, name)]
        for topic, cases in topics.items()
    }
    return {topic: cases for topic, cases in chosen.items() if cases}


def new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def run_topic(topic: str, cases: list[Case], limits: machine.Limits, quick: bool) -> Iterator[Row]:
    """Measure in a worker process, so that even a crash costs only its own case."""
    worker, spoiled = new_worker(), False
    try:
        for case in cases:
            # Buffers kept from an earlier case would hide from a memory measurement.
            if spoiled or case.environment or wants_memory(case):
                worker.shutdown()
                worker, spoiled = new_worker(), bool(case.environment)
            label = f"{topic}/{case.name}"
            try:
                with patch.dict(os.environ, case.environment):  # The worker starts on submit.
                    outcome = worker.submit(measure, topic, case.name, quick).result()
                yield from judge(label, case, outcome, limits)
            except Unavailable as error:
                yield Row(label, "skipped", peers=str(error))
            except Exception as error:
                spoiled |= isinstance(error, BrokenProcessPool)
                yield Row(label, "FAILED", peers=explain(error))
    finally:
        worker.shutdown()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m compare", description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", help=f"a topic, or part of topic/case (default: all but {SWEEP})"
    )
    parser.add_argument("--quick", action="store_true", help="smoke test: small data, one run")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the table here")
    parser.add_argument("--list", action="store_true", help="name the cases without running them")
    arguments = parser.parse_args()
    if not (selected := select(arguments.patterns)):
        parser.error(f"no case matches; the topics are {', '.join(cases_by_topic())}")
    if arguments.list:
        print("\n".join(f"{topic}/{case.name}" for topic in selected for case in selected[topic]))
        return 0

    limits = machine.measure_limits(0.0 if arguments.quick else 1.0)
    header = [*machine.describe(limits), scripts.describe()]
    if arguments.quick:
        header.append("Smoke test on small data: the targets do not apply.")
    print(*header, "", table.line(list(table.WIDTHS)), sep="\n", flush=True)
    rows: list[Row] = []
    for topic, cases in selected.items():
        finished = []
        for row in run_topic(topic, cases, limits, arguments.quick):
            print(table.line(table.cells(row)), flush=True)
            finished.append(row)
        if topic == SWEEP:
            finished.sort(key=lambda row: row.ratio or 0)
            print("\nWorst first:", *(table.line(table.cells(row)) for row in finished), sep="\n")
        rows += finished
        if arguments.markdown:
            arguments.markdown.write_text(table.markdown(header, rows), encoding="utf-8")
    counts = Counter(row.verdict for row in rows)
    print("\n" + ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    # A slow row may be a noisy machine; a wrong or broken one never is.
    return int(bool(counts["FAILED"] or (counts["INACCURATE"] and not arguments.quick)))


if __name__ == "__main__":
    raise SystemExit(main())
