"""The ctypes probes, against the real cuDNN and a stand-in for the driver. No real card is involved."""

import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pytest

from bf16check.workers.machine import Machine
from tests.servers import client_of, running_server

pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def stand_in_wheels(tmp_path_factory):
    from cuda.pathfinder import find_nvidia_header_directory

    root = tmp_path_factory.mktemp("wheels")
    (folder := root / "nvidia/stand_in/lib").mkdir(parents=True)
    source, headers = Path(__file__).with_name("stand_in_driver.c"), find_nvidia_header_directory("cudart")
    driver = folder / "libcuda.so.570.86.15"
    subprocess.run(["gcc", "-shared", "-fPIC", f"-I{headers}", source, "-o", driver], check=True)
    for name in ("libcuda.so.1", "libnvidia-ml.so.1", "libcudnn.so.9"):
        (folder / name).symlink_to(driver)
    return root


@pytest.fixture
def stand_in(stand_in_wheels, monkeypatch):
    """Other processes find the stand-in first. This one never loads it."""
    monkeypatch.setenv("PYTHONPATH", str(stand_in_wheels))
    return lambda **settings: [monkeypatch.setenv(f"STAND_IN_{key}", str(value)) for key, value in settings.items()]


def test_cards_and_their_live_figures(stand_in):
    with running_server() as server, client_of(server) as http:
        inventory = http.get("/v1/devices").json()
        _, old, new = inventory["devices"]
        assert new == {
            "id": "cuda:1",
            "name": "New card",
            "memory_total": 80 * 2**30,
            "bf16": "native",
            "fp16": "native",
            "uuid": "GPU-00000000-0000-0000-0000-0000000000a1",
            "pci_bus_id": "0000:3A:00.0",
            "compute_capability": "9.0",
            "multiprocessors": 132,
            "memory_used": 5 * 2**30,
            "utilization": 37,
            "temperature": 41,
            "ecc_errors": 2,
        }
        assert (old["compute_capability"], old["bf16"], old["fp16"]) == ("7.0", "emulated", "native")
        assert (old["memory_used"], old["utilization"], old["ecc_errors"]) == (0, None, None)
        assert (inventory["cuda"]["driver_version"], inventory["cuda"]["reason"]) == ("12.8", None)
        assert inventory["cuda"]["driver_release"] == "570.86.15"
        assert (inventory["cudnn"]["usable"], inventory["cudnn"]["bf16"]) == (True, True)
        time.sleep(1)
        assert http.get("/v1/devices/gpu:1").json()["temperature"] > 41
        gauges = http.get("/metrics").text
        assert f'gpu_utilization_percent{{device="cuda:1",host="{inventory["host"]}",model="New card"}} 37.0' in gauges
        assert 'gpu_utilization_percent{device="cuda:0"' not in gauges
        [recorded] = http.post("/v1/runs?gate=true", json={"select": "relu.basic"}).json()["environment"]["hosts"]
        assert (recorded["cuda"], recorded["cudnn"]) == (inventory["cuda"], inventory["cudnn"])
        assert (recorded["devices"][2]["uuid"], recorded["devices"][2]["temperature"]) == (new["uuid"], None)


def test_a_hung_nvml_holds_up_neither_answers_nor_the_stop(stand_in):
    stand_in(NVML_SLEEPS=600)
    with running_server() as server, client_of(server) as http:
        for _ in range(2):
            gpu = http.get("/v1/devices/cuda:1").json()
            assert (gpu["name"], gpu["temperature"]) == ("New card", None)


@pytest.mark.parametrize(
    ("settings", "usable", "reason"),
    [
        ({"CUDNN": 8005}, True, "bfloat16 needs cuDNN 8100, and the one that loads here is 8005."),
        ({"CARDS": 1}, True, "bfloat16 needs compute capability 8.0, and cuda:0 (Old card) has 7.0."),
        ({"CUDNN_STATUS": 1001}, False, "cudnnCreate gave CUDNN_STATUS_NOT_INITIALIZED (1001)."),
        ({"CARDS": 0}, False, "The NVIDIA driver offers no GPU (cuInit gave error 100: no device is detected)."),
    ],
)
def test_why_cudnn_has_no_bf16(stand_in, stand_in_wheels, monkeypatch, settings, usable, reason):
    stand_in(**settings)
    monkeypatch.setattr(sys, "path", [str(stand_in_wheels), *sys.path])
    with Machine() as machine:
        cudnn = machine.cudnn().result()
    assert (cudnn.usable, cudnn.bf16) == (usable, False)
    assert reason in cudnn.reason


def test_the_real_cudnn_has_a_version_but_is_not_usable_without_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with Machine() as machine:
        cudnn = machine.cudnn().result()
    major, minor, patch, _ = map(int, version("nvidia-cudnn-cu13").split("."))
    assert (cudnn.version, cudnn.version_string) == (major * 10000 + minor * 100 + patch, f"{major}.{minor}.{patch}")
    assert cudnn.path.endswith("nvidia/cudnn/lib/libcudnn.so.9")
    assert (cudnn.usable, cudnn.bf16) == (False, False)
    assert cudnn.reason.startswith("cuDNN needs a GPU.")
