"""What the broker costs, and how large a fleet one server carries: `python -m benchmarks.fleet`."""

import json
import sys
import time
from functools import partial

from benchmarks.timing import ask, connect, in_turns, seconds, within
from bf16check.runs.fleet import broker
from bf16check.runs.fleet.timeouts import Timeouts, milliseconds
from bf16check.settings import Settings
from tests.runs.fleet.brokers import running_fleet
from tests.servers import wait_for

WORKERS = 2
HOSTS = 32
RESULTS_IN_AN_ENTRY = 20
HEARTBEAT_LIFE = milliseconds(Timeouts(Settings().heartbeat_seconds).heartbeat_life)


def run_on(connection, host, suite="smoke"):
    return ask(connection, "/v1/runs?gate=true&results=none", json.dumps({"hosts": host, "suite": suite}).encode())


def overhead(connection):
    here, there = (partial(seconds, partial(run_on, connection, host)) for host in ("hub", "worker"))
    in_turns(4, here, there)  # Starts the workers and fills their caches.
    local, remote = in_turns(21, here, there)
    return within(f"smoke through one worker, against {local:.2f} s locally", remote / local, 1.5)


def intake(fleet, connection):
    """Made-up hosts whose results are all waiting in Redis, so that the server alone sets the pace.

    The time is from the first result being on offer to the stored verdict, with the comparison of twins.
    """
    run_on(connection, "worker", "standard")
    taken = seconds(partial(run_on, connection, "worker", "standard"))
    results = json.loads(ask(connection, "/v1/runs/latest"))["results"]
    names = [f"host-{number:02}" for number in range(HOSTS)]
    with fleet.broker.client() as redis:
        beat = redis.hgetall(broker.host_key("worker"))
        for number, name in enumerate(names):
            own = [
                json.dumps(each | {"host": name, "index": number * len(results) + each["index"]}) for each in results
            ]
            filling = redis.pipeline()
            for first in range(0, len(own), RESULTS_IN_AN_ENTRY):
                filling.xadd(f"ready:{name}", {"results": "\n".join(own[first : first + RESULTS_IN_AN_ENTRY])})
            filling.execute()

        def keep_alive():
            for name in names:
                redis.hset(
                    broker.host_key(name), mapping=beat | {"facts": beat["facts"].replace('"worker"', f'"{name}"', 1)}
                )
                redis.pexpire(broker.host_key(name), HEARTBEAT_LIFE)
            redis.sadd(broker.HOSTS, *names)

        keep_alive()
        connection.close()  # It has been idle for longer than the server keeps it.
        run_id = json.loads(ask(connection, "/v1/runs", b'{"hosts": "host-*", "suite": "standard"}', 202))["id"]
        wait_for(lambda: keep_alive() or all(redis.llen(broker.queue_name(name)) for name in names))
        started = time.perf_counter()
        for name in names:
            redis.rename(f"ready:{name}", broker.results_key(run_id, name))
        path = f"/v1/runs/{run_id}?results=none"
        while not (run := json.loads(ask(connection, path)))["finished_at"]:
            keep_alive()
            time.sleep(0.2)
    rate, given = run["progress"]["done"] / (time.perf_counter() - started), len(results) / taken / WORKERS
    assert (run["status"], run["progress"]["done"]) == ("passed", HOSTS * len(results)), run["reason"]
    print(f"One server takes and stores {rate:.0f} results a second ({run['progress']['done']} from {HOSTS} hosts)")
    print(
        f"One kernel process gives {given:.0f} a second on `standard`, so a server carries {rate / given:.0f} of them"
    )


if __name__ == "__main__":
    with running_fleet(workers=WORKERS) as fleet:
        fleet.join("worker", workers=WORKERS)
        with connect(fleet.server) as connection:
            is_met = overhead(connection)
            intake(fleet, connection)
    sys.exit(not is_met)
