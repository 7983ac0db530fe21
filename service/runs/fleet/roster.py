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

_log = logging.getLogger(__name__)

_POLL_SECONDS = 1


@dataclass
class Sighting:
    host: Host
    heard_at: float = field(default_factory=time.monotonic)
    owner: str | None = None
    """Tells one life of a worker from the next. None while its heartbeat is missing."""
    runs: list[str] = field(default_factory=list)
    refusal: str | None = None


class Roster:
    def __init__(self, redis: Redis, history: History, known: list[Host]) -> None:
        self._redis, self._history = redis, history
        self._sightings = {host.name: Sighting(host) for host in known}
        self._stored = {host.name: host.environment() for host in known}
        self._trouble: str | None = None

    @property
    def names(self) -> list[str]:
        return sorted(self._sightings)

    def listing(self) -> HostList:
        return HostList(hosts=[self._as_listed(self._sightings[name]) for name in self.names], reason=self._trouble)

    async def survey(self) -> HostList:
        """The listing, as of now."""
        earlier = self._trouble
        try:
            await self._poll()
            self._trouble = None
        except broker.BROKER_ERRORS as error:
            self._trouble = broker.trouble(error)
        if self._trouble != earlier:
            _log.warning(self._trouble or "The broker answers again.")
        return self.listing()

    async def keep_polling(self) -> None:
        while True:
            await self.survey()
            await asyncio.sleep(_POLL_SECONDS)

    def sighting(self, name: str) -> Sighting:
        """Raises `HostLost` for a worker that is refused, or has been silent for too long."""
        found = self._sightings.get(name)
        if found is None or time.monotonic() - found.heard_at > broker.SILENCE_SECONDS:
            raise HostLost(f"The host {name} is offline. {self._trouble or 'Its heartbeat has stopped.'}")
        if found.refusal:
            raise HostLost(found.refusal)
        return found

    async def forget(self, name: str) -> None:
        await self.survey()
        if name in self._sightings and self._sightings[name].owner and not self._trouble:
            raise InvalidInput(f"The worker {name} is still running, and would be back at once. Stop it first.")
        await asyncio.to_thread(self._history.forget_host, name)
        self._sightings.pop(name, None)
        self._stored.pop(name, None)
        with suppress(*broker.BROKER_ERRORS):
            await self._redis.srem(broker.HOSTS, name)
            await self._redis.delete(broker.queue_name(name))

    async def _poll(self) -> None:
        await self._redis.set(broker.SERVER_RELEASE, broker.release(), ex=broker.HEARTBEAT_LIFE_SECONDS)
        names = sorted({*map(str, await self._redis.smembers(broker.HOSTS)), *self._sightings})
        asked = self._redis.pipeline()
        for name in names:
            asked.hgetall(broker.host_key(name))
            asked.pttl(broker.host_key(name))
        answers = await asked.execute()
        for name, beat, life in zip(names, answers[::2], answers[1::2], strict=True):
            if beat:
                # From what is left of its life, so that no two clocks have to agree.
                age = broker.HEARTBEAT_LIFE_SECONDS - life / 1000
                self._sightings[name] = _sighted(name, beat, time.monotonic() - age)
            elif name in self._sightings:
                self._sightings[name].owner = None
        for sighting in list(self._sightings.values()):
            await self._remember(sighting.host)

    async def _remember(self, host: Host) -> None:
        lasting = host.environment()
        if host.name in self._sightings and self._stored.get(host.name) != lasting:
            with suppress(Bf16CheckError):  # The disk is full. The next poll tries again.
                await asyncio.to_thread(self._history.save_host, host)
                self._stored[host.name] = lasting

    def _as_listed(self, sighting: Sighting) -> Host:
        reason = self._trouble or (sighting.refusal if sighting.owner else "It sends no heartbeat.")
        return sighting.host.model_copy(update={"online": reason is None, "reason": reason})


def _sighted(name: str, beat: dict[str, str], heard_at: float) -> Sighting:
    theirs = beat.get("release", "of an unknown version")
    refused = None if theirs == broker.release() else broker.refusal(name, theirs, broker.release())
    try:
        host = Host.model_validate_json(beat.get("facts", ""))
    except ValidationError:
        unknown = {"python": "", "threads": 0, "devices": [], "cuda": Cuda(), "cudnn": Cudnn(), "backends": []}
        host = Host.model_validate({"name": name, "online": False, "role": "worker", "version": theirs, **unknown})
        refused = refused or f"The worker {name} is refused: its heartbeat cannot be read."
    return Sighting(host, heard_at, beat.get("owner"), beat.get("runs", "").split(), refused)
