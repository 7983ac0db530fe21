"""Work that may never end, such as a call into a sick driver."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one never holds up the interpreter's exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def settle() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=settle, daemon=True).start()
    return future


async def settled(future: Future[T]) -> T:
    # Wrapping a future that is done would cost a turn of the event loop on every poll.
    return future.result() if future.done() else await asyncio.wrap_future(future)
