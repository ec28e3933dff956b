"""Best-of-several timing. It imports only the standard library, so any environment can use it."""

import gc
import time
from collections.abc import Callable
from typing import Any


def wait_until_idle(timeout: float = 2.0) -> None:
    """Let the last contender's BLAS and OpenMP threads stop spinning."""
    deadline = time.perf_counter() + timeout
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(0.03)
        if time.process_time() - used < 0.003:
            return


def best_time(run: Callable[[], Any], budget: float) -> tuple[float, Any]:
    """Repeat for `budget` seconds; return the best time and the last result.

    The first run is the warm-up, and stands alone only if it uses up the budget.
    """
    gc.collect()
    wait_until_idle()
    best, deadline = float("inf"), time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        result = run()
        end = time.perf_counter()
        best = min(best, end - start)
        if end >= deadline:
            return best, result
        del result  # Freeing it is not part of the next run.
