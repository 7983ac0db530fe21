"""Hosts that die, a broker and a server that restart, and workers that are refused."""

import signal
import time
from pathlib import Path

import pytest

from bf16check.runs.fleet.timeouts import Timeouts
from tests.runs.requests import HELD, assert_whole, finish, hold, holding_worker, look, release, start, under_way
from tests.servers import children, is_gone, wait_for

pytestmark = pytest.mark.extras

ONE = {"select": ["relu.basic"]}
QUICK = Timeouts(heartbeat=0.5)

with_quick_heartbeat = pytest.mark.parametrize("fleet", [QUICK.heartbeat], indirect=True, ids=["quick"])


def ended(fleet, run_id):
    return wait_for(lambda: (run := look(fleet.http, run_id))["finished_at"] and run)


def of_host(run, name):
    return [each for each in run["results"] if each["host"] == name]


def held_on(fleet, worker, **request):
    hold(worker)
    run_id = start(fleet.http, **HELD | request)
    holding_worker(worker)
    under_way(fleet.http, run_id)
    return run_id


@with_quick_heartbeat
def test_a_host_that_dies_in_mid_run_is_named_and_stays_missed_until_it_is_forgotten(fleet):
    doomed, slow = fleet.join("doomed", "slow")
    hold(slow)
    run_id = held_on(fleet, doomed)
    wait_for(lambda: of_host(look(fleet.http, run_id), "slow"))
    wait_for(lambda: len(of_host(run := look(fleet.http, run_id), "hub")) == run["progress"]["total"] / 3)
    family = children(doomed.process.pid)
    doomed.process.kill()
    wait_for(lambda: "The host doomed is offline." in (look(fleet.http, run_id)["reason"] or ""))
    time.sleep(QUICK.silence + QUICK.heartbeat)  # The other host may take longer than the loss took to notice.
    release(slow)
    run = ended(fleet, run_id)
    assert (run["status"], run["reason"].startswith("The host doomed is offline. It was last seen at")) == (
        ("error", True)
    )
    assert [each["status"] for each in of_host(run, "slow")] == ["passed"] * (run["progress"]["total"] // 3)
    last_seen = fleet.hosts()["doomed"]["last_seen"]
    assert last_seen < run["finished_at"]
    assert all(map(is_gone, family))

    # Neither Redis nor the server's memory is what remembers it.
    fleet.server.process.kill()
    fleet.broker.close()
    fleet.broker.start()
    fleet.start_server()
    wait_for(lambda: fleet.hosts()["slow"]["online"])
    run = ended(fleet, start(fleet.http, **ONE))
    assert (run["status"], "The host doomed is offline." in run["reason"]) == ("error", True)
    assert [each["host"] for each in run["results"]] == ["hub", "slow"]
    host = fleet.hosts()["doomed"]
    assert (host["state"], host["last_seen"], host["devices"][0]["id"]) == ("offline", last_seen, "cpu")
    assert fleet.http.delete("/v1/hosts/doomed").status_code == 204
    assert finish(fleet.http, **ONE)["status"] == "passed"


@with_quick_heartbeat
def test_a_worker_stops_on_sigterm_in_mid_run_and_a_killed_one_gets_its_name_back(fleet):
    [worker] = fleet.join("a")
    run_id = held_on(fleet, worker, hosts=["a"])
    worker.process.send_signal(signal.SIGHUP)  # It runs under nohup.
    time.sleep(1)
    assert look(fleet.http, run_id)["status"] == "running"
    worker.process.terminate()
    assert worker.process.wait(30) == 0
    assert ended(fleet, run_id)["reason"] == "The host a was lost: its worker was stopped."
    assert not fleet.hosts()["a"]["online"]

    [worker] = fleet.join("a")
    run_id = held_on(fleet, worker, hosts=["a"])
    worker.process.kill()
    fleet.join("a")
    run = ended(fleet, run_id)
    assert (run["status"], run["reason"].startswith("The host a ")) == ("error", True)
    assert finish(fleet.http, **ONE, hosts=["a"])["status"] == "passed"


def test_a_run_survives_a_restart_of_redis(fleet):
    busy, idle = fleet.join("busy", "idle")
    request = {"backends": ["scripted"], "select": ["relu.basic*", "tanh.basic*"], "hosts": ["busy", "idle"]}
    finish(fleet.http, **request)  # Warms both, so that neither is silent for long enough to be lost.
    idle.process.send_signal(signal.SIGSTOP)  # Its job is lost with the queue.
    hold(busy)
    run_id = start(fleet.http, **request)
    holding_worker(busy)
    fleet.broker.close()
    idle.process.send_signal(signal.SIGCONT)
    release(busy)
    time.sleep(1)
    fleet.broker.start()
    run = look(fleet.http, run_id, wait=True)
    assert (run["status"], run["reason"]) == ("passed", None)
    assert_whole(run)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
@with_quick_heartbeat
def test_with_redis_down_a_run_ends_and_local_work_goes_on(fleet, how):
    [worker] = fleet.join("a")
    run_id = held_on(fleet, worker, hosts=["a"])
    fleet.broker.process.send_signal(how)
    run = ended(fleet, run_id)
    assert (run["status"], "The host a cannot be reached. The broker" in run["reason"]) == ("error", True)
    release(worker)
    assert (fleet.hosts()["a"]["state"], fleet.http.delete("/v1/hosts/a").status_code) == ("unknown", 503)

    fleet.server.process.terminate()
    fleet.server.process.wait(30)
    fleet.start_server()
    assert fleet.http.post("/v1/checks/relu.basic/run").json()["status"] == "passed"
    assert fleet.http.get("/v1/convert?values=1").json()["hex"] == ["0x3f80"]
    assert finish(fleet.http, **ONE, hosts=["hub"])["status"] == "passed"
    assert "The broker" in fleet.http.get("/v1/hosts").json()["reason"]
    assert ended(fleet, start(fleet.http, **ONE, hosts=["h*"]))["status"] == "error"

    fleet.broker.close()
    fleet.broker.start()
    wait_for(lambda: fleet.hosts()["a"]["online"])
    assert finish(fleet.http, **ONE)["status"] == "passed"


@with_quick_heartbeat
def test_a_worker_takes_jobs_as_soon_as_redis_is_back_from_a_long_absence(fleet):
    # Left to itself, Celery would try again after 90 s, and then not until 110 s.
    [worker] = fleet.join("a", environment=["SKIPPED_PAUSES=93"])
    assert finish(fleet.http, **ONE)["status"] == "passed"
    fleet.broker.close()
    wait_for(Path(worker.data_dir, "skipped").exists)
    wait_for(lambda: not fleet.hosts()["a"]["online"])
    fleet.broker.start()
    wait_for(lambda: fleet.hosts()["a"]["online"])
    with fleet.broker.client() as redis:
        wait_for(lambda: "brpop" in [client["cmd"] for client in redis.client_list()], 10)
    assert finish(fleet.http, **ONE)["status"] == "passed"


def test_a_run_survives_a_restart_of_the_server(fleet):
    [worker] = fleet.join("a")
    run_id = held_on(fleet, worker, hosts=["a"])
    seen = look(fleet.http, run_id)["results"]
    fleet.server.process.kill()
    fleet.server.process.wait()
    fleet.start_server()
    assert look(fleet.http, run_id)["status"] == "running"
    release(worker)
    run = look(fleet.http, run_id, wait=True)
    assert (run["status"], run["results"][: len(seen)]) == ("passed", seen)
    assert_whole(run)


def test_a_worker_of_another_version_is_refused_by_name(fleet):
    [worker] = fleet.join("old", environment=["PRETENDED_VERSION=0.0.9"])
    words = "The worker old is refused: it runs bf16check 0.0.9"
    host, run = fleet.hosts()["old"], ended(fleet, start(fleet.http, **ONE))
    assert (host["online"], host["state"], words in host["reason"]) == (False, "refused", True)
    assert (run["status"], words in run["reason"], of_host(run, "old")) == ("error", True, [])
    wait_for(lambda: words in worker.log.read_text())


@with_quick_heartbeat
def test_a_name_in_use_and_a_wrong_password_are_refused(fleet):
    [first] = fleet.join("a")
    second, stranger = fleet.launch("a"), fleet.launch("b", broker=fleet.broker.url.replace("sesame", "sesame-not"))
    assert (second.process.wait(120), stranger.process.wait(120)) == (2, 3)
    assert second.log.read_text().startswith("bf16check: The name a is in use by another worker.")
    assert stranger.log.read_text() == (
        f"bf16check: Cannot join the fleet at 127.0.0.1:{fleet.broker.port}. "
        "The broker refuses the password in BF16CHECK_BROKER.\n"
    )
    assert finish(fleet.http, **ONE, hosts=["a"])["status"] == "passed"

    # As when another worker took the name while this one was cut off.
    with fleet.broker.client() as redis:
        redis.hset("bf16check:host:a", "owner", "another")
    assert first.process.wait(30) == 2
    assert "The name a is in use" in first.log.read_text()


def test_a_worker_with_the_servers_name_takes_its_place_while_it_is_online(fleet):
    [worker] = fleet.join("hub")
    assert [(name, host["role"]) for name, host in fleet.hosts().items()] == [("hub", "worker")]
    assert [each["status"] for each in finish(fleet.http, **ONE)["results"]] == ["passed"]

    worker.process.terminate()
    worker.process.wait(30)
    listing = fleet.http.get("/v1/hosts").json()
    assert [(host["role"], host["state"]) for host in (*listing["hosts"], listing["replaced_worker"])] == [
        ("server", "online"),
        ("worker", "offline"),
    ]
    run = finish(fleet.http, **ONE)
    assert (run["status"], run["warnings"][0].startswith("The worker hub was not online.")) == ("passed", True)
    assert fleet.http.delete("/v1/hosts/hub").status_code == 204
    assert fleet.http.get("/v1/hosts").json()["replaced_worker"] is None
