"""The steps from the driver to PyTorch: on the real libraries with no card, and on a stand-in for the driver."""

import json
import subprocess
import sys
from functools import partial
from importlib.util import find_spec

import pytest

from bf16check.doctor import driver, installation, libraries
from bf16check.engine.devices.cuda import runtime_version
from tests.engine.devices.stand_ins import build_driver, in_new_process, no_driver, use_driver
from tests.servers import clean_environment

extras = pytest.mark.extras


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return use_driver(build_driver(tmp_path / "wheels", ["libcuda.so.1"]), monkeypatch)


def doctor(*options, **settings):
    command = [sys.executable, "-m", "bf16check", "doctor", *options]
    return subprocess.run(command, env=clean_environment(**settings), capture_output=True, text=True)


def pci_bus(folder, vendor):
    (slot := folder / "bus/0000:3a:00.0").mkdir(parents=True)
    (slot / "vendor").write_text(f"{vendor}\n")
    (slot / "class").write_text("0x030200\n")
    return slot.parent


def try_driver_beside(bus):
    driver.PCI_DEVICES = bus
    return driver.try_driver()


@no_driver
@pytest.mark.parametrize(("vendor", "status"), [("0x10de", "broken"), ("0x8086", "absent")])
def test_a_missing_driver_is_broken_only_beside_an_nvidia_card(tmp_path, monkeypatch, vendor, status):
    monkeypatch.setattr(driver, "PCI_DEVICES", pci_bus(tmp_path, vendor))
    outcome = driver.try_driver()
    assert (outcome.status, "--gpus all" in str(outcome.remedy)) == (status, status == "broken")


@pytest.mark.skipif(find_spec("cupy") is not None, reason="The cuda extra is installed.")
def test_what_is_not_installed_is_absent():
    for name in ("runtime", "nvrtc", "launch", "cublas", "cudnn", "pytorch"):
        outcome = getattr(libraries, f"try_{name}")()
        assert (outcome.status, "extra" in outcome.detail) == ("absent", True)


def test_the_wheels_of_both_cudas_in_one_environment_are_broken(monkeypatch):
    monkeypatch.setattr(installation, "installed_packages", lambda: ["nvidia-cudnn-cu12", "nvidia-cudnn-cu13"])
    assert libraries.try_runtime()[:2] == (
        "broken",
        "nvidia-cudnn-cu12 and nvidia-cudnn-cu13 are both installed, and overwrite each other's files.",
    )


@extras
@no_driver
def test_with_no_gpu_the_real_libraries_go_as_far_as_they_can(tmp_path):
    done = doctor("--json", "--seconds", "600", data_dir=tmp_path, token="sesame")
    report = json.loads(done.stdout)
    statuses = {step["name"]: step["status"] for step in report["steps"]}
    # The machine's own CUDA toolkit may be of the other version, and its card may lack a driver.
    other_runtime = f"import ctypes; ctypes.CDLL('libcudart.so.{25 - int(runtime_version()[:2])}')"
    has_two_runtimes = subprocess.run([sys.executable, "-c", other_runtime], capture_output=True).returncode == 0
    if driver.try_driver().status == "broken":
        pytest.skip("This machine has an NVIDIA card and no driver.")
    assert statuses == {
        "driver": "absent",
        "runtime": "ok",
        "NVRTC": "ok",
        "launch": "absent",
        "cuBLAS": "absent",
        "cuDNN": "broken" if has_two_runtimes else "absent",
        "PyTorch": "ok" if find_spec("torch") else "absent",
        "data folder": "ok",
        "broker": "absent",
    }
    assert (done.returncode, report["first_broken"]) == ((3, "cuDNN") if has_two_runtimes else (0, None))
    assert "nvidia-cudnn-frontend" in report["packages"]
    assert "sesame" not in done.stdout


@extras
@pytest.mark.slow_cuda
def test_a_driver_that_hangs_is_the_first_broken_step_and_blocks_those_that_need_it(stand_in, tmp_path):
    stand_in(INIT_SLEEPS=600)
    done = doctor("--seconds", "4", data_dir=tmp_path)
    lines = done.stdout.splitlines()
    assert done.returncode == 3
    assert lines[0].split(maxsplit=2) == ["driver", "broken", "Its process gave no answer in 2 seconds."]
    assert [line.split()[1] for line in lines[1:7]] == ["blocked"] * 6
    assert lines[-1].startswith("The first broken step is driver. If this machine is only slow, raise --seconds.")


@extras
@pytest.mark.slow_cuda
@pytest.mark.parametrize(
    ("settings", "hidden", "status", "words"),
    [
        ({}, None, "ok", "cuda:1 (New card, capability 9.0)"),
        ({"CARDS": 0}, "", "absent", "hides every GPU"),
        ({"CARDS": 0}, "7", "broken", "Unset CUDA_VISIBLE_DEVICES"),
        ({"INIT_STATUS": driver.DRIVER_MISMATCH}, None, "broken", "Reboot after an upgrade"),
    ],
)
def test_what_the_driver_says_has_its_remedy(stand_in, tmp_path, monkeypatch, settings, hidden, status, words):
    stand_in(**settings)
    if hidden is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
    outcome = in_new_process(partial(try_driver_beside, pci_bus(tmp_path, "0x10de")))
    assert (outcome.status, words in f"{outcome.detail} {outcome.remedy}") == (status, True)


@extras
@pytest.mark.slow_cuda
@pytest.mark.parametrize(
    ("step", "settings", "detail", "remedy"),
    [
        (libraries.try_runtime, {"DRIVER": 11080}, "this one is for CUDA 11.8", "Upgrade the driver"),
        (
            libraries.try_launch,
            {"DRIVER": 13000, "BUSY": 9, "EXCLUSIVE": 1},
            "exclusive mode",
            "Stop the other process",
        ),
    ],
    ids=["old_driver", "busy_card"],
)
def test_a_later_step_has_its_remedy(stand_in, step, settings, detail, remedy):
    stand_in(**settings)
    outcome = in_new_process(step)
    assert (outcome.status, detail in outcome.detail, remedy in outcome.remedy) == ("broken", True, True)


@extras
def test_a_part_of_another_cudnn_on_the_loaders_path_is_found(tmp_path, monkeypatch):
    (source := tmp_path / "other.c").write_text("int cudnnAdvVersionCheck(void) { return 1002; }")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", tmp_path / "libcudnn_adv.so.9"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    outcome = in_new_process(libraries.try_cudnn)
    assert outcome[:2] == ("broken", "cudnnAdvVersionCheck gave CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH.")
