"""A worker's heartbeat: it holds the worker's name, and tells the server what the machine has."""

import asyncio
import logging
import math
import secrets
from collections.abc import Collection
from contextlib import suppress

from redis.asyncio import Redis

from ...errors import InvalidInput
from ..jobs.local import LocalHost
from . import broker

_log = logging.getLogger(__name__)

# `owner` and `release` keep their meaning in every version, so that any server can refuse any worker by name.
_BEAT = """
if (redis.call('HGET', KEYS[1], 'owner') or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'owner', ARGV[1], 'release', ARGV[2], 'facts', ARGV[3], 'runs', ARGV[4])
redis.call('EXPIRE', KEYS[1], ARGV[5])
redis.call('SADD', KEYS[2], ARGV[6])
return 1
"""
_LEAVE = "if redis.call('HGET', KEYS[1], 'owner') == ARGV[1] then redis.call('DEL', KEYS[1]) end"


class Heartbeat:
    def __init__(self, redis: Redis, local: LocalHost, runs: Collection[str]) -> None:
        """`runs` are those that the worker has a job of, at any moment."""
        self._redis, self._local, self._runs = redis, local, runs
        self._name, self._owner = local.machine.name, secrets.token_hex(16)
        self._taken = InvalidInput(
            f"The name {self._name} is in use by another worker. Stop that one, or give this one another --name."
        )

    async def claim_name(self) -> None:
        """The claim of a killed worker runs down and is taken over. That of a live one is seen to be renewed."""
        life = math.inf
        while not await self._beat():
            life, earlier = await self._redis.pttl(broker.host_key(self._name)), life
            if life > earlier:
                raise self._taken
            await asyncio.sleep(0.25)

    async def keep_beating(self) -> None:
        """Raises when another worker has taken the name, as it can while this one is cut off."""
        complaint, ours = None, broker.release()
        while True:
            try:
                if not await self._beat():
                    raise self._taken
                server = await self._redis.get(broker.SERVER_RELEASE)
                found = None if server in (None, ours) else broker.refusal(self._name, ours, str(server))
            except broker.BROKER_ERRORS as error:
                found = broker.trouble(error)
            if found != complaint:
                _log.warning(found or f"{self._name} is back in the fleet.")
            complaint = found
            await asyncio.sleep(broker.BEAT_SECONDS)

    async def leave(self) -> None:
        with suppress(*broker.BROKER_ERRORS):
            await self._redis.eval(_LEAVE, 1, broker.host_key(self._name), self._owner)

    async def _beat(self) -> bool:
        facts = (await self._local.describe("worker")).model_dump_json()
        values = self._owner, broker.release(), facts, " ".join(self._runs), broker.HEARTBEAT_LIFE_SECONDS, self._name
        return bool(await self._redis.eval(_BEAT, 2, broker.host_key(self._name), broker.HOSTS, *values))
