"""Labels of any type as integer codes: the levels of factors and the keys of groups."""

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.labels import encode, encode_objects, recode, sort_rows
from .frames import as_column, as_series, is_missing, is_series

MISSING, UNSEEN = -1, -2
# Up to so many, Python objects cost less than asking a frame library for its codes.
_FEW_LABELS = 1000


@dataclass
class Labels:
    """Row i has the label ``levels[codes[i]]``, or none if its code is negative.

    Levels are Python values, so that they match by value whatever type of column held them.
    """

    codes: np.ndarray
    levels: list[Any]

    def in_terms_of(self, levels: list[Any]) -> "Labels":
        """The same rows coded by `levels`, with UNSEEN for other labels. Reuses `codes`."""
        position = {level: code for code, level in enumerate(levels)}
        table = [MISSING if x is None else position.get(x, UNSEEN) for x in self.levels]
        if table != list(range(len(table))):
            recode(self.codes, np.array(table, np.int32))
        return Labels(self.codes, levels)

    def present(self, counted: np.ndarray | None = None) -> list[Any]:
        """The distinct labels of the `counted` rows, or of all rows, in the order of `levels`."""
        levels = self.levels
        if counted is not None:
            found = np.zeros(len(levels), bool)
            found[self.codes[counted]] = True
            levels = [levels[code] for code in np.flatnonzero(found)]
        return [level for level in dict.fromkeys(levels) if level is not None]

    def groups(self) -> tuple[np.ndarray, np.ndarray | None]:
        return sort_rows(self.codes, len(self.levels))


def sort_levels(levels: list[Any]) -> list[Any]:
    """Ascending; labels that do not compare, as text and numbers, sort by their type first."""
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=lambda level: (type(level).__name__, repr(level)))


def plain_label(label: Any) -> Any:
    """A label as a built-in value, or None if it is missing."""
    if type(label) in (str, int, bool):
        return label
    if isinstance(label, np.datetime64 | np.timedelta64):
        label = label.astype(f"{label.dtype.kind}8[us]")
    if isinstance(label, np.generic):
        label = label.item()
    if is_missing(label):
        return None
    if isinstance(label, datetime.datetime):
        if label.tzinfo is not None:
            label = label.astimezone(datetime.UTC)
        return datetime.datetime.combine(label.date(), label.time())
    if isinstance(label, datetime.date):
        return datetime.datetime.combine(label, datetime.time())
    return label


def _encode_series(series: Any) -> tuple[np.ndarray, list[Any]]:
    """Text and categories, by the frame library's own hashing, with no Python object per row."""
    import narwhals

    if series.implementation.is_pandas_like():
        codes, levels = series.to_native().factorize(use_na_sentinel=False)
        return codes.astype(np.int32), list(levels)
    series = series.cast(narwhals.String) if series.implementation.is_pyarrow() else series
    levels = series.unique().to_list()
    if not levels:
        return np.empty(0, np.int32), []
    codes = series.replace_strict(levels, range(len(levels)), return_dtype=narwhals.Int32)
    return np.array(codes.to_numpy(), np.int32), levels


def _holds_text(values: Any) -> bool:
    if getattr(getattr(values, "dtype", None), "kind", "O") != "O" or not is_series(values):
        return False
    import narwhals

    series = as_series(values)
    if series.implementation.is_pyarrow() and series.dtype == narwhals.Categorical:
        return "string" in str(values.type.value_type)
    return series.dtype in (narwhals.String, narwhals.Categorical, narwhals.Enum)


def _of_objects(objects: list[Any]) -> Labels:
    codes, levels = encode_objects(objects)
    return Labels(codes, [plain_label(level) for level in levels])


def read_labels(values: Any, name: str) -> Labels:
    """Codes in no set order. A missing label has the level None; two codes may share a level."""
    if type(values).__name__ == "Series" and len(values) <= _FEW_LABELS:
        return _of_objects(values.to_list())
    if _holds_text(values):
        codes, levels = _encode_series(as_series(values))
        return Labels(codes, [plain_label(level) for level in levels])
    # NumPy would turn a list of text and NaN into text alone.
    column = as_column(np.array(values, object) if isinstance(values, list) else values, name)
    if column.dtype.kind in "OT":
        return _of_objects(column.tolist())
    codes, firsts = encode(column[:, None].view(np.uint8))
    distinct = column[firsts]
    if distinct.dtype.kind in "iubU":
        return Labels(codes, distinct.tolist())
    return Labels(codes, [plain_label(level) for level in distinct])


def holds_labels(values: Any) -> bool:
    """Whether a column is text, categories or booleans, not numbers or times."""
    if _holds_text(values):
        return True
    if is_series(values) and as_series(values).dtype.is_boolean():
        return True
    column = as_column(values, "by=")
    if column.dtype.kind == "O":
        return any(isinstance(value, str | bool) for value in column)
    return column.dtype.kind in "USTb" or str(getattr(values, "dtype", "")) == "category"


def declared_order(values: Any) -> list[Any] | None:
    """The categories of an ordered categorical column."""
    if not is_series(values):
        return None
    import narwhals

    series = as_series(values)
    if not narwhals.is_ordered_categorical(series):
        return None
    is_enum = series.dtype == narwhals.Enum
    categories = series.dtype.categories if is_enum else series.cat.get_categories().to_list()
    return [plain_label(category) for category in categories]


def combine_labels(parts: list[Labels]) -> Labels:
    """One label per row from several columns: their tuple, missing if any of them is."""
    if len(parts) == 1:
        return parts[0]
    keys = np.column_stack([part.codes for part in parts])
    codes, firsts = encode(keys.view(np.uint8))
    tuples = [
        tuple(part.levels[code] for part, code in zip(parts, key, strict=True))
        for key in keys[firsts].tolist()
    ]
    return Labels(codes, [None if None in key else key for key in tuples])


def code_labels(
    labels: Labels,
    levels: list[Any],
    name: str,
    noun: str,
    *,
    counted: np.ndarray | None = None,
) -> Labels:
    """`labels` coded by `levels`, refusing a missing or unseen label in a `counted` row."""
    known = set(levels)
    refused = [code for code, level in enumerate(labels.levels) if level not in known]
    if refused:
        bad = np.isin(labels.codes, refused)
        if counted is not None:
            bad &= counted
        if bad.any():
            row = int(bad.argmax())
            level = labels.levels[labels.codes[row]]
            if level is None:
                raise ValueError(f"{name} has a missing value in row {row}")
            raise ValueError(f"{name} has the unseen {noun} {level!r} in row {row}; refit with it")
    return labels.in_terms_of(levels)
