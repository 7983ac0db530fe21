"""Work that may never end, such as a call into a sick driver."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Starts the work in a new thread, and gives its future. Unlike an executor's, the thread never delays an exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


async def result_of(future: Future[T]) -> T:
    """Gives a thread's result, without blocking the event loop."""
    # Wrapping a future that is done would cost a turn of the event loop on every poll.
    return future.result() if future.done() else await asyncio.wrap_future(future)
