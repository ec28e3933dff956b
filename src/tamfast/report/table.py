"""A table that reads well in a terminal and in a notebook."""

import html
import math
import numbers
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_MOST_ROWS = 60


def as_text(value: Any) -> str:
    """One line: five significant digits of a float, and control characters as escapes."""
    if isinstance(value, float):
        if math.isnan(value):
            return "-"
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.5g}"
    return "".join(
        repr(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") else letter
        for letter in str(value)
    )


def as_label(value: Any) -> str:
    """A name, level or group in full; a whole number or a date without its trailing zeros."""
    if isinstance(value, str):
        return as_text(value)
    return as_text(str(value).removesuffix(".0").removesuffix(" 00:00:00"))


def _p_value(value: Any) -> str:
    return "<1e-16" if value < 1e-16 else as_text(float(f"{value:.3g}"))


_FORMATS: dict[str, Any] = {"p": _p_value, "edf": "{:.2f}".format}


def _width(text: str) -> int:
    """In a terminal's cells."""
    return sum(
        (not unicodedata.combining(letter)) + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
    )


def _holds_numbers(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind == "f"


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """What `summary()` returns. Print it, show it in a notebook, or convert it with `to_frame`.

    Attributes
    ----------
    columns : dict
        Each column in full, also as ``table[name]``. Only 60 rows are displayed.
    facts : dict
        The figures shown above the columns.
    """

    title: str
    columns: Mapping[str, Any]
    facts: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def to_frame(self, backend: Any = "pandas") -> Any:
        """The columns as a ``"pandas"``, ``"polars"`` or ``"pyarrow"`` frame."""
        import narwhals

        columns = {
            name: column if _holds_numbers(column) or _is_uniform(column) else [*map(str, column)]
            for name, column in self.columns.items()
        }
        return narwhals.from_dict(columns, backend=backend).to_native()

    def _cells(self, name: str) -> list[str]:
        column = self.columns[name]
        write = _FORMATS.get(name, as_text if _holds_numbers(column) else as_label)
        if len(column) <= _MOST_ROWS:
            return [*map(write, column)]
        half = _MOST_ROWS // 2
        return [*map(write, column[:half]), "...", *map(write, column[-half:])]

    def _facts(self) -> list[str]:
        return [f"{name}: {as_text(value)}" for name, value in self.facts.items()]

    def _notes(self) -> list[str]:
        hidden = [f"{_MOST_ROWS} of {len(self):,} rows are shown; to_frame() has them all."]
        return [*self.notes, *hidden * (len(self) > _MOST_ROWS)]

    def __repr__(self) -> str:
        padded = []
        for name, column in self.columns.items():
            cells = [name, *self._cells(name)]
            width = max(map(_width, cells))
            gaps = [" " * (width - _width(cell)) for cell in cells]
            pairs = (gaps, cells) if _holds_numbers(column) else (cells, gaps)
            padded.append([left + right for left, right in zip(*pairs, strict=True)])
        header, *body = ("  ".join(row) for row in zip(*padded, strict=True))
        width = max(_width(header), 72)
        facts = [""]
        for fact in self._facts():
            if facts[-1] and len(facts[-1] + fact) > width:
                facts.append("")
            facts[-1] += fact + "   "
        notes = [line for note in self._notes() for line in textwrap.wrap(note, width)]
        lines = [as_text(self.title), *facts, "", header, "-" * _width(header), *body, "", *notes]
        return "\n".join(line.rstrip() for line in lines).rstrip()

    def _repr_html_(self) -> str:
        tagged = []
        for name, column in self.columns.items():
            side = "right" if _holds_numbers(column) else "left"
            cells = [("th", name), *(("td", cell) for cell in self._cells(name))]
            tagged.append(
                [f'<{tag} style="text-align:{side}">{html.escape(x)}</{tag}>' for tag, x in cells]
            )
        header, *body = (f"<tr>{''.join(row)}</tr>" for row in zip(*tagged, strict=True))
        facts = " &middot; ".join(map(html.escape, self._facts()))
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in self._notes())
        # The classes stop a notebook from reading a name with dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{html.escape(as_text(self.title))}</strong><br>{facts}</p>"
            f"<table><thead>{header}</thead><tbody>{''.join(body)}</tbody></table>{notes}</div>"
        )


def _is_uniform(labels: Sequence[Any]) -> bool:
    """Whether every frame library can hold these labels as they are."""
    return len(set(map(type, labels))) == 1 and isinstance(labels[0], str | numbers.Real)


def stacked_columns(keys: Mapping[str, Sequence[Any]], values: Mapping[str, Any]) -> dict[str, Any]:
    """One row per combination of `keys`, the last varying fastest, from arrays of that shape."""
    shape = [len(labels) for labels in keys.values()]
    indices = np.indices(shape).reshape(len(shape), -1).tolist()
    labelled = {
        name: [labels[i] for i in index]
        for (name, labels), index in zip(keys.items(), indices, strict=True)
    }
    return labelled | {name: np.array(array, float).ravel() for name, array in values.items()}
