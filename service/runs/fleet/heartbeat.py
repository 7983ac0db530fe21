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
from .timeouts import Timeouts, milliseconds

_log = logging.getLogger(__name__)

# `owner` and `release` keep their meaning in every version, so that any server can refuse any worker by name.
_BEAT = """
if (redis.call('HGET', KEYS[1], 'owner') or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'owner', ARGV[1], 'release', ARGV[2], 'facts', ARGV[3], 'runs', ARGV[4])
redis.call('PEXPIRE', KEYS[1], ARGV[5])
redis.call('SADD', KEYS[2], ARGV[6])
return 1
"""
_LEAVE = "if redis.call('HGET', KEYS[1], 'owner') == ARGV[1] then redis.call('DEL', KEYS[1]) end"


class Heartbeat:
    """Writes this worker's heartbeat to Redis. `runs` is a live view of the runs that it has a job of."""

    def __init__(self, redis: Redis, local: LocalHost, runs: Collection[str], timeouts: Timeouts) -> None:
        self._redis = redis
        self._local = local
        self._runs = runs
        self._timeouts = timeouts
        self._name = local.machine.name
        self._owner = secrets.token_hex(16)
        self._taken = InvalidInput(
            f"The name {self._name} is in use by another worker. Stop that one, or give this one another --name."
        )

    async def claim_name(self) -> None:
        """Returns once the name is this worker's, and raises if a live worker has it.

        The claim of a killed worker runs down and is taken over. That of a live one is seen to be renewed.
        """
        earlier_life = math.inf
        while not await self._beat():
            life = await self._redis.pttl(broker.host_key(self._name))
            if life > earlier_life:
                raise self._taken
            earlier_life = life
            await asyncio.sleep(self._timeouts.heartbeat / 8)

    async def keep_beating(self) -> None:
        """Beats for ever. Raises when another worker has taken the name, as it can while this one is cut off."""
        logged_problem = None
        while True:
            problem = await self._beat_and_find_problem()
            if problem != logged_problem:
                _log.warning(problem or f"{self._name} is back in the fleet.")
                logged_problem = problem
            await asyncio.sleep(self._timeouts.heartbeat)

    async def leave(self) -> None:
        with suppress(*broker.BROKER_ERRORS):
            await self._redis.eval(_LEAVE, 1, broker.host_key(self._name), self._owner)

    async def _beat_and_find_problem(self) -> str | None:
        """Beats once, and gives the reason why the server cannot use this worker, if there is one."""
        try:
            if not await self._beat():
                raise self._taken
            server_release = await self._redis.get(broker.SERVER_RELEASE)
        except broker.BROKER_ERRORS as error:
            return broker.describe_failure(error)
        if server_release in (None, broker.release()):
            return None
        return broker.describe_mismatch(self._name, broker.release(), str(server_release))

    async def _beat(self) -> bool:
        """Writes one heartbeat. Gives False, and writes nothing, if another worker has the name."""
        host = await self._local.describe("worker")
        keys = broker.host_key(self._name), broker.HOSTS
        life = milliseconds(self._timeouts.heartbeat_life)
        values = self._owner, broker.release(), host.model_dump_json(), " ".join(self._runs), life, self._name
        return bool(await self._redis.eval(_BEAT, len(keys), *keys, *values))
