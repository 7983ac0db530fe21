"""One worker process, as its parent sees it. Whatever a task does to the process, it costs that one task."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any, TypeVar

from pebble import ProcessExpired, ProcessPool

from ..errors import Bf16CheckError
from .futures import in_thread, result_of
from .in_worker import prepare_worker, run_batch
from .spawning import WorkerContext

T = TypeVar("T")
Item = TypeVar("Item")

_LONGEST_MESSAGE = 500
_START_SECONDS = 60
_UNKILLABLE_SECONDS = 10
"""Inside a driver's call even a killed process can linger. After this long it is left behind."""


class WorkerLost(Bf16CheckError):
    """The task crashed, hung, ran out of memory or raised something unforeseen. Its worker has been replaced."""

    status = 503


class Worker:
    """Runs one task at a time in a process of its own, and replaces the process when it is lost.

    It is a Pebble pool of one process, since a larger one breaks as a whole when an idle process is killed.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._context = WorkerContext()
        self._batch_position = self._context.RawValue("i")
        self._joining: Future[None] | None = None
        self._start()

    async def call(self, function: Callable[..., T], args: tuple[Any, ...], seconds: float) -> T:
        """Gives `function(*args)` within the seconds. Raises the function's own `Bf16CheckError`, or `WorkerLost`."""
        try:
            return await self._call_in_live_process(function, args, seconds)
        except Bf16CheckError:
            raise
        except asyncio.CancelledError:
            self._kill()  # The next task finds the pool inactive, and starts a new one.
            raise
        except Exception as error:
            # A new process also mends what cannot be seen from here, such as a dead CUDA context.
            await self._restart()
            raise WorkerLost(_describe_loss(error, seconds)) from error

    async def call_batch(
        self, function: Callable[[Item], T], items: Sequence[Item], seconds: float
    ) -> Mapping[int, T | WorkerLost]:
        """Gives the results for the first items by position, or else only the item on which the process was lost."""
        self._batch_position.value = 0
        try:
            results = await self.call(run_batch, (function, items), seconds)
        except WorkerLost as loss:
            return {self._batch_position.value: loss}
        return dict(enumerate(results))

    async def stop(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(result_of(self._kill()), _UNKILLABLE_SECONDS)

    def _kill(self) -> Future[None]:
        """Starts to end the process, and gives the future of its end. Pebble ends it in `join`, not in `stop`."""
        self._pool.stop()  # type: ignore[no-untyped-call]
        # A cancelled stop leaves its join running, and a second one beside it would close the same pipes again.
        if self._joining is None:
            self._joining = in_thread(self._pool.join)
        return self._joining

    def _start(self) -> None:
        arguments = (os.getpid(), self._threads, self._batch_position)
        self._pool = ProcessPool(1, initializer=prepare_worker, initargs=arguments, context=self._context)
        self._joining = None
        self._pool.schedule(os.getpid)  # Pebble starts its process with the first task.

    async def _restart(self) -> None:
        await self.stop()
        self._start()

    async def _call_in_live_process(self, function: Callable[..., T], args: tuple[Any, ...], seconds: float) -> T:
        try:
            return await self._attempt(function, args, seconds)
        except BrokenProcessPool:
            # The process died while it was idle, which is no fault of this task.
            await self._restart()
            return await self._attempt(function, args, seconds)

    async def _attempt(self, function: Callable[..., T], args: tuple[Any, ...], seconds: float) -> T:
        if not self._pool.active:
            await self._restart()
        scheduled = self._pool.schedule(function, args, timeout=seconds)
        # Pebble tells of a timeout only once the process is dead, which may be never.
        longest_wait = seconds + _START_SECONDS + _UNKILLABLE_SECONDS
        return await asyncio.wait_for(asyncio.wrap_future(scheduled), longest_wait)


def _describe_loss(error: Exception, seconds: float) -> str:
    if isinstance(error, TimeoutError):
        return f"The work took longer than BF16CHECK_MAX_CHECK_SECONDS ({seconds:g}) and was stopped."
    if isinstance(error, MemoryError):
        return f"The worker ran out of memory. {str(error)[:_LONGEST_MESSAGE]}".strip()
    if isinstance(error, ProcessExpired) and error.exitcode == -signal.SIGKILL:
        return "The worker was killed (SIGKILL), most likely for running out of memory."
    if isinstance(error, ProcessExpired) and error.exitcode < 0:
        return f"The worker crashed: {signal.strsignal(-error.exitcode)}."
    if isinstance(error, ProcessExpired | BrokenProcessPool):
        return "The worker ended without an answer."
    return f"The worker raised {type(error).__name__}: {str(error)[:_LONGEST_MESSAGE]}"
