import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from junitparser import JUnitXml

from tests.runs.requests import hold, holding_worker, look, release
from tests.servers import FAULTY, clean_environment, client_of, free_port, running_server

COMMAND = (sys.executable, "-m", "bf16check")
HELD = ("run", "--backend", "scripted", "--select", "relu.basic*,tanh.basic")


def bf16check(*arguments, command=COMMAND, **settings):
    arguments, environment = [*command, *map(str, arguments)], clean_environment(**settings)
    return subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=120)


def started(*arguments, **settings):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*FAULTY, *map(str, arguments)], env=clean_environment(**settings), **pipes)


def test_smoke_with_no_server_passes_and_joins_the_history_of_one_on_the_same_folder(server, http, tmp_path):
    report, summary = tmp_path / "reports" / "out.xml", tmp_path / "summary.md"
    options = "--junit", report, "--markdown", summary, "--label", "note=<script>]]>|"
    done = bf16check("run", "--suite", "smoke", *options, data_dir=server.data_dir)
    run = look(http, done.stderr.split()[1])
    assert (done.returncode, done.stdout) == (0, f"PASSED: {len(run['results'])} passed.\n")
    assert "\x1b" not in done.stderr
    xml = JUnitXml.fromfile(report)
    assert (xml.tests, xml.failures, xml.errors, xml.skipped) == (len(run["results"]) + 1, 0, 0, 0)
    assert "<script>]]>|" in [each.value for each in next(iter(xml)).properties()]
    assert r"| note | &lt;script&gt;\]\]&gt;\| |" in summary.read_text()


@pytest.mark.extras
def test_a_faulty_backend_exits_1_and_says_why(tmp_path):
    options = "--backend", "faulty", "--select", "softmax.basic", "--junit", tmp_path / "out.xml"
    done = bf16check("run", *options, command=FAULTY, data_dir=tmp_path, workers=1)
    assert done.returncode == 1
    assert "reproduce: bf16check run --select softmax.basic --backend faulty --device cpu --seed 0\n" in done.stdout
    assert done.stdout.endswith("FAILED: 1 failed. Failed: softmax.basic.\n")
    [case] = list(JUnitXml.fromfile(tmp_path / "out.xml"))[1]
    assert (case.name, case.result[0].type) == ("softmax.basic", "unwritten")


@pytest.mark.extras
@pytest.mark.parametrize("on_a_server", [True, False])
@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--backend", "cupy", "--device", "cuda:99"], 3, "The backend cupy executed no check."),
        (["--select", "nothing.*"], 2, "matches nothing"),
        (["--select", ""], 2, "select"),
        (["--url", ""], 2, "--url is empty"),
        (["--select", "relu.basic", "--junit", "/dev/full"], 3, "PASSED"),
        (["--junit", "/dev/null/out.xml"], 2, "Cannot write"),
    ],
)
def test_it_is_never_green_without_running(server, tmp_path, on_a_server, options, status, words):
    done = bf16check("run", *options, data_dir=tmp_path, url=server.url if on_a_server else "")
    assert (done.returncode, words in done.stdout + done.stderr, "Traceback" in done.stderr) == (status, True, False)


@pytest.mark.extras
def test_cupy_without_a_gpu_exits_3(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for done in (
        bf16check("run", "--backend", "cupy", data_dir=tmp_path),
        bf16check("run", backends="numpy,cupy", data_dir=tmp_path),
    ):
        assert (done.returncode, "The backend cupy executed no check." in done.stdout) == (3, True)


@pytest.mark.extras
def test_known_failures_from_a_windows_file_and_compare_by_file_and_by_id(server, tmp_path):
    (known := tmp_path / "known.txt").write_bytes("\ufeff# Ours\r\n\r\n  softmax.*  # No exact one\r\n".encode())
    select = "--select", "softmax.basic.float32"
    baseline = bf16check("run", *select, "--json", url=server.url).stdout
    (file := tmp_path / "baseline.json").write_text(baseline)
    excused = bf16check("run", *select, "--require", "exact", "--known-failures-file", known, url=server.url)
    assert (excused.returncode, excused.stdout) == (0, "PASSED: 1 failed as known.\n")

    run_id = json.loads(bf16check("run", *select, "--require", "exact", "--json", url=server.url).stdout)["id"]
    on_the_server = bf16check("compare", run_id, json.loads(baseline)["id"], url=server.url)
    here = bf16check("compare", run_id, file, "--markdown", tmp_path / "summary.md", data_dir=server.data_dir)
    assert (on_the_server.returncode, here.returncode, here.stdout) == (1, 1, on_the_server.stdout)
    assert "New failures: 1\n  [numpy on cpu] softmax.basic.float32: passed (single) -> failed (single)" in here.stdout
    assert "| request.require | staged | exact |" in (tmp_path / "summary.md").read_text()


@pytest.mark.extras
def test_compare_refuses_what_is_no_whole_run(server, http, tmp_path):
    (partial := tmp_path / "partial.json").write_text(http.post("/v1/runs?wait=true&results=problems").text)
    (other := tmp_path / "other.json").write_text("{}")
    for name, words in (
        (partial, "holds 0 of"),
        (other, "holds no run"),
        ("gone.json", "Cannot read"),
        ("x", "no run 'x'"),
    ):
        done = bf16check("compare", "latest", name, url=server.url)
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@pytest.mark.extras
def test_a_terminal_gets_a_progress_bar(tmp_path):
    terminal, its_side = pty.openpty()
    environment = clean_environment(data_dir=tmp_path) | {"TERM": "xterm", "TTY_INTERACTIVE": "1"}
    with subprocess.Popen([*COMMAND, "run"], env=environment, stdout=its_side, stderr=its_side) as process:
        os.close(its_side)
        shown = b""
        with suppress(OSError), os.fdopen(terminal, "rb", buffering=0) as screen:
            while chunk := screen.read(4096):
                shown += chunk
    assert (process.returncode, "━" in shown.decode(), b"PASSED" in shown) == (0, True, True)


@pytest.mark.extras
def test_it_rides_out_a_restart_of_the_server(tmp_path):
    place = {"port": free_port(), "data_dir": tmp_path, "workers": 1}
    with running_server([*FAULTY, "serve"], **place) as server:
        hold(server)
        command = started(*HELD, url=server.url)
        holding_worker(server)
        server.process.kill()
    release(server)
    with running_server([*FAULTY, "serve"], **place) as server, client_of(server) as http:
        printed, progress = command.communicate(timeout=120)
        assert len(http.get("/v1/runs").json()["runs"]) == 1
    assert (command.returncode, "PASSED" in printed, "Retrying for" in progress) == (0, True, True)
    (stale := tmp_path / "out.xml").write_text("An earlier job's green report")
    done = bf16check("run", "--retry-seconds", 1, "--junit", stale, url=server.url)
    assert (done.returncode, "Cannot talk to" in done.stderr, JUnitXml.fromfile(stale).errors) == (3, True, 1)


@pytest.mark.extras
def test_the_version_and_text_that_the_locale_lacks(server, http, monkeypatch):
    assert bf16check("--version").stdout == f"{http.get('/healthz').json()['version']}\n"
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = bf16check("run", "--select", "relu.basic", "--label", "größe", "--json", url=server.url)
    assert (done.returncode, json.loads(done.stdout)["labels"]) == (0, {"größe": ""})
    assert done.stderr.endswith("PASSED: 1 passed.\n")


@pytest.mark.extras
def test_a_report_to_standard_output_keeps_the_log(server, tmp_path):
    (log := tmp_path / "log").write_text("Earlier\n")
    with log.open("a") as output:
        command = [*COMMAND, "run", "--select", "relu.basic", "--markdown", "/dev/stdout"]
        subprocess.run(command, env=clean_environment(url=server.url), stdout=output, check=True)
    assert log.read_text().startswith("Earlier\nPASSED: 1 passed.\n## bf16check: passed")


@pytest.mark.extras
@pytest.mark.parametrize(("on_a_server", "stop"), [(True, signal.SIGTERM), (False, signal.SIGINT)])
def test_stopping_the_command_cancels_its_run_and_still_reports(tmp_path, on_a_server, stop):
    with running_server([*FAULTY, "serve"], workers=1) as server, client_of(server) as http:
        hold(server)
        settings = {"url": server.url} if on_a_server else {"data_dir": server.data_dir, "workers": 1}
        command = started(*HELD, "--junit", tmp_path / "out.xml", **settings)
        holding_worker(server)
        command.send_signal(stop)
        printed, _ = command.communicate(timeout=60)
        assert (command.returncode, "CANCELLED" in printed, look(http, "latest")["status"]) == (3, True, "cancelled")
    assert JUnitXml.fromfile(tmp_path / "out.xml").errors == 1
