import asyncio
from contextlib import closing

import pytest
from pydantic import SecretStr

from bf16check.errors import Unavailable
from bf16check.runs.fleet.timeouts import Timeouts
from bf16check.runs.history import History
from bf16check.runs.hosts import Host
from tests.runs.fleet.brokers import Broker
from tests.runs.samples import gpu_host

pytestmark = pytest.mark.extras


def test_a_restarted_redis_says_nothing_of_a_worker_until_its_heartbeat_is_due(tmp_path):
    from bf16check.runs.fleet.broker import connect
    from bf16check.runs.fleet.registry import WorkerRegistry

    async def states(broker, history):
        timeouts, worker = Timeouts(heartbeat=60), Host(**dict(gpu_host("a")), online=True, role="worker", backends=[])
        async with connect(SecretStr(broker.url), timeouts) as redis:
            registry = WorkerRegistry(redis, history, [worker], timeouts)
            seen = []
            for step in (lambda: None, broker.close, broker.start):
                step()
                seen += [host.state for host in (await registry.refresh()).hosts]
            with pytest.raises(Unavailable, match="may still be running"):
                await registry.forget("a")
            return seen

    with closing(Broker()) as broker, closing(History(tmp_path)) as history:
        assert asyncio.run(states(broker, history)) == ["offline", "unknown", "unknown"]
