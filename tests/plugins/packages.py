"""Folders of installed plugins, to put on a process's PYTHONPATH."""

import os
import shutil
import sys
from pathlib import Path

from tests.installs import run

SAMPLE = Path(__file__).with_name("sample")


def install_sample(target):
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--disable-pip-version-check"]
    run(sys.executable, "-m", "pip", "install", *options, "--target", target, SAMPLE)
    return target


def edited_copy(installed, target, file, old, new):
    shutil.copytree(installed, target)
    text = (target / file).read_text()
    assert old in text
    (target / file).write_text(text.replace(old, new))
    return target


def write_package(target, name, modules, ops=None, backends=None):
    """What pip would leave for version 0.1 of a package. `modules` holds sources, and the others entry points."""
    metadata = target / f"{name}-0.1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0.1\n")
    with (metadata / "entry_points.txt").open("w") as file:
        for group, entries in {"ops": ops or {}, "backends": backends or {}}.items():
            print(f"[bf16check.{group}]", *(f"{key} = {value}" for key, value in entries.items()), sep="\n", file=file)
    for module, source in modules.items():
        (target / f"{module}.py").write_text(source)
    return target


def python_path(*folders):
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get("PYTHONPATH")]))
