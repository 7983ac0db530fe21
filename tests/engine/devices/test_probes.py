"""The ctypes probes, against the real cuDNN and a stand-in for the driver. No real card is involved."""

import json
import sys
import time
from functools import partial
from importlib.metadata import version

import pytest

from bf16check.engine.devices import driver
from bf16check.engine.devices.cuda import probe_cuda, runtime_version
from bf16check.workers.machine import Machine
from tests.engine.devices.stand_ins import build_driver, in_new_process, no_driver, use_driver
from tests.installs import run
from tests.servers import clean_environment, client_of, running_server

pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def stand_in_wheels(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("wheels"))


@pytest.fixture
def stand_in(stand_in_wheels, monkeypatch):
    return use_driver(stand_in_wheels, monkeypatch)


@no_driver
@pytest.mark.slow_cuda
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
            "temperature": 43,
            "ecc_errors": 2,
        }
        assert (old["compute_capability"], old["bf16"], old["fp16"]) == ("7.0", "emulated", "native")
        assert (old["memory_used"], old["utilization"], old["ecc_errors"]) == (0, None, None)
        assert (inventory["cuda"]["driver_version"], inventory["cuda"]["reason"]) == ("12.8", None)
        assert inventory["cuda"]["driver_release"] == "570.86.15"
        assert (inventory["cudnn"]["usable"], inventory["cudnn"]["bf16"]) == (True, True)
        time.sleep(1)
        assert http.get("/v1/devices/gpu:1").json()["temperature"] > 43
        gauges = http.get("/metrics").text
        assert f'gpu_utilization_percent{{device="cuda:1",host="{inventory["host"]}",model="New card"}} 37.0' in gauges
        assert 'gpu_utilization_percent{device="cuda:0"' not in gauges
        [recorded] = http.post("/v1/runs?gate=true", json={"select": "relu.basic"}).json()["environment"]["hosts"]
        assert (recorded["cuda"], recorded["cudnn"]) == (inventory["cuda"], inventory["cudnn"])
        assert (recorded["devices"][2]["uuid"], recorded["devices"][2]["temperature"]) == (new["uuid"], None)


@pytest.mark.slow_cuda
def test_a_hung_nvml_holds_up_neither_answers_nor_the_stop(stand_in):
    stand_in(NVML_SLEEPS=600)
    with running_server() as server, client_of(server) as http:
        for _ in range(2):
            gpu = http.get("/v1/devices/cuda:1").json()
            assert (gpu["name"], gpu["temperature"]) == ("New card", None)


@pytest.mark.slow_cuda
@pytest.mark.parametrize(
    ("settings", "usable", "reason"),
    [
        ({"CUDNN": 8005}, True, "bfloat16 needs cuDNN 8100, and the one that loads here is 8005."),
        ({"CARDS": 1, "CUDNN": 91002}, True, "bfloat16 needs compute capability 8.0, and cuda:0 (Old card) has 7.0."),
        ({"CARDS": 1}, False, "From 9.11 on cuDNN needs compute capability 7.5, and cuda:0 (Old card) has 7.0."),
        ({"BUSY": 1}, False, "cuda:1 has too little free memory"),
        ({"CUDNN_STATUS": 1001}, False, "cudnnCreate gave CUDNN_STATUS_NOT_INITIALIZED (1001)."),
        ({"CARDS": 0}, False, "The NVIDIA driver offers no GPU (cuInit gave error 100: no device is detected)."),
    ],
)
def test_why_cudnn_has_no_bf16(stand_in, settings, usable, reason):
    stand_in(**settings)
    with Machine() as machine:
        cudnn = machine.cudnn().result()
    assert (cudnn.usable, cudnn.bf16) == (usable, False)
    assert reason in cudnn.reason


def test_the_real_cudnn_has_a_version_but_is_not_usable_without_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with Machine() as machine:
        cudnn = machine.cudnn().result()
    major, minor, patch, _ = map(int, version(f"nvidia-cudnn-cu{runtime_version()[:2]}").split("."))
    assert (cudnn.version, cudnn.version_string) == (major * 10000 + minor * 100 + patch, f"{major}.{minor}.{patch}")
    assert cudnn.path.endswith("nvidia/cudnn/lib/libcudnn.so.9")
    assert (cudnn.usable, cudnn.bf16) == (False, False)
    assert cudnn.reason.startswith("cuDNN needs a GPU.")


@pytest.mark.slow_cuda
def test_the_first_answer_waits_for_nvml_to_start_and_gives_a_mig_instance_its_own_memory(stand_in):
    stand_in(NVML_SLEEPS=2, MIG=1)
    _, whole, instance = json.loads(
        run(sys.executable, "-m", "bf16check", "devices", "--json", env=clean_environment())
    )["devices"]
    assert (whole["uuid"][:4], whole["memory_used"]) == ("GPU-", 0)
    assert (instance["uuid"], instance["memory_used"]) == ("MIG-01000000-0000-0000-0000-0000000000a1", 2**30)
    assert instance["temperature"] > 40


def probe_with_kernel_module(version_file):
    driver.KERNEL_MODULE_VERSION = version_file
    return probe_cuda()[0]


@pytest.mark.slow_cuda
@pytest.mark.parametrize(
    ("folder", "module", "releases"),
    [
        ("lib", "UNIX x86_64 Kernel Module  570.86.15  Thu Jan 23", ("570.86.15", None)),
        ("compat", "UNIX Open Kernel Module for x86_64  535.183.01  Release Build", ("535.183.01", "570.86.15")),
        ("compat", None, (None, "570.86.15")),
    ],
)
def test_the_drivers_release_is_the_hosts(tmp_path, monkeypatch, folder, module, releases):
    use_driver(build_driver(tmp_path), monkeypatch)
    libraries = tmp_path / "nvidia/stand_in/lib"
    if folder != "lib":
        (tmp_path / folder).mkdir()
        moved = (libraries / "libcuda.so.570.86.15").rename(tmp_path / folder / "libcuda.so.570.86.15")
        (libraries / moved.name).symlink_to(moved)
    if module:
        (tmp_path / "version").write_text(f"NVRM version: NVIDIA {module}\nGCC version:  gcc version 12.3.0\n")
    cuda = in_new_process(partial(probe_with_kernel_module, tmp_path / "version"))
    assert (cuda.driver_release, cuda.driver_library_release) == releases


@no_driver
def test_a_runtime_with_no_driver_is_called_a_mere_library():
    cuda, _ = probe_cuda()
    assert cuda.runtime_version in ("12.9", "13.0")
    assert (
        cuda.runtime_note == "The runtime's version is only that of an installed library. There is no driver to run it."
    )


@pytest.mark.parametrize(("driver_version", "is_noted"), [(11080, True), (13010, False)])
def test_and_so_is_one_that_the_driver_is_too_old_for(stand_in, driver_version, is_noted):
    stand_in(DRIVER=driver_version)
    cuda, _ = in_new_process(probe_cuda)
    assert ("this one is for CUDA 11.8" in str(cuda.runtime_note)) == is_noted == bool(cuda.runtime_note)
