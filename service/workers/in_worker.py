"""What runs inside a worker process: its start, and the loop over a batch."""

import ctypes
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from threadpoolctl import threadpool_limits

from .children import die_with_parent

T = TypeVar("T")
Item = TypeVar("Item")

_SLICE_SECONDS = 0.1

_batch_position = ctypes.c_int()
"""The item that is being worked on, in memory that the parent can still read after a crash."""


def prepare_worker(parent: int, threads: int, batch_position: ctypes.c_int) -> None:
    """Sets up a new worker, given its parent's id, the threads that its kernels may use, and the shared position."""
    global _batch_position
    _batch_position = batch_position
    die_with_parent(parent)
    # Pebble's own handler is Python code, which never runs while a kernel spins in C.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # The server answers first, and the system kills a worker, not the server, when memory runs out.
    os.nice(5)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    from . import tasks  # noqa: F401  (Loads NumPy's BLAS, and spares the first check the wait.)

    threadpool_limits(threads)


def run_batch(function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """Gives the function's results for as many of the first items as fit in a time slice, and at least one.

    A small check takes less time than sending it to a worker, so several are sent at once.
    """
    deadline = time.monotonic() + _SLICE_SECONDS
    results = []
    for position, item in enumerate(items):
        _batch_position.value = position
        results.append(function(item))
        if time.monotonic() > deadline:
            break
    return results
