"""Worker processes. Whatever a task does to its worker, it costs that one task."""

import asyncio
import ctypes
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from pebble import ProcessExpired, ProcessPool
from threadpoolctl import threadpool_limits

from ..errors import Bf16CheckError, Busy
from ..settings import Settings
from .children import die_with_parent
from .futures import in_thread, settled
from .spawning import WorkerContext

T = TypeVar("T")
Item = TypeVar("Item")

CPU = "cpu"
_LONGEST_MESSAGE = 500
_SLICE_SECONDS = 0.1
_ABANDONED_SECONDS = 2
_START_SECONDS = 60
_UNKILLABLE_SECONDS = 10
"""Inside a driver's call even a killed process can linger. After this long it is left behind."""
_REQUESTS_FOR_EACH_SLICE = 16
"""So that a steady stream of requests slows a run down and does not stop it."""

_position = ctypes.c_int()
"""In a worker: the item that it is working on, in memory that the parent can still read after a crash."""


class WorkerLost(Bf16CheckError):
    """The task crashed, hung, ran out of memory or raised something unforeseen. Its worker has been replaced."""

    status = 503


class WorkerPool:
    """Several workers for the CPU, and one for each card, so that a card runs one check at a time.

    Use it from one event loop. Workers die with the thread that started them, which must be that loop's.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lanes: dict[str, _Lane] = {}
        self._calls: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        self._lane(CPU)
        return self

    async def __aexit__(self, *_: object) -> None:
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        await asyncio.gather(*(worker.stop() for lane in self._lanes.values() for worker in lane.workers))

    @property
    def waiting_requests(self) -> int:
        return sum(len(lane.requests) for lane in self._lanes.values())

    def width(self, device: str) -> int:
        return self._settings.workers if device == CPU else 1

    async def call(self, function: Callable[..., T], *args: Any, device: str = CPU) -> T:
        """Raises what the function raises on purpose, `Busy` when the queue is full, and otherwise `WorkerLost`."""
        lane = self._lane(device)
        if not lane.idle and (waiting := self.waiting_requests) >= self._settings.max_queued:
            raise Busy(f"{waiting} requests are waiting, which is BF16CHECK_MAX_QUEUED. Try again shortly.")
        worker = await lane.take(lane.requests)
        return await self._hold(lane, worker, worker.call(function, args, self._settings.max_check_seconds))

    async def call_each(
        self, function: Callable[[Item], T], items: Sequence[Item], device: str
    ) -> Mapping[int, T | WorkerLost]:
        """A run's share of a worker: what became of one or more of the items, by position. The rest are still to do.

        A waiting `call` goes first, and the worker is given back after a time slice.
        """
        lane = self._lane(device)
        worker = await lane.take(lane.runs)
        return await self._hold(lane, worker, worker.call_each(function, items, self._settings.max_check_seconds))

    async def _hold(self, lane: "_Lane", worker: "_Worker", work: Coroutine[Any, Any, T]) -> T:
        """The worker stays taken until its task has ended, even if the caller has gone."""

        def give_back(call: asyncio.Task[T]) -> None:
            self._calls.discard(call)
            _ = call.cancelled() or call.exception()  # Or asyncio logs it as never retrieved.
            lane.give_back(worker)

        call = asyncio.create_task(work)
        self._calls.add(call)
        call.add_done_callback(give_back)
        try:
            return await asyncio.shield(call)
        except asyncio.CancelledError:
            # Most tasks end sooner than a new process starts. The others are killed.
            asyncio.get_running_loop().call_later(_ABANDONED_SECONDS, call.cancel)
            raise

    def _lane(self, device: str) -> "_Lane":
        if device not in self._lanes:
            self._lanes[device] = _Lane([_Worker(self._settings.threads) for _ in range(self.width(device))])
        return self._lanes[device]


class _Lane:
    """The workers of one device, and who waits for them."""

    def __init__(self, workers: list["_Worker"]) -> None:
        self.workers, self.idle = workers, list(workers)
        self.requests: deque[asyncio.Future[_Worker]] = deque()
        self.runs: deque[asyncio.Future[_Worker]] = deque()
        self._requests_served = 0

    async def take(self, queue: "deque[asyncio.Future[_Worker]]") -> "_Worker":
        if self.idle:
            return self.idle.pop()
        turn: asyncio.Future[_Worker] = asyncio.Future()
        queue.append(turn)
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.give_back(turn.result())
            elif turn in queue:
                queue.remove(turn)
            raise

    def give_back(self, worker: "_Worker") -> None:
        is_runs_turn = self._requests_served >= _REQUESTS_FOR_EACH_SLICE
        while queue := (self.runs or self.requests) if is_runs_turn else (self.requests or self.runs):
            if not (turn := queue.popleft()).cancelled():
                self._requests_served = self._requests_served + 1 if queue is self.requests and self.runs else 0
                turn.set_result(worker)
                return
        self.idle.append(worker)


class _Worker:
    """A Pebble pool of one process. A larger one breaks as a whole when an idle process is killed."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._context = WorkerContext()
        self._position = self._context.RawValue("i")
        self._joined: Future[None] | None = None
        self._pool = self._started()

    def _started(self) -> ProcessPool:
        arguments = (os.getpid(), self._threads, self._position)
        pool = ProcessPool(1, initializer=_prepare_worker, initargs=arguments, context=self._context)
        pool.schedule(os.getpid)  # Pebble starts its process with the first task.
        return pool

    async def call_each(
        self, function: Callable[[Item], T], items: Sequence[Item], seconds: float
    ) -> Mapping[int, T | WorkerLost]:
        self._position.value = 0
        try:
            return dict(enumerate(await self.call(_work_through, (function, items), seconds)))
        except WorkerLost as loss:
            return {self._position.value: loss}

    async def stop(self) -> None:
        self._pool.stop()  # type: ignore[no-untyped-call]
        # A cancelled stop leaves its join running, and a second one beside it would close the same pipes again.
        self._joined = self._joined or in_thread(self._pool.join)
        with suppress(TimeoutError):
            await asyncio.wait_for(settled(self._joined), _UNKILLABLE_SECONDS)

    async def call(self, function: Callable[..., T], args: tuple[Any, ...], seconds: float) -> T:
        try:
            try:
                return await self._attempt(function, args, seconds)
            except BrokenProcessPool:
                # The process died while it was idle, which is no fault of this task.
                await self._restart()
                return await self._attempt(function, args, seconds)
        except Bf16CheckError:
            raise
        except asyncio.CancelledError:
            self._pool.stop()  # type: ignore[no-untyped-call]  # The next task finds it inactive, and starts a new one.
            raise
        except Exception as error:
            # A new process also mends what cannot be seen from here, such as a dead CUDA context.
            await self._restart()
            raise WorkerLost(_describe(error, seconds)) from error

    async def _attempt(self, function: Callable[..., T], args: tuple[Any, ...], seconds: float) -> T:
        if not self._pool.active:
            await self._restart()
        answer = asyncio.wrap_future(self._pool.schedule(function, args, timeout=seconds))
        # Pebble tells of a timeout only once the process is dead.
        return await asyncio.wait_for(answer, seconds + _START_SECONDS + _UNKILLABLE_SECONDS)

    async def _restart(self) -> None:
        await self.stop()
        self._pool, self._joined = self._started(), None


def _describe(error: Exception, seconds: float) -> str:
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


def _work_through(function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """Small checks take less time than the trip to a worker, so several share one."""
    deadline, results = time.monotonic() + _SLICE_SECONDS, []
    for _position.value, item in enumerate(items):
        results.append(function(item))
        if time.monotonic() > deadline:
            break
    return results


def _prepare_worker(parent: int, threads: int, position: ctypes.c_int) -> None:
    global _position
    _position = position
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
