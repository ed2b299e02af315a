"""Threads that help with CPU launches. Warp has none of its own, but its launches release the GIL."""

import os
import queue
import threading
from collections.abc import Callable

_STACK_BYTES = 16 << 20


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Job:
    def __init__(self, function: Callable[[], None]) -> None:
        self.function: Callable[[], None] | None = function
        self.error: BaseException | None = None


class _Pool:
    def __init__(self) -> None:
        self.calls: queue.SimpleQueue[tuple[_Job, threading.Lock]] = queue.SimpleQueue()
        self.size = 0
        self._growing = threading.Lock()

    def grow(self, size: int) -> None:
        with self._growing:
            # A kernel keeps its arrays on the stack, and some platforms give threads little.
            previous = threading.stack_size(_STACK_BYTES)
            try:
                while self.size < size:
                    threading.Thread(target=self._serve, name=f"warpenvs-{self.size}", daemon=True).start()
                    self.size += 1
            finally:
                threading.stack_size(previous)

    def _serve(self) -> None:
        while True:
            _help(*self.calls.get())


def _help(job: _Job, busy: threading.Lock) -> None:
    with busy:
        try:
            if (function := job.function) is not None:
                function()
        except BaseException as error:
            job.error = error


_pool = _Pool()


def _forget_threads() -> None:
    """A forked child has none of its parent's threads."""
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def run_together(function: Callable[[], None], threads: int) -> None:
    """Call `function` here and on up to `threads - 1` helpers, and wait for the calls that began.

    The calls must share the work among themselves: a helper that wakes after this thread has finished does nothing.
    """
    if _pool.size < threads - 1:
        _pool.grow(threads - 1)
    job = _Job(function)
    helpers = [threading.Lock() for _ in range(threads - 1)]
    try:
        for busy in helpers:
            _pool.calls.put((job, busy))
        function()
    finally:
        # Even after Ctrl-C, nothing may still be writing to the state once this returns.
        job.function = None
        for busy in helpers:
            with busy:
                pass
    if job.error is not None:
        raise job.error
