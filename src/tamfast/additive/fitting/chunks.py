"""The two passes of a fit, over rows that come in pieces: survey each piece, then sum each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...data.arrays import is_frame
from ...data.chunks import naming
from ...data.frames import Frame, require_equal_lengths
from ...data.progress import progress_bar
from ...solvers.smoothing import GramStack
from ..design.layout import Layout
from ..design.reader import Reader
from ..design.sample import Sample
from ..design.specification import Specification
from ..design.survey import Survey, survey_of
from ..design.table import Table
from .fitted import Fitted
from .group_sums import add_rows, sum_parts
from .solving import solve_sums

# Bounds the label codes and the order of groups, which take 12 bytes a row or more.
_SLICE_ROWS = 2**20


def require_gaussian(spec: Specification, function: str) -> None:
    if not spec.family.is_gaussian:
        raise ValueError(
            f"{function} needs family='gaussian': other families weigh each row by the final fit, "
            "so their sums cannot be added piece by piece; call fit on all the rows"
        )


def require_weight_column(sample_weight: Any) -> None:
    if not isinstance(sample_weight, str | None):
        raise TypeError("here sample_weight must be the name of a column, since rows come in parts")


def _slices(columns: Mapping[Any, Any]) -> Iterator[Any]:
    if not all(isinstance(column, np.ndarray) and column.ndim for column in columns.values()):
        yield columns
        return
    require_equal_lengths(columns)
    for start in range(0, Frame(columns).n_rows, _SLICE_ROWS):
        yield {name: column[start : start + _SLICE_ROWS] for name, column in columns.items()}


def _reopener(source: Any) -> Callable[[], Iterable[Any]]:
    if isinstance(source, Mapping):
        return lambda: _slices(source)
    if is_frame(source):
        return lambda: [source]
    if callable(source):
        return source
    if isinstance(source, Iterator | str | bytes) or not isinstance(source, Iterable):
        raise TypeError(
            "fit_chunks reads its source twice, so it takes a list of frames, or a function that "
            f"returns a fresh iterator of them, not a {type(source).__name__}"
        )
    return lambda: source


def fit_source(spec: Specification, source: Any, sample_weight: Any, progress: bool) -> Fitted:
    require_gaussian(spec, "fit_chunks")
    require_weight_column(sample_weight)
    reopen = _reopener(source)

    total: int | None = None

    def fold(label: str, step: Callable[[Any, Table], Any]) -> Any:
        nonlocal spec, total
        result, n_rows = None, 0
        with progress_bar(progress, label, total, "rows") as advance:
            for index, chunk in enumerate(reopen()):
                with naming(f"chunk {index}"):
                    frame = Frame(chunk)
                    if frame.n_rows == 0:
                        continue
                    if total is None and result is None:
                        spec = spec.for_frame(frame)
                    table = Table(frame, spec, fitting=True, sample_weight=sample_weight)
                    result = step(result, table)
                n_rows += table.n_rows
                advance(table.n_rows)
        if total not in (None, n_rows):
            raise ValueError(
                f"the source gave {total:,} rows at first and {n_rows:,} when read again; "
                "it must start afresh each time, and give the same rows"
            )
        total = n_rows
        return result

    def merged(label: str, look: Callable[[Table], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return fold(label, lambda seen, t: look(t) if seen is None else merge(seen, look(t)))

    survey = merged("Surveying", survey_of, Survey.merged)
    if survey is None:
        raise ValueError("there are no rows to fit: the source is empty")
    layout = Layout.learn(
        spec, survey, lambda scaling: merged("Sampling", scaling.draw, Sample.merged)
    )

    def read(checks: bool) -> GramStack:
        return fold("Summing", lambda sums, table: add_rows(sums, Reader(layout, table), checks))

    return solve_sums(layout, sum_parts(layout.lines, read), progress)
