"""Handing work to another thread in a microsecond or two.

An executor takes about 100, more than many a pass: its threads sleep between jobs, queue for the
GIL, and are often woken on the caller's own core. These stay awake for a moment, and run a compiled
`Task` without the GIL.
"""
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock,
                               PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock,
                               PyThread_type_lock)
from cython cimport final


cdef extern from * nogil:
    """
    #ifdef _WIN32
    __declspec(dllimport) int __stdcall SwitchToThread(void);
    #define sched_yield SwitchToThread
    #else
    #include <sched.h>
    #endif
    """
    int sched_yield()
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)

cdef enum:
    # About 0.3 ms, enough for the Python between two passes of a fit, and 0.1 ms.
    IDLE_TRIES = 1000
    CALLER_TRIES = 4000


cdef bint take_soon(PyThread_type_lock lock, bint is_idle) noexcept nogil:
    """Only an idle thread gives way: on a busy machine that costs it milliseconds."""
    for _ in range(IDLE_TRIES if is_idle else CALLER_TRIES):
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return True
        if is_idle:
            sched_yield()
    return False


cdef class Task:
    """Work for `Split.run` that needs no GIL. It keeps alive whatever it points to."""

    cdef int run(self, ptrdiff_t slot, ptrdiff_t start, ptrdiff_t stop) except -1 nogil:
        return 0

    def __call__(self, ptrdiff_t slot, ptrdiff_t start, ptrdiff_t stop):
        with nogil:
            self.run(slot, start, stop)


@final
cdef class PythonTask(Task):
    cdef object work

    def __init__(self, work):
        self.work = work

    cdef int run(self, ptrdiff_t slot, ptrdiff_t start, ptrdiff_t stop) except -1 nogil:
        with gil:
            self.work(slot, start, stop)
        return 0


@final
cdef class Worker:
    """One thread calls `serve`. Another calls `post`, and then `join` or `abandon`."""
    # Each lock is a signal: held until the event, and taken again by whoever acts on it.
    cdef PyThread_type_lock posted, done
    cdef Task task
    cdef ptrdiff_t slot, start, stop
    cdef object error

    def __cinit__(self):
        self.posted, self.done = PyThread_allocate_lock(), PyThread_allocate_lock()
        if self.posted == NULL or self.done == NULL:
            raise MemoryError
        PyThread_acquire_lock(self.posted, WAIT_LOCK)
        PyThread_acquire_lock(self.done, WAIT_LOCK)

    def __dealloc__(self):
        if self.posted != NULL and self.done != NULL:
            PyThread_free_lock(self.posted)
            PyThread_free_lock(self.done)

    def serve(self):
        while True:
            try:
                with nogil:
                    while True:
                        if not take_soon(self.posted, True):
                            PyThread_acquire_lock(self.posted, WAIT_LOCK)
                        self.task.run(self.slot, self.start, self.stop)
                        PyThread_release_lock(self.done)
            except BaseException as error:
                self.error = error
                PyThread_release_lock(self.done)

    def post(self, work, ptrdiff_t slot, ptrdiff_t start, ptrdiff_t stop):
        self.task = work if isinstance(work, Task) else PythonTask(work)
        self.slot, self.start, self.stop = slot, start, stop
        PyThread_release_lock(self.posted)

    def join(self):
        """Waits, and raises the task's error. A task not yet begun is run on this thread."""
        cdef bint is_done
        task = self.task
        if PyThread_acquire_lock(self.posted, NOWAIT_LOCK):
            self.task = None
            return task(self.slot, self.start, self.stop)
        with nogil:
            is_done = take_soon(self.done, False)
        while not is_done:
            PyErr_CheckSignals()
            with nogil:
                is_done = PyThread_acquire_lock_timed(self.done, 20_000, False)
        error, self.error, self.task = self.error, None, None
        if error is not None:
            raise error

    def abandon(self):
        """Withdraws the task or waits for its end, if there is one."""
        if self.task is not None and not PyThread_acquire_lock(self.posted, NOWAIT_LOCK):
            with nogil:
                PyThread_acquire_lock(self.done, WAIT_LOCK)
        self.error = self.task = None
