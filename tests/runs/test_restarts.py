"""What a real server does when it is killed, stopped, doubled or out of room."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from bf16check.runs.history import History
from bf16check.runs.runner import RUNS_AT_ONCE
from tests.runs.fleet.brokers import MACHINE
from tests.runs.requests import HELD, assert_whole, finish, hold, holding_worker, look, release, start, under_way
from tests.runs.samples import a_run
from tests.servers import FAULTY, SERVE, children, clean_environment, client_of, is_gone, running_server, wait_for

pytestmark = [pytest.mark.extras, pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")]


@contextmanager
def serving(folder, command=FAULTY, **settings):
    settings = {"data_dir": folder, "workers": 1} | settings
    with running_server([*command, "serve"], **settings) as server, client_of(server) as http:
        yield server, http


def killed_in_mid_run(folder):
    with serving(folder) as (server, http):
        hold(server)
        run_id = start(http, **HELD)
        holding_worker(server)
        seen = under_way(http, run_id)
        server.process.kill()
    return seen


def test_kill_9_loses_no_result_and_no_run_and_leaves_no_worker(tmp_path):
    with serving(tmp_path, workers=2) as (server, http):
        hold(server)
        ids = [start(http, **HELD)]
        worker, seen = holding_worker(server), under_way(http, ids[0])
        ids += [start(http, backends=["scripted"], select=["tanh.basic"]) for _ in range(RUNS_AT_ONCE)]
        family = children(server.process.pid)
        server.process.kill()
    assert worker in family
    wait_for(lambda: all(map(is_gone, family)))
    with serving(tmp_path, workers=2) as (server, http):
        assert look(http, ids[0])["status"] == "running"
        release(server)
        runs = [look(http, run_id, wait=True) for run_id in ids]
    assert {run["status"] for run in runs} == {"passed"}
    assert_whole(runs[0])
    # Their times too: they were kept, and not computed again.
    assert [runs[0]["results"][result["index"]] for result in seen["results"]] == seen["results"]
    assert "the run resumed" in runs[0]["warnings"][0]


def test_a_run_does_not_resume_on_a_machine_that_has_changed(tmp_path):
    seen = killed_in_mid_run(tmp_path)
    (tmp_path / "hold").unlink()
    with serving(tmp_path, name="another") as (_, http):
        run = look(http, seen["id"], wait=True)
    assert (run["status"], "no longer known" in run["reason"]) == ("error", True)
    assert run["results"][: len(seen["results"])] == seen["results"]

    seen = killed_in_mid_run(tmp_path)
    with closing(sqlite3.connect(tmp_path / "history.sqlite3")) as db, db:
        db.execute("UPDATE details SET environment = json_set(environment, '$.hosts[0].libraries.scripted', '0.1')")
    with serving(tmp_path) as (_, http):
        run = look(http, seen["id"], wait=True)
    assert (run["status"], "has changed since the run began: libraries" in run["reason"]) == ("error", True)


def test_a_run_that_keeps_bringing_the_server_down_is_given_up(tmp_path):
    run_id = killed_in_mid_run(tmp_path)["id"]
    for restarts in range(1, 4):
        with serving(tmp_path) as (server, http):
            wait_for(lambda http=http, restarts=restarts: len(look(http, run_id)["warnings"]) == restarts)
            server.process.kill()
    with serving(tmp_path) as (_, http):
        run = look(http, run_id, wait=True)
    assert (run["status"], run["reason"]) == (
        "error",
        "The server died 4 times during this run, so it was given up.",
    )


def test_a_killed_worker_costs_one_check(tmp_path):
    with serving(tmp_path) as (server, http):
        hold(server)
        run_id = start(http, **HELD)
        os.kill(holding_worker(server), signal.SIGKILL)
        run = look(http, run_id, wait=True)
    assert_whole(run)
    [lost] = [result for result in run["results"] if result["status"] != "passed"]
    assert (run["status"], lost["check"], "SIGKILL" in lost["reason"]) == ("error", "tanh.basic", True)


def test_a_device_that_a_new_worker_no_longer_finds_is_an_error_and_no_skip(tmp_path):
    with serving(tmp_path, backends="numpy,scripted") as (server, http):
        hold(server)
        run_id = start(http, select=["tanh.basic"])
        worker = holding_worker(server)
        (tmp_path / "gone").touch()
        os.kill(worker, signal.SIGKILL)
        look(http, run_id, wait=True)
        run = finish(http, select=["relu.basic"])
    assert (run["status"], [each["status"] for each in run["results"]]) == ("error", ["passed", "error"])
    assert run["results"][1]["reason"].startswith("cpu is lost. It fell off the bus.")


@pytest.mark.parametrize("whole_group", [False, True])
def test_a_graceful_stop_answers_those_who_wait_and_the_run_resumes(tmp_path, whole_group):
    with serving(tmp_path) as (server, http), ThreadPoolExecutor() as threads:
        hold(server)
        waiting = threads.submit(http.post, "/v1/runs?gate=true", json=HELD)
        holding_worker(server)
        family = children(server.process.pid)
        for pid in [server.process.pid, *family * whole_group]:
            os.kill(pid, signal.SIGTERM)
        server.process.wait(60)
        assert (waiting.result().status_code, waiting.result().headers["retry-after"]) == (503, "1")
        assert "Traceback" not in server.log.read_text()
    wait_for(lambda: all(map(is_gone, family)))
    release(server)
    with closing(History(tmp_path)) as history:
        assert [plan.starts for _, plan in history.unfinished()] == [0]
    with serving(tmp_path) as (_, http):
        assert look(http, "latest", wait=True)["status"] == "passed"


def test_a_second_server_on_the_folder_is_refused(tmp_path):
    with serving(tmp_path) as (_, http):
        command, environment = [*SERVE, "--port", "0"], clean_environment(data_dir=tmp_path)
        second = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
        assert finish(http, select=["relu.basic"])["status"] == "passed"
    assert second.returncode == 3
    assert second.stderr == (
        f"bf16check: Another bf16check server is using {tmp_path}. "
        "Stop it, or give this one its own BF16CHECK_DATA_DIR.\n"
    )


def test_retention_is_off_unless_set(tmp_path):
    with closing(History(tmp_path)) as history:
        for days in (400, 1):
            history.add(a_run(id=str(days), finished_at=datetime.now(UTC) - timedelta(days=days)))

    def ids(http):
        return [run["id"] for run in http.get("/v1/runs").json()["runs"]]

    with serving(tmp_path) as (_, http):
        assert ids(http) == ["1", "400"]
    with serving(tmp_path, retention_days=30) as (_, http):
        wait_for(lambda: ids(http) == ["1"])


class SmallDisk:
    """A real file system of 4 MiB, which only the server sees and which goes with it."""

    def __init__(self, folder):
        mount = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs -o size=4m x "$0" && exec "$@"']
        self.folder, self.command = folder, [*mount, folder, *FAULTY]
        if subprocess.run([*mount, folder, "true"], capture_output=True).returncode:
            pytest.skip("This system lets no process mount a file system of its own.")

    def path(self, server):
        return Path(f"/proc/{server.process.pid}/root{self.folder}")

    def fill(self, server):
        with suppress(OSError):
            (self.path(server) / "ballast").write_bytes(bytes(2**23))

    def free(self, server):
        (self.path(server) / "ballast").unlink()


class Quota:
    """A limit on the size of the server's files, which any system allows."""

    def __init__(self, folder):
        self.folder, self.command = folder, FAULTY

    def path(self, server):
        return self.folder

    def fill(self, server):
        size = (self.folder / "history.sqlite3-wal").stat().st_size
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def free(self, server):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@pytest.mark.parametrize("kind", [SmallDisk, Quota])
def test_a_full_disk_gives_a_clear_error_and_an_intact_history(tmp_path, kind):
    disk = kind(tmp_path)
    with serving(tmp_path, disk.command) as (server, http):
        server.data_dir = disk.path(server)
        earlier = finish(http, select=["relu.basic*"])
        hold(server)
        run_id = start(http, **HELD)
        holding_worker(server)
        under_way(http, run_id)
        disk.fill(server)
        release(server)

        run, refused = look(http, run_id, wait=True), http.post("/v1/runs")
        assert (run["status"], refused.status_code) == ("error", 507)
        assert "Make room in BF16CHECK_DATA_DIR" in run["reason"]
        assert "Make room in BF16CHECK_DATA_DIR" in refused.json()["detail"]
        assert 0 < len(run["results"]) == run["progress"]["done"] == run["counts"]["passed"]
        assert [each["status"] for each in http.get("/v1/runs").json()["runs"]] == ["error", "passed"]
        assert look(http, earlier["id"]) == earlier
        assert http.post("/v1/checks/relu.basic/run").json()["status"] == "passed"
        assert http.post("/v1/ops/relu/verify", json={"X": [1], "Out": [1]}).json()["status"] == "passed"

        disk.free(server)
        wait_for(lambda: http.get("/v1/runs?status=error").json()["runs"])
        assert look(http, run_id) == run
        assert finish(http, select=["relu.basic"])["status"] == "passed"
        copy = tmp_path.with_name(f"{tmp_path.name}-copy")
        copy.mkdir()
        for name in ("history.sqlite3", "history.sqlite3-wal"):
            (copy / name).write_bytes((disk.path(server) / name).read_bytes())
    with closing(sqlite3.connect(copy / "history.sqlite3")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("SELECT status FROM runs ORDER BY number").fetchall() == [
            ("passed",),
            ("error",),
            ("passed",),
        ]


def test_a_folder_that_cannot_be_written_stops_runs_alone(tmp_path):
    (obstacle := tmp_path / "file").touch()
    with serving(obstacle / "data", MACHINE) as (_, http):
        assert http.post("/v1/checks/relu.basic/run").json()["status"] == "passed"
        assert (http.post("/v1/runs").status_code, http.get("/metrics").status_code) == (507, 200)
        assert [(host["role"], host["online"]) for host in http.get("/v1/hosts").json()["hosts"]] == [("server", True)]
        obstacle.unlink()
        assert finish(http, select=["relu.basic"])["status"] == "passed"
