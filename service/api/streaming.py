"""Large bodies in and out, without holding up the event loop."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

_BATCH_BYTES = 2**22
_BATCHES_AHEAD = 4
"""Enough that the event loop and a thread ride out each other's pauses."""

# glibc gives freed memory back to the system beyond twice the largest block that it has freed. Freeing a large one
# here keeps each batch from being given back and faulted in again.
bytes(_BATCHES_AHEAD * _BATCH_BYTES)


async def peek(request: Request, size: int) -> tuple[bytes, Request]:
    """Gives the body's first `size` bytes or more, if it has them, and a request that still yields the whole body."""
    head, has_more = bytearray(), True
    while has_more and len(head) < size:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        head += message.get("body", b"")
        has_more = message.get("more_body", False)
    unread = [{"type": "http.request", "body": (taken := bytes(head)), "more_body": has_more}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return taken, Request(request.scope, receive)


async def hand_to_thread(chunks: AsyncIterator[bytes], consume: Callable[[list[bytes]], None]) -> None:
    """Passes the body in batches, in order, to a consumer on another thread while more arrives.

    There is always a last batch, even an empty one.
    """
    batch: list[bytes] = []
    batch_bytes = 0
    queued: deque[asyncio.Future[None]] = deque()
    # Always the same thread, as the allocator keeps memory for each.
    with ThreadPoolExecutor(1) as thread:
        try:
            async for chunk in chunks:
                batch.append(chunk)
                batch_bytes += len(chunk)
                if batch_bytes >= _BATCH_BYTES:
                    queued.append(asyncio.wrap_future(thread.submit(consume, batch)))
                    batch, batch_bytes = [], 0
                    if len(queued) == _BATCHES_AHEAD:
                        await queued.popleft()
            queued.append(asyncio.wrap_future(thread.submit(consume, batch)))
            while queued:
                await queued.popleft()
        finally:
            # After a failure or a disconnect: the caller is about to close what the thread writes to.
            await asyncio.gather(*queued, return_exceptions=True)


class FinishedFileResponse(StreamingResponse):
    """A finished file with its length, so that a client cannot take a response that broke off for a whole one.

    Unlike a `FileResponse`, it reads the next chunks while it sends one.
    """

    def __init__(self, path: Path, media_type: str, headers: Mapping[str, str], resources: AsyncExitStack) -> None:
        """Takes a file and the `resources` that keep it, which are released when the response ends in any way."""
        self._path, self._resources = path, resources
        super().__init__(self._chunks(), 200, {"Content-Length": str(path.stat().st_size), **headers}, media_type)

    async def _chunks(self) -> AsyncIterator[bytes]:
        file = self._resources.enter_context(self._path.open("rb"))
        thread = self._resources.enter_context(ThreadPoolExecutor(1))  # It ends before the file is closed.
        start_reading = partial(asyncio.get_running_loop().run_in_executor, thread, file.read, _BATCH_BYTES)
        queued = deque(start_reading() for _ in range(_BATCHES_AHEAD // 2))
        while chunk := await queued.popleft():
            queued.append(start_reading())
            yield chunk

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._resources:
            await super().__call__(scope, receive, send)
