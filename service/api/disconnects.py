"""Stops work whose client has left."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

T = TypeVar("T")


async def while_connected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Gives the work's result, or cancels it and raises ClientDisconnect when the client leaves.

    Call it once the body has been read, as it discards what is left of that.
    """
    working, leaving = asyncio.create_task(work), asyncio.create_task(_disconnect(request))
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        working.cancel()
        await asyncio.wait([working])  # The caller is about to remove what it works on.
    if working.cancelled():
        raise ClientDisconnect
    return working.result()


async def _disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def in_stoppable_thread(work: Callable[[Callable[[int], None]], T]) -> T:
    """Gives the result of `work(on_progress)` from a thread.

    No thread can be stopped from outside, so `on_progress` raises once this coroutine has been cancelled.
    """
    is_abandoned = threading.Event()

    def on_progress(_: int) -> None:
        if is_abandoned.is_set():
            raise ClientDisconnect

    try:
        return await run_in_threadpool(work, on_progress)
    finally:
        is_abandoned.set()
