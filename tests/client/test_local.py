"""The local client's workers inside somebody's own program."""

import subprocess
import sys
from contextlib import closing

import pytest

from bf16check import Client, InvalidInput
from bf16check.client.runtime import started_runtime
from bf16check.runs.history import History
from bf16check.settings import load_settings
from tests.servers import clean_environment

UNGUARDED = """
from bf16check import Client

print(Client().run("relu.basic").status, Client().run("tanh.basic").status)
Client().start_run(select="relu.*", repeat=1000)
"""
FORKING = """
import multiprocessing
from bf16check import Client

def status(check):
    return client.run(check).status

client = Client()
print(status("relu.basic"), flush=True)
with multiprocessing.get_context("fork").Pool(1) as daemons:
    print(daemons.apply(status, ["tanh.basic"]))
    daemons.close()
    daemons.join()
print(client.wait_for_run(client.start_run(select="relu.basic")).status)
"""


def run_script(folder, code):
    (folder / "script.py").write_text(code)
    (folder / "tmp").mkdir()
    environment = clean_environment(data_dir=folder, workers=1) | {"TMPDIR": str(folder / "tmp")}
    command = [sys.executable, folder / "script.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr, list((folder / "tmp").iterdir())) == (0, "", [])
    return done.stdout.split()


def test_a_script_needs_no_main_guard_and_its_unfinished_run_is_saved_as_cancelled(tmp_path):
    assert run_script(tmp_path, UNGUARDED) == ["passed", "passed"]
    with closing(History(tmp_path)) as history:
        assert [run.status for run in history.page(None, None, None, 9).runs] == ["cancelled"]


@pytest.mark.extras
def test_a_forked_daemon_gets_workers_of_its_own(tmp_path):
    assert run_script(tmp_path, FORKING) == ["passed"] * 3


def test_the_limits_hold_with_no_server(monkeypatch):
    monkeypatch.setenv("BF16CHECK_MAX_CASE_BYTES", "100")
    client = Client()
    for call in (client.inputs, lambda check: client.verify(check, {})):
        with pytest.raises(InvalidInput, match="BF16CHECK_MAX_CASE_BYTES"):
            call("softmax.basic")


@pytest.mark.extras
def test_clients_share_workers_until_other_settings_need_some(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("BF16CHECK_WORKERS", "1")
    monkeypatch.setenv("BF16CHECK_DATA_DIR", "/dev/null/history")
    settings = load_settings()
    with Client() as client:
        run = client.wait_for_run(client.start_run(select="relu.basic"))
    assert (run.status, "The run is not kept" in caplog.text) == ("passed", True)
    with Client() as client:
        assert client.get_run("latest") == run

    monkeypatch.setenv("BF16CHECK_DATA_DIR", str(tmp_path))
    with Client() as client:
        assert client.run("relu.basic").status == "passed"
    assert started_runtime(settings) is None
