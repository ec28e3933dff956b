"""What a benchmark is. asv and the side-by-side runner both read these definitions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

Data = SimpleNamespace


class Unavailable(Exception):
    """A program or data set that a case needs is not installed."""


@dataclass(frozen=True)
class Call:
    """Only `run` is timed; `answer` turns its result into the array that is checked."""

    run: Callable[[], Any]
    answer: Callable[[Any], Any] = lambda result: result


@dataclass(frozen=True)
class Script:
    """A peer in `external/`, which times itself in another process on these arrays."""

    file: str
    arrays: Mapping[str, Any]
    options: Mapping[str, Any] = field(default_factory=dict)


# A contender does its untimed preparation (imports, conversions) and says what to time.
Contender = Callable[[Data], Call | Script]


@dataclass(frozen=True)
class Accuracy:
    """An error measure (lower is better), and the conditions that tamfast's answer must meet."""

    name: str
    measure: Callable[[Data, Any], float]
    limit: float | None = None  # Our error is at most this.
    margin: float | None = None  # Our error exceeds the peer's by at most this fraction.
    agreement: float | None = None  # The answers differ by at most this, relative to the largest.


@dataclass(frozen=True)
class Speedup:
    """Be `factor` times faster than the quickest of `peers` (by default, of all)."""

    factor: float
    peers: tuple[str, ...] = ()
    or_share: float | None = None  # This share of the hardware limit also meets the target.
    allowance: float = 0.0  # Seconds that we may take on top.


@dataclass(frozen=True)
class Ceiling:
    """Stay under a time and an extra memory. With neither, only accuracy is judged."""

    seconds: float | None = None
    megabytes: float | None = None


@dataclass(frozen=True)
class Work:
    """The float64 operations and the bytes read that set the hardware limit."""

    flops: float = 0.0
    bytes_read: float = 0.0


@dataclass(frozen=True)
class Case:
    """One benchmark. `make_data` takes a scale for its row count: 1, or less in a smoke test."""

    name: str
    make_data: Callable[[float], Data]
    ours: Callable[[Data], Call]
    accuracy: Accuracy
    peers: Mapping[str, Contender] = field(default_factory=dict)
    targets: tuple[Speedup | Ceiling, ...] = (Ceiling(),)
    work: Callable[[Data], Work] | None = None
    budget: float = 1.5  # Seconds of repeats for each contender.
    # Variables that hold the peers to the same handicap; such a case gets its own process.
    environment: Mapping[str, str] = field(default_factory=dict)
