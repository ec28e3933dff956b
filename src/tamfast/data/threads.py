"""Python threads that run `nogil` kernels, with BLAS held to one thread beneath them."""

import functools
import itertools
import operator
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, contextmanager, nullcontext
from typing import Any

from .._kernels.workers import Task, Worker
from .memory import reuse_work_space
from .progress import Advance

Work = Callable[[int, int, int], object]

# Costs are rough single-thread times in nanoseconds, worked out from shapes and never measured,
# so that the same input is always split the same way.
WORTH_A_THREAD = 150_000
# A compiled `Task` needs no GIL, so each of two threads repays itself sooner.
WORTH_A_TASK = 25_000
# A kernel call cannot be interrupted, so work is handed over in slices of about this cost.
_SLICE = 30_000_000

MOST_THREADS = 1024

_chosen_threads: int | None = None
_inside_task = threading.local()
_idle_workers: list[Worker] = []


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


@functools.cache
def _no_libraries() -> Any:
    return blas_controller().select(user_api=[])


def _set_limits(limits: list[tuple[Any, int]]) -> None:
    """Several times quicker than `limit`, which describes each library anew.

    threadpoolctl ignores other threads once one has set a limit, until it leaves a `limit` block.
    """
    with _no_libraries().limit():
        for library, n_threads in limits:
            library.set_num_threads(n_threads)


class _SingleThreadedBlas(ContextDecorator):
    """The limit is process-wide, so the first user sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: list[int] = []
        self._limits: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                libraries = blas_controller().lib_controllers
                self._limits = [(library, library.num_threads) for library in libraries]
                _set_limits([(library, 1) for library in libraries])
            self._users.append(threading.get_ident())

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users.remove(threading.get_ident())
            if not self._users:
                _set_limits(self._limits)

    def forget_other_threads(self) -> None:
        """Only the forking thread lives on in a child."""
        self._lock = threading.Lock()
        held = bool(self._users)
        self._users = [user for user in self._users if user == threading.get_ident()]
        if held and not self._users:
            _set_limits(self._limits)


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


def _borrow_worker() -> Worker:
    try:
        return _idle_workers.pop()
    except IndexError:
        worker = Worker()
        threading.Thread(target=worker.serve, name="tamfast", daemon=True).start()
        return worker


def _after_fork() -> None:
    _idle_workers.clear()
    _guard.forget_other_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Split:
    """The items start..stop, shared evenly among as many threads as their `cost` is worth.

    Thread `slot` owns ``edges[slot]..edges[slot + 1]``. A slice is a multiple of `grain` items.
    `is_compiled` says that the work will be a `Task`.
    """

    def __init__(
        self,
        start: int,
        stop: int,
        cost: float,
        *,
        grain: int = 1,
        most_threads: int = MOST_THREADS,
        is_compiled: bool = False,
    ) -> None:
        size = stop - start
        # Threads are started one by one, so a short task's best count grows as its cost's root.
        worth = (2 * cost / WORTH_A_TASK) ** 0.5 if is_compiled else cost / WORTH_A_THREAD
        worth = min(int(worth), size // grain, most_threads)
        self.n_threads = n = min(worth, get_num_threads()) if worth > 1 else 1
        self.edges = [start + size * slot // n for slot in range(n + 1)] if n > 1 else [start, stop]
        self._cost, self._grain = cost, grain

    def run(self, work: Work, progress: Advance | None = None) -> None:
        """Calls ``work(slot, start, stop)`` on every slice, each slot's slices in order.

        An error or Ctrl-C stops all threads after their current slice, and is raised here.
        """
        if self.n_threads == 1 and self._cost < WORTH_A_THREAD and progress is None:
            work(0, *self.edges)
            return
        reuse_work_space()
        if isinstance(work, Task) and self._cost <= _SLICE and progress is None:
            with _guard if work.calls_blas else nullcontext():
                self._share(work, [])
        else:
            with _guard:
                self._run_in_slices(work, progress)

    def _run_in_slices(self, work: Work, progress: Advance | None) -> None:
        size = self.edges[-1] - self.edges[0]
        step = (int(size * _SLICE / max(self._cost, _SLICE)) // self._grain + 1) * self._grain
        failures: list[bool] = []
        nested = getattr(_inside_task, "active", False)

        def in_slices(slot: int, start: int, stop: int) -> None:
            _inside_task.active = nested or self.n_threads > 1
            try:
                for first, last in itertools.pairwise([*range(start, stop, step), stop]):
                    if not failures:
                        work(slot, first, last)
                        if progress:
                            progress(last - first)
            except BaseException:
                failures.append(True)
                raise
            finally:
                _inside_task.active = nested

        self._share(in_slices, failures)

    def _share(self, work: Work, failures: list[bool]) -> None:
        edges, workers = self.edges, []
        n_own = self.n_threads if getattr(_inside_task, "active", False) else 1
        try:
            for slot in range(n_own, self.n_threads):
                workers.append(_borrow_worker())
                workers[-1].post(work, slot, edges[slot], edges[slot + 1])
            for slot in range(n_own):
                work(slot, edges[slot], edges[slot + 1])
            for worker in workers:
                worker.join()
        except BaseException:
            failures.append(True)
            for worker in workers:
                worker.abandon()
            _idle_workers.extend(workers)
            raise
        _idle_workers.extend(workers)


def run_split(n_items: int, cost: float, work: Work) -> None:
    """`Split.run` for a kernel, which cannot import this layer."""
    Split(0, n_items, cost, is_compiled=isinstance(work, Task)).run(work)


def map_in_threads(function: Callable[[Any], Any], items: list[Any], cost: float) -> list[Any]:
    """``[function(item) for item in items]``, in threads if the total `cost` is worth them."""
    results: list[Any] = [None] * len(items)

    def work(slot: int, start: int, stop: int) -> None:
        results[start:stop] = [function(item) for item in items[start:stop]]

    Split(0, len(items), cost).run(work)
    return results
