"""The workers that a server has seen, and which of them are alive.

They are kept in the history. Were they in Redis alone, its restart would let a run pass on fewer hosts.
"""

import asyncio
import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError
from redis.asyncio import Redis

from ...engine.devices.models import Cuda, Cudnn
from ...errors import Bf16CheckError, InvalidInput, Unavailable
from ..history import History
from ..hosts import Host, HostList, HostLost, HostState
from . import broker
from .timeouts import Timeouts, milliseconds

_log = logging.getLogger(__name__)

_STORE_INTERVAL = timedelta(minutes=1)
"""How far a live worker's `last_seen` in the history may lag, since each write waits for the disk."""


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
        self._stored = {host.name: host for host in known}
        self._broker_failure: str | None = None
        self._broker_failed_at = -math.inf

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
            self._broker_failed_at = time.monotonic()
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
            raise HostLost(self._describe_silence(name, found))
        if found.refusal:
            raise HostLost(found.refusal)
        return found

    async def forget(self, name: str) -> None:
        await self.refresh()
        if worker := self._workers.get(name):
            state, reason = self._state(worker)
            if state == "unknown":
                raise Unavailable(f"The worker {name} may still be running, so it is kept. {reason}")
            if state != "offline":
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
                self._workers[name] = _read_heartbeat(name, beat, age)
            elif name in self._workers:
                self._workers[name].owner = None
        for worker in list(self._workers.values()):
            await self._remember(worker)

    async def _remember(self, worker: WorkerState) -> None:
        host = worker.host
        if host.name in self._workers and _is_outdated(self._stored.get(host.name), worker):
            with suppress(Bf16CheckError):  # The disk is full. The next poll tries again.
                await asyncio.to_thread(self._history.save_host, host)
                self._stored[host.name] = host

    def _as_listed(self, worker: WorkerState) -> Host:
        state, reason = self._state(worker)
        return worker.host.model_copy(update={"online": state == "online", "state": state, "reason": reason})

    def _state(self, worker: WorkerState) -> tuple[HostState, str | None]:
        """Gives a worker's state, and the reason unless it is online."""
        if self._broker_failure:
            return "unknown", self._broker_failure
        if worker.owner:
            return ("refused", worker.refusal) if worker.refusal else ("online", None)
        is_unheard_since = worker.heard_at < self._broker_failed_at
        if is_unheard_since and time.monotonic() - self._broker_failed_at < self._timeouts.heartbeat_life:
            return "unknown", "The broker has only just come back, and has no heartbeat of it yet."
        return "offline", "It sends no heartbeat."

    def _describe_silence(self, name: str, worker: WorkerState | None) -> str:
        if self._broker_failure:
            return f"The host {name} cannot be reached. {self._broker_failure}"
        last_seen = worker.host.last_seen if worker else None
        since = f"It was last seen at {last_seen:%Y-%m-%d %H:%M:%S} UTC." if last_seen else "It sends no heartbeat."
        return f"The host {name} is offline. {since}"


def _is_outdated(stored: Host | None, worker: WorkerState) -> bool:
    host = worker.host
    if stored is None or stored.environment() != host.environment():
        return True
    if worker.owner and stored.last_seen and host.last_seen:
        return abs(host.last_seen - stored.last_seen) > _STORE_INTERVAL
    return stored.last_seen != host.last_seen


def _read_heartbeat(name: str, beat: dict[str, str], age: float) -> WorkerState:
    """Takes a heartbeat that was written `age` seconds ago."""
    theirs = beat.get("release", "of an unknown version")
    refused = None if theirs == broker.release() else broker.describe_mismatch(name, theirs, broker.release())
    try:
        host = Host.model_validate_json(beat.get("facts", ""))
    except ValidationError:
        unknown = {"python": "", "threads": 0, "devices": [], "cuda": Cuda(), "cudnn": Cudnn(), "backends": []}
        host = Host.model_validate({"name": name, "online": False, "role": "worker", "version": theirs, **unknown})
        refused = refused or f"The worker {name} is refused: its heartbeat cannot be read."
    host.last_seen = datetime.now(UTC) - timedelta(seconds=age)
    return WorkerState(host, time.monotonic() - age, beat.get("owner"), beat.get("runs", "").split(), refused)
