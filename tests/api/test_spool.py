"""Small bundles are held in memory, and large ones go to the disk."""

import json
from pathlib import Path

import numpy as np
import pytest

from bf16check.engine.tensors.bundle import write_bundle
from tests.servers import wait_for


def relu_bundle(size, format):
    values = np.linspace(1, 2, size, dtype=np.float32)
    return write_bundle({"X": values, "Out": values}, format)


@pytest.fixture
def no_spool(server):
    """Nothing can be stored while a file stands in the folder's place."""
    spool = Path(server.data_dir, "spool")
    if spool.exists():
        wait_for(lambda: not any(spool.iterdir()))
        spool.rmdir()
    spool.touch()
    yield
    spool.unlink()


@pytest.mark.parametrize("format", ["json", "npz", "safetensors"])
def test_a_small_bundle_needs_no_disk(http, no_spool, format):
    body = relu_bundle(1000, format)
    for content in (body, iter([body[:9], body[9:]])):
        assert http.post("/v1/ops/relu/verify", content=content).json()["status"] == "passed"


def test_a_large_bundle_does(http, no_spool):
    assert http.post("/v1/ops/relu/verify", content=relu_bundle(2**18, "safetensors")).status_code == 507


def test_a_large_json_bundle_is_judged_like_a_small_one(http):
    bundle = json.loads(relu_bundle(30_000, "json")) | {"attrs": {}}
    bundle["Out"]["values"][-1] = 0
    result = http.post("/v1/ops/relu/verify", content=json.dumps(bundle).encode("utf-16")).json()
    assert (result["status"], result["outputs"][0]["outside"]) == ("failed", 1)
