"""The client with plugins: kernels that are lost, on both sides, and an op that only the server has."""

import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from bf16check import Client
from bf16check.cli.main import app
from bf16check.engine.ops import OPS
from tests.plugins.packages import SAMPLE, python_path, write_package
from tests.servers import SERVE, clean_environment, running_server

BACKEND = """
import os, signal
from bf16check.extend import Availability, Backend, Unsupported

class Fragile(Backend):
    name = "fragile"
    ops = ("relu", "tanh", "exp")

    def probe(self):
        return Availability(["cpu"])

    def run(self, case, device):
        if case.op == "relu":
            os.kill(os.getpid(), signal.SIGKILL)
        if case.op == "tanh":
            raise RuntimeError("a bug")
        raise Unsupported("Not this one.")
"""
PROGRAM = """
import json, sys
from bf16check import Client, InvalidInput

def ending(client, check, **options):
    try:
        result = client.run(check, **options)
    except InvalidInput as refusal:
        return "refused", str(refusal)
    return result.status, result.reason, result.device

for client in (Client(), Client(sys.argv[1])):
    endings = [ending(client, f"{op}.basic", backend="fragile") for op in ("relu", "tanh", "exp", "sqrt")]
    print(json.dumps([*endings, ending(client, "relu.basic", repeat=1000), ending(client, "relu.basic")]))
"""
SETTINGS = {"workers": 1, "max_case_flops": 1e8}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    modules = {"fragile": BACKEND, "sample_ops": (SAMPLE / "acme_chip" / "ops.py").read_text()}
    ops, backends = {"smooth_abs": "sample_ops:SmoothAbs"}, {"fragile": "fragile:Fragile"}
    return python_path(write_package(tmp_path_factory.mktemp("plugins"), "extras", modules, ops, backends))


@pytest.fixture(scope="module")
def server(path):
    with running_server(["env", f"PYTHONPATH={path}", *SERVE], **SETTINGS) as running:
        yield running


@pytest.mark.extras
def test_run_ends_in_the_same_way_here_as_on_a_server(server, path):
    environment = clean_environment(**SETTINGS) | {"PYTHONPATH": path}
    command = [sys.executable, "-c", PROGRAM, server.url]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    local, remote = map(json.loads, done.stdout.splitlines())
    assert [ending[0] for ending in local] == ["error", "error", "skipped", "skipped", "refused", "passed"]
    assert local == remote


def smooth_abs(x, epsilon):
    return np.sqrt(x.astype(np.float32) ** 2 + epsilon).astype(x.dtype)


def smooth_abs_backward(upstream, x, epsilon):
    wide = x.astype(np.float32)
    return (upstream.astype(np.float32) * wide / np.sqrt(wide**2 + epsilon)).astype(x.dtype)


@pytest.mark.extras
def test_an_op_that_only_the_server_has(server, tmp_path):
    assert "smooth_abs" not in OPS
    with Client(server.url) as client:
        assert client.check(smooth_abs, "smooth_abs").skipped == []
        assert client.check(smooth_abs_backward, "smooth_abs", direction="grad")
        report = client.check(lambda x: np.abs(x), "smooth_abs", raises=False, acknowledge=True)
        assert [result.status for result in report.results] == ["failed", "skipped"]
        x = client.inputs("smooth_abs.basic")["X"]
        assert client.verify_op("smooth_abs", {"X": x}, {"Out": smooth_abs(x, 2)}, {"epsilon": 2}).status == "passed"
        assert "no kernel for smooth_abs" in client.run("smooth_abs.basic").reason
    (case := tmp_path / "case.json").write_text('{"X": [3], "Out": [5]}')
    arguments = ["verify", "smooth_abs", str(case), "--attr", "epsilon=16", "--url", server.url]
    assert CliRunner().invoke(app, arguments).exit_code == 0
