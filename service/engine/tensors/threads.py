"""Work on large tensors that a second thread can take. NumPy and hashlib release the interpreter's lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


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
