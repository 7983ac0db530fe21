"""Today's client and commands against a later server: today's, behind a proxy that adds values and fields."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from junitparser import JUnitXml
from typer.testing import CliRunner

from bf16check import Bf16CheckError, Client, Result, Run
from bf16check.cli.main import app
from bf16check.client.reading import read_response
from bf16check.engine.devices.models import Cpu

LATER_VALUES = {
    "status": "quarantined",
    "grade": "tight",
    "interval": "tight",
    "require": "tight",
    "kind": "cosmic_ray",
    "cause": "cosmic_ray",
    "suite": "nightly",
    "suites": ["nightly"],
    "subnormals": "flush",
    "rounding": "to_odd",
    "bf16": "partial",
}
NPU = {"id": "NPU/0", "name": "An NPU", "memory_total": None, "bf16": "native", "fp16": "partial"}


def later(node, values):
    """The same JSON with those values by their keys, and with a new field in each object that is a model."""
    if isinstance(node, list):
        return [later(item, values) for item in node]
    if not isinstance(node, dict):
        return node
    changed = {key: later(value, values) for key, value in node.items()}
    changed |= {key: value for key, value in values.items() if key in node and not isinstance(node[key], bool)}
    if "cudnn" in node:
        changed["devices"].append(NPU)
    if "known_failures" in node and "seed" in node:
        changed["devices"] = ["NPU/0"]
    if node.keys() & {"status", "grade", "kind", "bf16"}:
        changed["new_field"] = 1
    return changed


@pytest.fixture
def values():
    return dict(LATER_VALUES)


@pytest.fixture
def url(http, values):
    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            response = http.request(self.command, self.path, content=body)
            content = response.content
            if response.headers["content-type"] == "application/json":
                content = json.dumps(later(response.json(), values)).encode()
            self.send_response(response.status_code)
            self.send_header("Content-Type", response.headers["content-type"])
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = forward

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


@pytest.fixture
def client(url):
    with Client(url) as each:
        yield each


def test_unknown_values_are_kept_as_they_came(client, values):
    values |= {"dtype": "float8_e4m3", "direction": "second_order"}
    x = np.float32([1, 2])
    result = client.verify_op("relu", {"X": x}, {"Out": np.full_like(x, np.nan)})
    assert (type(result), result.status, result.grade, result.dtype) == (Result, "quarantined", "tight", "float8_e4m3")
    assert (result.findings[0].kind, result.findings[0].cause) == ("cosmic_ray", "cosmic_ray")
    assert np.isnan(result.outputs[0].worst[0].got)
    assert read_response(Result, result.model_dump_json().encode()).model_dump_json() == result.model_dump_json()
    check = client.checks("relu")[0]
    assert (check.suites, check.direction, check.inputs["X"].dtype) == (["nightly"], "second_order", "float8_e4m3")
    cpu, *_, npu = client.devices().devices
    assert (type(cpu), cpu.bf16, npu.id, npu.fp16) == (Cpu, "partial", "NPU/0", "partial")


def test_an_unknown_status_fails_a_function_and_an_unknown_grade_does_not(client, values):
    def check():
        return client.check(lambda x: np.maximum(x, 0), "relu", select="relu.basic", repeat=2, raises=False)

    report = check()
    assert (report.passed, report.grade, "1 quarantined" in repr(report)) == (False, "tight", True)
    del values["status"]
    assert (check().passed, check().grade) == (True, "tight")


def test_a_function_is_not_blamed_for_an_attribute_that_only_the_server_knows(client, values):
    # It serves both as the op's schema and as each check's attributes.
    values["attrs"] = {"properties": {"leak": {"default": 0}}, "leak": 1}
    del values["status"]

    def report(function):
        return client.check(function, "relu", select="relu.basic", raises=False, acknowledge=True)

    assert "does not take the attribute leak" in report(lambda x: np.maximum(x, 0)).skipped[0].reason
    assert report(lambda x, leak: np.maximum(x, leak - 1)).passed


def test_a_run_with_an_unknown_status_is_followed_until_it_has_finished(client):
    started = client.start_run(select="relu.basic")
    run = client.wait_for_run(started)
    assert (started.status, started.is_finished) == ("quarantined", False)
    assert (type(run), run.status, len(run.results), run.request.devices) == (Run, "quarantined", 1, ["NPU/0"])
    assert client.list_runs(limit=1)[0].request.suite == "nightly"
    assert client.compare_runs(run.id, run.id).status == "quarantined"
    assert client.compare_runs(run, run).status == "error"


def test_a_new_check_with_an_unknown_status_is_no_pass_in_a_comparison(client, server):
    with Client(server.url) as today:
        baseline = today.wait_for_run(today.start_run(select="relu.basic"))
    added = baseline.results[0].model_copy(update={"check": "relu.new", "status": "quarantined", "index": 1})
    progress = baseline.progress.model_copy(update={"done": 2, "total": 2})
    run = baseline.model_copy(update={"status": "failed", "results": [*baseline.results, added], "progress": progress})
    assert client.compare_runs(run, baseline).reason == "New checks that have no verdict: 1."


def test_the_commands_show_unknown_values_and_exit_with_3_for_an_unknown_status(url, values, tmp_path, monkeypatch):
    def bf16check(*arguments):
        done = CliRunner().invoke(app, [*arguments, "--url", url], catch_exceptions=False)
        return done.exit_code, done.stdout

    monkeypatch.chdir(tmp_path)
    status, printed = bf16check("run", "--select", "relu.basic", "--junit", "out.xml", "--markdown", "out.md")
    assert (status, "relu.basic: quarantined" in printed, JUnitXml.fromfile("out.xml").errors) == (3, True, 2)
    markdown = (tmp_path / "out.md").read_text()
    assert ("| quarantined |" in markdown, "| 1 in error |" in markdown) == (True, True)
    (tmp_path / "run.json").write_text(bf16check("run", "--select", "relu.basic", "--json")[1])
    assert bf16check("compare", "run.json", "run.json")[0] == 3
    (tmp_path / "case.json").write_text('{"X": [1], "Out": [1]}')
    assert bf16check("verify", "relu", "case.json")[0] == 3
    values["dtype"] = "float8_e4m3"
    for arguments, word in (
        (["devices"], "NPU/0"),
        (["devices", "--json"], "NPU/0"),
        (["checks", "--op", "relu"], "nightly"),
        (["convert", "1"], "float8_e4m3"),
    ):
        status, printed = bf16check(*arguments)
        assert (status, word in printed) == (0, True)


@pytest.mark.parametrize("wrong", [{"status": None}, {"status": 0}, {"outputs": "none"}, {"outputs": [{}]}])
def test_what_is_no_result_is_still_refused(client, values, wrong):
    values |= wrong
    with pytest.raises(Bf16CheckError, match="gave no Result"):
        client.run("relu.basic")


def test_the_models_themselves_stay_closed(http):
    result = http.post("/v1/checks/relu.basic/run").json()
    with pytest.raises(ValueError, match="'passed'"):
        Result(**result | {"status": "quarantined"})
