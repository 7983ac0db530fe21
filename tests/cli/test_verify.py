"""`bf16check checks` and `bf16check verify`, with and without a server."""

import json
import subprocess
import sys

import numpy as np
import pytest

from bf16check.engine.cases.catalog import find_check
from bf16check.engine.tensors.bundle import write_bundle
from tests.cases import NUMPY
from tests.servers import clean_environment, free_port


@pytest.fixture(params=["here", pytest.param("remote", marks=pytest.mark.extras)])
def bf16check(request, tmp_path):
    settings = {"url": request.getfixturevalue("server").url} if request.param == "remote" else {}

    def run(*arguments):
        command = [sys.executable, "-m", "bf16check", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=clean_environment(**settings), capture_output=True, text=True)

    return run


def test_checks(bf16check):
    table = bf16check("checks", "--select", "softmax.large_logits").stdout.splitlines()
    assert table[1].split()[:4] == ["softmax.large_logits", "standard", "Logits", "near"]
    listed = json.loads(bf16check("checks", "--op", "sgd", "--suite", "smoke", "--dtype", "fp16", "--json").stdout)
    assert [check["name"] for check in listed["checks"]] == ["sgd.basic.float16"]
    assert bf16check("checks", "--select", "nothing").returncode == 3


def test_verify_exit_statuses(bf16check, tmp_path):
    outputs = NUMPY.run(find_check("softmax.basic").case(5), "cpu").outputs
    (tmp_path / "out.npz").write_bytes(write_bundle(outputs, "npz"))
    (tmp_path / "own.json").write_text('{"X": [[1, 2], [3, 4]], "Out": [3, 7]}')
    cancelling = {"X": np.float32([1e20, 1, -1e20]), "Out": np.zeros((), np.float32)}
    (tmp_path / "cancelling").write_bytes(write_bundle(cancelling, "safetensors"))

    passed = bf16check("verify", "softmax.basic", "out.npz", "--seed", "5", "--json")
    assert (passed.returncode, json.loads(passed.stdout)["status"]) == (0, "passed")
    assert bf16check("verify", "reduce_sum", "own.json", "--attr", "dim=1").returncode == 0
    failed = bf16check("verify", "reduce_sum", "own.json")
    assert failed.returncode == 1
    for words in (
        "wrong_variant",
        "dim=[1]",
        "got 3 (0x4040), expected 4",
        "reproduce: bf16check verify reduce_sum own.json",
    ):
        assert words in failed.stdout
    misnamed = bf16check("verify", "softmax.basik", "out.npz")
    assert (misnamed.returncode, "Did you mean 'softmax.basic'" in misnamed.stderr) == (2, True)
    assert bf16check("verify", "reduce_sum", "cancelling").returncode == 3


def test_a_server_that_is_down_could_not_run():
    command = [sys.executable, "-m", "bf16check", "checks", "--url", f"127.0.0.1:{free_port()}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.startswith("bf16check: Cannot talk to")) == (3, True)
