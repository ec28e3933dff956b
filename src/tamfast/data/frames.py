"""Columns of any data frame, by name."""

import contextlib
import datetime
import difflib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .arrays import as_array, as_numbers

# For a short column or frame, narwhals costs more than the fit. So the plain numbers of pandas,
# Polars and Arrow are read directly. These are Arrow's.
_ARROW_NUMBERS = frozenset({"double", "float", "int64", "int32"})
# Up to so many rows, one copy of a frame costs less than visiting its columns.
_FEW_ROWS = 4096
_TIMES = (datetime.date, datetime.time, datetime.timedelta)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def suggest(name: object, known: Iterable[object]) -> str:
    """The end of a message about an unknown name: the nearest known one, or a few of them."""
    names = {str(candidate).lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    if nearest:
        return f"did you mean {names[nearest[0]]!r}?"
    listed = ", ".join(map(repr, list(names.values())[:20]))
    return f"choose from {listed}{', ...' * (len(names) > 20)}" if names else "there are none"


def is_series(values: Any) -> bool:
    """Whether `values` is a column of a frame library."""
    if isinstance(values, np.ndarray | list | tuple):
        return False
    from narwhals import dependencies

    return (
        dependencies.is_pandas_like_series(values)
        or dependencies.is_polars_series(values)
        or dependencies.is_pyarrow_chunked_array(values)
        or dependencies.is_narwhals_series(values)
    )


def as_series(values: Any) -> Any:
    import narwhals

    return narwhals.from_native(values, series_only=True)


def _library(values: Any) -> str:
    return type(values).__module__.partition(".")[0]


def _holds_plain_numbers(values: Any) -> bool:
    """Whether this is a frame's column that its own `to_numpy` reads well, with NaN for a null."""
    library, kind = _library(values), type(values).__name__
    if library == "pandas":
        return kind == "Series" and isinstance(values.dtype, np.dtype)
    if library == "polars":
        return kind == "Series" and (values.dtype.is_float() or values.dtype.is_integer())
    return kind == "ChunkedArray" and str(values.type) in _ARROW_NUMBERS


def as_column(values: Any, name: str) -> np.ndarray:
    """A one-dimensional array of a column's values; a missing number is NaN, a missing time NaT."""
    if _holds_plain_numbers(values):
        return values.to_numpy()
    if isinstance(getattr(values, "dtype", None), np.dtype) or not is_series(values):
        column = as_array(values, name)
    else:
        import narwhals

        series = as_series(values)
        if getattr(series.dtype, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        elif series.dtype.is_decimal() or (
            (series.dtype.is_numeric() or series.dtype.is_boolean()) and series.null_count()
        ):
            series = series.cast(narwhals.Float64)
        column = series.to_numpy()
    if column.ndim != 1:
        raise ValueError(f"{name} must have 1 dimension, not the shape {column.shape}")
    return column


def is_missing(value: Any) -> bool:
    # pandas.NA has no truth value, but is not its own equal either.
    equal = value == value
    return value is None or not (equal is True or equal is np.True_)


def _seconds(value: Any) -> float:
    value = getattr(value, "start_time", value)  # Of a pandas Period.
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value)
    elif type(value) is datetime.date:
        value = datetime.datetime.combine(value, datetime.time())
    if isinstance(value, datetime.datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)) - _EPOCH
    if not isinstance(value, datetime.timedelta):
        raise TypeError(f"a column of times also holds {value!r}")
    return value.total_seconds()


def as_seconds(column: np.ndarray) -> np.ndarray | None:
    """Dates as seconds since 1970, times of day and durations as seconds. None for other values."""
    if column.dtype.kind == "O":
        first = next((value for value in column if not is_missing(value)), None)
        if isinstance(first, _TIMES) or hasattr(first, "start_time"):
            return np.array([np.nan if is_missing(value) else _seconds(value) for value in column])
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    return column / np.timedelta64(1, "s") if column.dtype.kind == "m" else None


class Frame:
    """A pandas, Polars or Arrow frame, or a dict of arrays. Only the columns asked for are read."""

    def __init__(self, native: Any) -> None:
        library, kind = _library(native), type(native).__name__
        if kind == "RecordBatch":  # Which narwhals does not read.
            import pyarrow

            native = pyarrow.table(native)
        self.native, self._library = native, library if kind in ("DataFrame", "Table") else None
        if isinstance(native, Mapping):
            self.names = list(native)
        elif self._library == "pandas":
            self.names = native.columns.tolist()
        elif self._library == "polars":
            self.names = native.columns
        elif self._library == "pyarrow":
            self.names = native.schema.names
        else:
            self.names = self._narwhals().columns
        self._known = set(self.names)
        if len(self._known) < len(self.names):
            name, count = Counter(self.names).most_common(1)[0]
            raise ValueError(f"the data has {count} columns named {name!r}; names must be unique")

    def _narwhals(self) -> Any:
        import narwhals

        try:
            return narwhals.from_native(self.native, eager_only=True)
        except TypeError:
            raise TypeError(
                "expected a data frame in memory (pandas, Polars, Arrow) or a dict of arrays, "
                f"not {type(self.native).__name__}"
            ) from None

    @property
    def n_rows(self) -> int:
        return len(self[self.names[0]]) if self.names else 0

    def __getitem__(self, name: Any) -> Any:
        """The column as its library holds it."""
        if name not in self._known:
            raise ValueError(f"the data has no column {name!r}; {suggest(name, self.names)}")
        return self.native.get_column(name) if self._library == "polars" else self.native[name]

    def matrix(self, names: list[Any]) -> np.ndarray | list[np.ndarray]:
        """As `numbers`, but as one array where that is quicker."""
        whole = self._cheap_array() if names == self.names else None
        if whole is not None and whole.dtype.kind in "fiub":
            return as_numbers(whole, "X")
        return self.numbers(names)

    def _cheap_array(self) -> np.ndarray | None:
        native, library = self.native, self._library
        is_short = library is not None and 0 < len(native) <= _FEW_ROWS
        if library == "pandas":
            return native.to_numpy() if is_short or _is_one_block(native) else None
        if library == "polars" and is_short:  # It would turn dates among the numbers into numbers.
            kinds: set[Any] = {*map(type, native.dtypes)}
            return native.to_numpy() if all(kind.is_float() for kind in kinds) else None
        if library == "pyarrow" and is_short:
            with contextlib.suppress(TypeError, NotImplementedError):  # Not all plain numbers.
                (batch,) = native.combine_chunks().to_batches()
                return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        return None

    def numbers(self, names: list[Any]) -> list[np.ndarray]:
        """Numeric columns of equal length."""
        columns = []
        for name in names:
            label = f"column {name!r}"
            columns.append(as_numbers(as_column(self[name], label), label))
        require_equal_lengths(dict(zip(names, columns, strict=True)))
        return columns

    def like(self, columns: dict[str, np.ndarray]) -> Any:
        """A frame of the caller's kind with these columns, and a pandas caller's index."""
        if isinstance(self.native, Mapping):
            return columns
        import narwhals

        own = self._narwhals()
        frame = narwhals.from_dict(columns, backend=own.implementation).to_native()
        index = narwhals.maybe_get_index(own)
        return frame if index is None else frame.set_axis(index)


def _is_one_block(frame: Any) -> bool:
    """If one row of a pandas frame converts with no copy, so does the whole."""
    head = frame.iloc[:1]
    return np.may_share_memory(head.to_numpy(), head.to_numpy())


def require_equal_lengths(columns: Mapping[Any, Any]) -> None:
    first = next(iter(columns), None)
    for name, column in columns.items():
        if len(column) != len(columns[first]):
            raise ValueError(
                f"column {name!r} has {len(column)} rows but {first!r} has {len(columns[first])}"
            )
