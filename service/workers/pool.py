"""The pool of worker processes, and who gets the next free one."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Self, TypeVar

from ..errors import Busy
from ..settings import Settings
from .worker import Worker, WorkerLost

T = TypeVar("T")
Item = TypeVar("Item")

CPU = "cpu"
_ABANDONED_SECONDS = 2
"""How long a task may go on after its caller has gone. Most end sooner than a new process would start."""
_REQUESTS_FOR_EACH_BATCH = 16
"""So that a steady stream of requests slows the batches down and does not stop them."""

_Waiters = deque[asyncio.Future[Worker]]


class WorkerPool:
    """Runs functions in worker processes: several for the CPU, and one for each card.

    A card thus runs one task at a time. Use the pool from one event loop. Workers die with the thread that started
    them, which must be that loop's.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._groups: dict[str, _DeviceWorkers] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        self._group(CPU)
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        workers = [worker for group in self._groups.values() for worker in group.workers]
        await asyncio.gather(*(worker.stop() for worker in workers))

    @property
    def waiting_requests(self) -> int:
        return sum(len(group.waiting_requests) for group in self._groups.values())

    def worker_count(self, device: str) -> int:
        return self._settings.workers if device == CPU else 1

    async def call(self, function: Callable[..., T], *args: Any, device: str = CPU) -> T:
        """Gives `function(*args)`, computed by one of the device's workers. This is called a request.

        Raises the function's own `Bf16CheckError`, `Busy` when the queue is full, and otherwise `WorkerLost`.
        """
        group = self._group(device)
        if not group.idle and self.waiting_requests >= self._settings.max_queued:
            raise Busy(
                f"{self.waiting_requests} requests are waiting, which is BF16CHECK_MAX_QUEUED. Try again shortly."
            )
        worker = await group.acquire(group.waiting_requests)
        work = worker.call(function, args, self._settings.max_check_seconds)
        return await self._finish_and_release(work, worker, group)

    async def call_batch(
        self, function: Callable[[Item], T], items: Sequence[Item], device: str
    ) -> Mapping[int, T | WorkerLost]:
        """Applies the function to one or more of the items, and gives what became of those, by their position.

        The others are still to do: a batch gives its worker back after a time slice. Waiting requests go first.
        """
        group = self._group(device)
        worker = await group.acquire(group.waiting_batches)
        work = worker.call_batch(function, items, self._settings.max_check_seconds)
        return await self._finish_and_release(work, worker, group)

    async def _finish_and_release(self, work: Coroutine[Any, Any, T], worker: Worker, group: "_DeviceWorkers") -> T:
        """Gives the work's result. The worker is released only when the work ends, even if the caller has gone."""

        def release(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            if not task.cancelled():
                task.exception()  # Or asyncio logs it as never retrieved.
            group.release(worker)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(release)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            asyncio.get_running_loop().call_later(_ABANDONED_SECONDS, task.cancel)
            raise

    def _group(self, device: str) -> "_DeviceWorkers":
        """Gives the device's workers, and starts them on first use."""
        if device not in self._groups:
            workers = [Worker(self._settings.threads) for _ in range(self.worker_count(device))]
            self._groups[device] = _DeviceWorkers(workers)
        return self._groups[device]


class _DeviceWorkers:
    """The workers of one device, and the callers that wait for them."""

    def __init__(self, workers: list[Worker]) -> None:
        self.workers = workers
        self.idle = list(workers)
        self.waiting_requests: _Waiters = deque()
        self.waiting_batches: _Waiters = deque()
        self._overtaking_requests = 0
        """How many requests in a row have gone before a waiting batch."""

    async def acquire(self, queue: _Waiters) -> Worker:
        """Gives an idle worker, or else waits for one in the given queue."""
        if self.idle:
            return self.idle.pop()
        waiter: asyncio.Future[Worker] = asyncio.Future()
        queue.append(waiter)
        try:
            return await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():  # A worker was handed over just as the caller left.
                self.release(waiter.result())
            elif waiter in queue:
                queue.remove(waiter)
            raise

    def release(self, worker: Worker) -> None:
        """Hands the worker to the next caller that waits, or else leaves it idle."""
        while queue := self._next_queue():
            waiter = queue.popleft()
            if waiter.cancelled():
                continue
            if queue is self.waiting_requests and self.waiting_batches:
                self._overtaking_requests += 1
            else:
                self._overtaking_requests = 0
            waiter.set_result(worker)
            return
        self.idle.append(worker)

    def _next_queue(self) -> _Waiters:
        """Gives the queue whose turn it is, which is empty only when both are."""
        if self._overtaking_requests >= _REQUESTS_FOR_EACH_BATCH:
            return self.waiting_batches or self.waiting_requests
        return self.waiting_requests or self.waiting_batches
