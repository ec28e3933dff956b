"""The extra resident memory of one call, from Linux's high-water mark."""

import ctypes
import gc
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def extra_megabytes(run: Callable[[], Any]) -> float | None:
    if sys.platform != "linux":
        return None
    gc.collect()
    # Otherwise the call could reuse freed pages that are still resident, and seem to need none.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the mark.
    except OSError:
        return None
    before = _status_bytes("VmRSS")
    run()
    return (_status_bytes("VmHWM") - before) / 1e6


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
