"""Python threads that run `nogil` kernels, with BLAS held to one thread beneath them."""

import functools
import itertools
import operator
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ContextDecorator, contextmanager
from typing import Any

# Costs are rough single-thread times in nanoseconds, worked out from shapes and never measured,
# so that the same input is always split the same way.
WORTH_A_THREAD = 150_000
# A kernel call cannot be interrupted, so work is handed over in slices of about this cost.
_SLICE = 30_000_000

MOST_THREADS = 1024

_chosen_threads: int | None = None
_inside_task = threading.local()


def set_num_threads(n_threads: int | None) -> None:
    """Use at most `n_threads` threads in each call from now on; None restores the default.

    The default is the number of CPUs that the process may run on, or ``OMP_NUM_THREADS`` if
    that is lower.
    """
    global _chosen_threads
    if n_threads is not None and operator.index(n_threads) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n_threads}")
    _chosen_threads = n_threads and operator.index(n_threads)


def get_num_threads() -> int:
    """The most threads that a call uses."""
    if getattr(_inside_task, "is_guest", False):
        return 1
    if _chosen_threads is not None:
        return _chosen_threads
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, int(limit)) if limit.isdecimal() and int(limit) > 0 else cpus


@functools.cache
def blas_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SingleThreadedBlas(ContextDecorator):
    """The limit is process-wide, so the first user sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: list[int] = []
        self._limits: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                # Several times quicker than `limit`, which describes each library anew.
                libraries = blas_controller().lib_controllers
                self._limits = [(library, library.num_threads) for library in libraries]
                for library in libraries:
                    library.set_num_threads(1)
            self._users.append(threading.get_ident())

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users.remove(threading.get_ident())
            if not self._users:
                self._restore()

    def _restore(self) -> None:
        for library, n_threads in self._limits:
            library.set_num_threads(n_threads)

    def forget_other_threads(self) -> None:
        """Only the forking thread lives on in a child."""
        self._lock = threading.Lock()
        held = bool(self._users)
        self._users = [user for user in self._users if user == threading.get_ident()]
        if held and not self._users:
            self._restore()


_guard = _SingleThreadedBlas()


def single_threaded_blas() -> _SingleThreadedBlas:
    """A context manager and decorator that holds BLAS to one thread.

    Unlike ``threadpoolctl.threadpool_limits`` it may be entered from several threads at once.
    """
    return _guard


@contextmanager
def own_thread_only() -> Iterator[None]:
    """Keeps this thread's calls on it, for a task in another scheduler's pool."""
    before, _inside_task.is_guest = getattr(_inside_task, "is_guest", False), True
    try:
        with _guard:
            yield
    finally:
        _inside_task.is_guest = before


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # Workers start only when every existing one is busy, so the ceiling costs nothing.
    return ThreadPoolExecutor(max_workers=MOST_THREADS, thread_name_prefix="tamfast")


def _after_fork() -> None:
    _pool.cache_clear()
    _guard.forget_other_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Split:
    """The items start..stop, shared evenly among as many threads as their `cost` is worth.

    Thread `slot` owns ``edges[slot]..edges[slot + 1]``. A slice has at least `grain` items.
    """

    def __init__(
        self,
        start: int,
        stop: int,
        cost: float,
        *,
        grain: int = 1,
        most_threads: int = MOST_THREADS,
    ) -> None:
        size = stop - start
        worth = min(int(cost // WORTH_A_THREAD), size // grain, most_threads)
        self.n_threads = min(worth, get_num_threads()) if worth > 1 else 1
        self.edges = [start + size * slot // self.n_threads for slot in range(self.n_threads + 1)]
        self._slice = max(int(size * _SLICE / max(cost, _SLICE)), grain)
        self._is_light = cost < WORTH_A_THREAD

    def run(self, work: Callable[[int, int, int], object]) -> None:
        """Calls ``work(slot, start, stop)`` on every slice, each slot's slices in order.

        An error or Ctrl-C stops all threads after their current slice, and is raised here.
        """
        if self._is_light:
            work(0, self.edges[0], self.edges[1])
            return
        failed = threading.Event()
        nested = getattr(_inside_task, "active", False)

        def task(slot: int) -> None:
            start, stop = self.edges[slot : slot + 2]
            _inside_task.active = nested or self.n_threads > 1
            try:
                for first, last in itertools.pairwise([*range(start, stop, self._slice), stop]):
                    if not failed.is_set():
                        work(slot, first, last)
            except BaseException:
                failed.set()
                raise
            finally:
                _inside_task.active = nested

        n_own = self.n_threads if nested else 1
        futures = []
        with _guard:
            try:
                for slot in range(n_own, self.n_threads):
                    futures.append(_pool().submit(task, slot))
                for slot in range(n_own):
                    task(slot)
                # A share whose worker has not woken yet is done here, to the same bits.
                for slot, future in enumerate(futures, n_own):
                    if future.cancel():
                        task(slot)
                for future in futures:
                    if not future.cancelled():
                        future.result()
            except BaseException:
                failed.set()
                wait([future for future in futures if not future.cancel()])
                raise


def run_split(n_items: int, cost: float, work: Callable[[int, int, int], object]) -> None:
    """`Split.run` for a kernel, which cannot import this layer."""
    Split(0, n_items, cost).run(work)


def map_in_threads(function: Callable[[Any], Any], items: list[Any], cost: float) -> list[Any]:
    """``[function(item) for item in items]``, in threads if the total `cost` is worth them."""
    results: list[Any] = [None] * len(items)

    def work(slot: int, start: int, stop: int) -> None:
        results[start:stop] = [function(item) for item in items[start:stop]]

    Split(0, len(items), cost).run(work)
    return results
