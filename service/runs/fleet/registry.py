"""The workers that a server has seen, and which of them are alive.

They are kept in the history. Were they in Redis alone, its restart would let a run pass on fewer hosts.
"""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import ValidationError
from redis.asyncio import Redis

from ...engine.devices.models import Cuda, Cudnn
from ...errors import Bf16CheckError, InvalidInput
from ..history import History
from ..hosts import Host, HostList, HostLost
from . import broker
from .timeouts import Timeouts, milliseconds

_log = logging.getLogger(__name__)


@dataclass
class WorkerState:
    """What a worker's last heartbeat said, and when."""

    host: Host
    heard_at: float = field(default_factory=time.monotonic)
    owner: str | None = None
    """A random id of the worker's process, which shows a restart. None while its heartbeat is missing."""
    runs: list[str] = field(default_factory=list)
    refusal: str | None = None


class WorkerRegistry:
    """Reads the workers' heartbeats. `known` are the workers in the history."""

    def __init__(self, redis: Redis, history: History, known: list[Host], timeouts: Timeouts) -> None:
        self._redis = redis
        self._history = history
        self._timeouts = timeouts
        self._workers = {host.name: WorkerState(host) for host in known}
        self._stored = {host.name: host.environment() for host in known}
        self._broker_failure: str | None = None

    @property
    def names(self) -> list[str]:
        return sorted(self._workers)

    def listing(self) -> HostList:
        return HostList(
            hosts=[self._as_listed(self._workers[name]) for name in self.names], reason=self._broker_failure
        )

    async def refresh(self) -> HostList:
        """Reads the heartbeats now, and gives the listing."""
        earlier = self._broker_failure
        try:
            await self._poll()
            self._broker_failure = None
        except broker.BROKER_ERRORS as error:
            self._broker_failure = broker.describe_failure(error)
        if self._broker_failure != earlier:
            _log.warning(self._broker_failure or "The broker answers again.")
        return self.listing()

    async def keep_polling(self) -> None:
        while True:
            await self.refresh()
            await asyncio.sleep(self._timeouts.poll)

    def state_of(self, name: str) -> WorkerState:
        """Gives the named worker's state. Raises `HostLost` if it is refused, or has been silent for too long."""
        found = self._workers.get(name)
        if found is None or time.monotonic() - found.heard_at > self._timeouts.silence:
            raise HostLost(f"The host {name} is offline. {self._broker_failure or 'Its heartbeat has stopped.'}")
        if found.refusal:
            raise HostLost(found.refusal)
        return found

    async def forget(self, name: str) -> None:
        await self.refresh()
        if name in self._workers and self._workers[name].owner and not self._broker_failure:
            raise InvalidInput(f"The worker {name} is still running, and would be back at once. Stop it first.")
        await asyncio.to_thread(self._history.forget_host, name)
        self._workers.pop(name, None)
        self._stored.pop(name, None)
        with suppress(*broker.BROKER_ERRORS):
            await self._redis.srem(broker.HOSTS, name)
            await self._redis.delete(broker.queue_name(name))

    async def _poll(self) -> None:
        full_life = self._timeouts.heartbeat_life
        await self._redis.set(broker.SERVER_RELEASE, broker.release(), px=milliseconds(full_life))
        announced = await self._redis.smembers(broker.HOSTS)
        names = sorted({*map(str, announced), *self._workers})
        asked = self._redis.pipeline()
        for name in names:
            asked.hgetall(broker.host_key(name))
            asked.pttl(broker.host_key(name))
        answers = await asked.execute()
        for name, beat, life in zip(names, answers[::2], answers[1::2], strict=True):
            if beat:
                # From what is left of its life, so that no two clocks have to agree.
                age = full_life - life / 1000
                self._workers[name] = _read_heartbeat(name, beat, time.monotonic() - age)
            elif name in self._workers:
                self._workers[name].owner = None
        for worker in list(self._workers.values()):
            await self._remember(worker.host)

    async def _remember(self, host: Host) -> None:
        lasting = host.environment()
        if host.name in self._workers and self._stored.get(host.name) != lasting:
            with suppress(Bf16CheckError):  # The disk is full. The next poll tries again.
                await asyncio.to_thread(self._history.save_host, host)
                self._stored[host.name] = lasting

    def _as_listed(self, worker: WorkerState) -> Host:
        reason = self._broker_failure or (worker.refusal if worker.owner else "It sends no heartbeat.")
        return worker.host.model_copy(update={"online": reason is None, "reason": reason})


def _read_heartbeat(name: str, beat: dict[str, str], heard_at: float) -> WorkerState:
    theirs = beat.get("release", "of an unknown version")
    refused = None if theirs == broker.release() else broker.describe_mismatch(name, theirs, broker.release())
    try:
        host = Host.model_validate_json(beat.get("facts", ""))
    except ValidationError:
        unknown = {"python": "", "threads": 0, "devices": [], "cuda": Cuda(), "cudnn": Cudnn(), "backends": []}
        host = Host.model_validate({"name": name, "online": False, "role": "worker", "version": theirs, **unknown})
        refused = refused or f"The worker {name} is refused: its heartbeat cannot be read."
    return WorkerState(host, heard_at, beat.get("owner"), beat.get("runs", "").split(), refused)
