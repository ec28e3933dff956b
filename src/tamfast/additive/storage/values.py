"""Labels, arrays and effects as JSON. What JSON lacks is an object {tag: content}."""

import datetime
import decimal
import fractions
import math
import sys
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from ...effects import BUILT_IN, Effect, Offset
from ...effects.arguments import Period
from ...effects.base import Rules
from .classes import EffectClasses, attributes_of

_DTYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
_DTYPES += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_STORED = {name: np.dtype(name).newbyteorder("<") for name in _DTYPES}
_NAMES = {own: name for name, dtype in _STORED.items() for own in (dtype, dtype.newbyteorder())}
# The types whose every value is JSON as it is.
_JSON = {str, int, bool, type(None)}


def _iso(value: Any) -> list[str]:
    return [value.isoformat()]


# For each tag: its type, a value's parts, and the value of those parts. The first match counts.
_TAGS: dict[str, tuple[type, Callable[[Any], Any], Callable[..., Any]]] = {
    "float": (float, lambda x: [str(x)], float),
    "tuple": (tuple, list, lambda *parts: parts),
    "dict": (dict, lambda x: [list(pair) for pair in x.items()], lambda *pairs: dict(pairs)),
    "set": (set, list, lambda *parts: set(parts)),
    "frozenset": (frozenset, list, lambda *parts: frozenset(parts)),
    "bytes": (bytes, lambda x: [x.hex()], bytes.fromhex),
    "complex": (complex, lambda x: [x.real, x.imag], complex),
    "decimal": (decimal.Decimal, lambda x: [str(x)], decimal.Decimal),
    "fraction": (
        fractions.Fraction,
        lambda x: x.as_integer_ratio(),
        lambda top, bottom: fractions.Fraction(top, int(bottom)),
    ),
    "uuid": (uuid.UUID, lambda x: [x.hex], uuid.UUID),
    "datetime": (datetime.datetime, _iso, datetime.datetime.fromisoformat),
    "date": (datetime.date, _iso, datetime.date.fromisoformat),
    "time": (datetime.time, _iso, datetime.time.fromisoformat),
    "duration": (
        datetime.timedelta,
        lambda x: [x.days, x.seconds, x.microseconds],
        datetime.timedelta,
    ),
    "period": (Period, lambda x: [x.start, x.stop, x.is_time], Period),
}


def _pandas_label(tag: str, parts: list[Any]) -> Any:
    import pandas as pd

    if tag == "pandas_period":
        return pd.Period(ordinal=parts[0], freq=parts[1])
    times = {datetime.datetime: pd.Timestamp, datetime.timedelta: pd.Timedelta}
    return pd.Interval(*(times[type(x)](x) if type(x) in times else x for x in parts))


class Encoder:
    """Gathers the arrays' bytes in `parts`, and the user's classes in `classes`.

    `is_plain` holds while every value is finite and of a type that decodes to its very equal.
    """

    def __init__(self) -> None:
        self.parts: list[memoryview] = []
        self._size = 0
        self.classes: list[type] = []
        self.is_plain = True

    def members(self, section: dict[str, Any]) -> dict[str, Any]:
        return {name: x if type(x) in _JSON else self.encode(x) for name, x in section.items()}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _JSON or (kind is float and math.isfinite(value)):
            return value
        if kind in (np.ndarray, np.memmap):
            return {"array": self._array(value)}
        if isinstance(value, Effect | Offset):
            return self._effect(value)
        self.is_plain &= kind in (list, tuple, dict, Period)
        if isinstance(value, list):
            return [item if type(item) in _JSON else self.encode(item) for item in value]
        if isinstance(value, np.generic) and value.dtype in _NAMES:
            return {"scalar": self._array(np.asarray(value))}
        if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        for tag, (tagged, parts_of, _) in _TAGS.items():
            if issubclass(kind, tagged):
                return {tag: self.encode(list(parts_of(value)))}
        if pd := sys.modules.get("pandas"):
            if isinstance(value, pd.Interval):
                return {"pandas_interval": self.encode([value.left, value.right, value.closed])}
            if isinstance(value, pd.Period):
                return {"pandas_period": [value.ordinal, value.freqstr]}
        raise TypeError(f"a model file cannot hold {value!r}, of type {type(value).__name__}")

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if not (name := _NAMES.get(array.dtype)):
            raise TypeError(f"a model file cannot hold an array of {array.dtype}; use a list")
        # The order is kept because the last bits of a matrix product depend on it.
        order: Any = "F" if array.flags.fnc else "C"
        self.parts.append(array.astype(_STORED[name], copy=False).ravel(order).view(np.uint8).data)
        offset, self._size = self._size, self._size + array.nbytes
        self.is_plain &= np.count_nonzero(np.isfinite(array)) == array.size
        return {"dtype": name, "shape": array.shape, "order": order, "offset": offset}

    def _effect(self, effect: Effect | Offset) -> dict[str, Any]:
        kind, attributes = type(effect), {}
        for name, value in attributes_of(effect).items():
            try:
                attributes[name] = value if type(value) in _JSON else self.encode(value)
            except TypeError as error:
                raise TypeError(f"{error}; it is in {name!r} of {effect!r}") from None
        is_built_in = kind in BUILT_IN.values()
        if not is_built_in:
            self.classes.append(kind)
        content = {"class": kind.__name__, "attributes": attributes}
        return {"effect" if is_built_in else "user_effect": content}


class Decoder:
    """Effects are built under `rules`, which a model's settings decide."""

    def __init__(self, data: np.ndarray, classes: EffectClasses) -> None:
        self.data, self.classes, self.rules = data, classes, Rules()
        self._unread = len(data)

    def members(self, section: dict[str, Any]) -> dict[str, Any]:
        return {name: x if type(x) in _JSON else self.decode(x) for name, x in section.items()}

    def decode(self, value: Any) -> Any:
        if type(value) is list:
            return [item if type(item) in _JSON else self.decode(item) for item in value]
        if type(value) is not dict:
            return value
        ((tag, content),) = value.items()
        if tag in ("array", "scalar"):
            array = self._array(**content)
            return array if tag == "array" else array[()]
        if tag in ("effect", "user_effect"):
            kind = self.classes.find(content["class"], tag == "effect")
            return self.classes.build(kind, self.members(content["attributes"]), self.rules)
        if tag in ("pandas_interval", "pandas_period"):
            return _pandas_label(tag, self.decode(content))
        return _TAGS[tag][2](*self.decode(content))

    def _array(self, dtype: str, shape: list[int], order: Any, offset: int) -> np.ndarray:
        if dtype not in _DTYPES or not all(type(n) is int and 0 <= n < 2**31 for n in shape):
            raise ValueError(f"an array cannot have the type {dtype!r} and the shape {shape!r}")
        stored, count = _STORED[dtype], math.prod(shape)
        # Arrays must not each copy the same bytes, nor an empty one have vast other axes.
        self._unread -= count * stored.itemsize
        if self._unread < 0 or math.prod(filter(None, shape)) > len(self.data):
            raise ValueError("its arrays are larger than its data")
        flat = np.frombuffer(self.data, stored, count, offset)
        # The array that is most of the data keeps it, in place of a copy.
        is_most = 2 * flat.nbytes > len(self.data) and flat.flags.aligned
        return flat.astype(dtype, copy=not is_most).reshape(shape, order=order)
