"""How checks tell the pytest plugin their results, and learn its seed. It imports nothing but Python's own modules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..engine.verdict.result import Result

Listener = Callable[["Result", bool], None]
"""Takes a Result, and whether its caller gets an exception unless it passed."""

# The last one counts, since a test may run a pytest session of its own.
_recordings: list[tuple[Listener, int]] = []


def record(results: Iterable[Result], *, raises: bool = False) -> None:
    """Takes the final Results of one call, and passes them on. Outside `recording` it does nothing.

    `raises` says that the call raises unless they pass. A test that passes all the same has then caught that exception.
    """
    if _recordings:
        listener, _ = _recordings[-1]
        for result in results:
            listener(result, raises)


def default_seed() -> int:
    """Gives the seed of a call that states none: that of `--bf16check-seed`, or 0."""
    return _recordings[-1][1] if _recordings else 0


@contextmanager
def recording(listener: Listener, seed: int) -> Iterator[None]:
    """Within the block, and in every thread, `record` calls the listener and `default_seed` gives the seed."""
    _recordings.append((listener, seed))
    try:
        yield
    finally:
        _recordings.remove((listener, seed))
