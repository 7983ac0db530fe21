"""Work on large tensors that a second thread can take. NumPy and hashlib release the interpreter's lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WORTH_A_THREAD = 2**20


def may_use_threads() -> bool:
    """Says False where this process is to keep to one thread, as a worker may be."""
    return os.environ.get("OMP_NUM_THREADS") != "1"


def map_one_ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, but computes the next value on another thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:
        pending = None
        for item in items:
            previous, pending = pending, thread.submit(function, item)
            if previous:
                yield previous.result()
        if pending:
            yield pending.result()


def in_two_halves(work: Callable[[slice], None], length: int) -> None:
    """Calls `work` on each half of a range, on two threads if that may be and is worth it."""
    if length < _WORTH_A_THREAD or not may_use_threads():
        work(slice(0, length))
        return
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(work, slice(0, length // 2))
        work(slice(length // 2, length))
        first.result()
