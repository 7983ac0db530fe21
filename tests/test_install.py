import os
import shutil
import sys
import tomllib
import zipfile
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, requires
from itertools import chain

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.installs import ROOT, assert_converts_and_checks, copy_of_the_project, pip, pip_install, run
from tests.runs.fleet.brokers import running_fleet
from tests.servers import clean_environment, client_of, running_server

pytestmark = pytest.mark.extras


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/startup"))  # And nothing else, least of all the checkout.
    return copy_of_the_project(tmp_path / "source", ["pyproject.toml", "README.md", ".gitignore", "service"])


def test_from_a_wheel(source, tmp_path, monkeypatch):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)  # By way of the source archive.
    shutil.rmtree(source)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = [path for path in (ROOT / "service").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert shipped == {f"bf16check/{path.relative_to(ROOT / 'service')}" for path in files}
    assert "bf16check/engine/backends/cupy/kernels/softmax.cu" in shipped

    programs = pip_install(tmp_path / "environment", wheel)
    installed = pip(tmp_path / "environment", "freeze").lower()
    assert not [
        name
        for name in ("torch", "cuda", "cupy", "nvidia", "celery", "redis")
        if name in installed.replace(str(tmp_path), "")
    ]
    as_a_user_would = ["env", "-u", "PYTHONPATH", programs / "bf16check", "serve"]
    with running_server(as_a_user_would) as server, client_of(server) as http:
        assert_converts_and_checks(http)

    # pytest finds the plugin by itself.
    pip_install(tmp_path / "environment", "pytest")
    check = "Client().check(lambda x: x.clip(0).astype(x.dtype), 'relu', select='relu.basic')"
    (tmp_path / "test_relu.py").write_text(f"from bf16check import Client\ndef test_relu(): {check}")
    assert "Checks: 1 passed." in run(programs / "pytest", "-Werror", "test_relu.py", env=clean_environment())

    # The `fleet` extra alone, with none of the packages that the tests bring along.
    pip_install(tmp_path / "environment", f"{wheel}[fleet]")
    with running_fleet([programs / "bf16check"]) as fleet:
        fleet.join("a")
        assert fleet.http.post("/v1/runs?gate=true", json={"hosts": "a"}).status_code == 200

    # cuDNN's wheel alone, with none of the `cuda` extra.
    pip_install(tmp_path / "environment", "--no-deps", "nvidia-cudnn-cu13")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with running_server([programs / "bf16check", "serve"]) as server, client_of(server) as http:
        cudnn = http.get("/v1/cudnn").json()
    assert f"nvidia-cudnn-cu13=={cudnn['version_string']}." in (ROOT / "constraints.txt").read_text()
    assert cudnn["path"].startswith(os.path.realpath(tmp_path))
    assert (cudnn["usable"], cudnn["reason"][:18]) == (False, "cuDNN needs a GPU.")
    shutil.rmtree(tmp_path / "environment")


def test_from_a_git_url(source, tmp_path):
    git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"
    for command in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run(*git, *command)
    programs = pip_install(tmp_path / "environment", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    with running_server([programs / "bf16check", "serve"]) as server, client_of(server) as http:
        assert_converts_and_checks(http)
    assert run(programs / "bf16check", "run", env=clean_environment(data_dir=tmp_path / "data")).startswith("PASSED")
    shutil.rmtree(tmp_path / "environment")


def test_every_package_that_an_extra_brings_is_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [Requirement(each) for each in chain(project["dependencies"], *project["optional-dependencies"].values())]
    seen = set()
    while wanted:
        requirement = wanted.pop()
        for extra in {"", *requirement.extras}:
            if (key := (canonicalize_name(requirement.name), extra)) not in seen:
                seen.add(key)
                with suppress(PackageNotFoundError):
                    needs = map(Requirement, requires(requirement.name) or [])
                    wanted += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    pinned = {line.partition("==")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    assert {name for name, _ in seen} - pinned == set()
