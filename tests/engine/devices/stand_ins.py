"""Running other processes with the stand-in for the driver, or with none of the system's own CUDA libraries."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from bf16check.engine.devices.libraries import MissingLibrary, load_library
from bf16check.workers.probing import ProbeProcesses


def _has_driver():
    try:
        return load_library("cuda", [1]) is not None
    except MissingLibrary:
        return False


no_driver = pytest.mark.skipif(_has_driver(), reason="This machine has an NVIDIA driver.")


def build_driver(root, names=("libcuda.so.1", "libnvidia-ml.so.1", "libcudnn.so.9")):
    """Lays the stand-in out as a wheel in this folder, where a process finds it first if that is on its path."""
    from cuda.pathfinder import find_nvidia_header_directory

    (folder := root / "nvidia/stand_in/lib").mkdir(parents=True)
    source, headers = Path(__file__).with_name("stand_in_driver.c"), find_nvidia_header_directory("cudart")
    driver = folder / "libcuda.so.570.86.15"
    subprocess.run(["gcc", "-shared", "-fPIC", f"-I{headers}", source, "-o", driver], check=True)
    for name in names:
        (folder / name).symlink_to(driver)
    return root


def use_driver(root, monkeypatch):
    """Has other processes find the stand-in first, and gives a function that sets it up. This one never loads it."""
    monkeypatch.setenv("PYTHONPATH", f"{root}{os.pathsep}{os.environ['PYTHONPATH']}")
    monkeypatch.setattr(sys, "path", [str(root), *sys.path])
    return lambda **settings: [monkeypatch.setenv(f"STAND_IN_{key}", str(value)) for key, value in settings.items()]


def python_without_system_cuda():
    """Gives a command for this Python in which the loader finds no CUDA toolkit of the machine's."""
    loader = re.search(r"/\S+/ld-[^/\s]*\.so\S*", Path("/proc/self/maps").read_text())[0]
    return [loader, "--inhibit-cache", "--library-path", "", sys.executable]


def in_new_process(function):
    """The process gets this one's path and environment."""
    with closing(ProbeProcesses()) as processes:
        return processes.call(function, 120)
