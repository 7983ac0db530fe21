"""The Docker files, as far as they can be tested with no Docker engine. No image is built here."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.installs import ROOT, assert_converts_and_checks, copy_of_the_project, run
from tests.runs.fleet.brokers import MACHINE
from tests.servers import clean_environment, client_of, free_port, running_process, running_server, wait_for

pytestmark = pytest.mark.extras


def instructions(kind):
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{kind} (.*)", text, re.MULTILINE)


def compose_services(*files, profile=None, **settings):
    for program in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(program[0]) and subprocess.run([*program, "version"], capture_output=True).returncode == 0:
            options = [f"--file={ROOT / file}" for file in files]
            if profile:
                options.append(f"--profile={profile}")
            environment = {name: value for name, value in clean_environment(**settings).items() if name != "PORT"}
            return yaml.safe_load(run(*program, "--env-file=/dev/null", *options, "config", env=environment))[
                "services"
            ]
    pytest.fail("Docker Compose is needed. It checks its files without an engine.")


def test_hadolint_has_no_complaint():
    assert run(Path(sys.executable).with_name("hadolint"), ROOT / "Dockerfile") == ""


def test_compose_needs_no_gpu_and_publishes_on_loopback():
    service = compose_services("docker-compose.yml")["bf16check"]
    assert not service["environment"]["BF16CHECK_BROKER"]
    (port,) = service["ports"]
    assert "127.0.0.1" in str(port)
    assert "deploy" not in service
    assert "BF16CHECK_BACKENDS" not in service["environment"]
    assert "/data" in str(service["volumes"])


def test_the_gpu_file_adds_the_cards_and_their_backends():
    services = compose_services("docker-compose.yml", "docker-compose.gpu.yml", profile="fleet")
    service = services["bf16check"]
    assert services["worker"]["deploy"] == service["deploy"]
    (cards,) = service["deploy"]["resources"]["reservations"]["devices"]
    assert (cards["driver"], cards["capabilities"]) == ("nvidia", ["gpu"])
    assert service["environment"]["BF16CHECK_BACKENDS"] == "cupy,cudnn"
    assert service["environment"]["BF16CHECK_ALLOW_ANONYMOUS"] == "true"


def script_of(words, **replacements):
    """Takes a service's `sh -c` line from Compose, and gives it as the container gets it, with text replaced."""
    shell, flag, script, *rest = words
    script = script.replace("$$", "$")
    for old, new in replacements.items():
        script = script.replace(old, str(new))
    return [shell, flag, script, *rest]


def stand_in_program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize(
    ("has_url", "has_redis", "command", "given", "expected"),
    [
        (False, False, "serve", "", "|unset"),
        (True, False, "serve", "", "|unset"),
        (True, True, "serve", "", "stored|"),
        (True, True, "serve", "mine", "mine|"),
        (True, True, "worker", "", "stored|unset"),
    ],
)
def test_only_beside_the_profiles_redis_the_server_joins_and_leaves_the_cards_to_the_worker(
    tmp_path, has_url, has_redis, command, given, expected
):
    """Stand-ins answer for Docker's name service, and print what `bf16check` would start with."""
    services = compose_services("docker-compose.yml", "docker-compose.gpu.yml", profile="fleet")
    assert services["worker"]["entrypoint"] == services["bf16check"]["entrypoint"]
    stand_in_program(tmp_path, "getent", f"exit {int(not has_redis)}")
    stand_in_program(tmp_path, "sleep", "")
    stand_in_program(tmp_path, "bf16check", 'echo "$1 $BF16CHECK_BROKER|${CUDA_VISIBLE_DEVICES-unset}"')
    if has_url:
        (tmp_path / "broker").write_text("stored\n")
    entry = script_of(services["bf16check"]["entrypoint"], **{"/fleet/": f"{tmp_path}/"})
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "BF16CHECK_BROKER": given}
    assert run(*entry, command, env=environment) == f"{command} {expected}\n"


def test_the_fleet_profile_needs_no_variable_and_its_redis_has_a_password_and_no_port(tmp_path, monkeypatch):
    """The services' own commands, with Redis on loopback and a stand-in for Docker's name service."""
    services = compose_services("docker-compose.yml", profile="fleet")
    server, redis, worker = services["bf16check"], services["redis"], services["worker"]
    assert ["ports" in redis, "ports" in worker, redis["profiles"], worker["profiles"]] == [False] * 2 + [["fleet"]] * 2
    assert server["command"] == json.loads(instructions("CMD")[0])

    port, stored = free_port(), tmp_path / "broker"
    on_loopback = f"redis-server --bind 127.0.0.1 --port {port} --dir {tmp_path}"
    start_redis = script_of(redis["command"], **{"/data/": f"{tmp_path}/", "redis-server": on_loopback})
    foreign = subprocess.run(
        start_redis, env=clean_environment(broker="redis://other"), capture_output=True, timeout=60
    )
    assert (foreign.returncode, foreign.stderr[:22]) == (2, b"Unset BF16CHECK_BROKER")
    test = redis["healthcheck"]["test"]
    health = (test if isinstance(test, str) else test[-1]).replace("redis-cli", f"redis-cli -p {port}")

    stand_in_program(tmp_path, "getent", "")
    at_loopback = f'export BF16CHECK_BROKER="${{BF16CHECK_BROKER%@redis}}@127.0.0.1:{port}"'
    stand_in_program(tmp_path, "bf16check", f'{at_loopback}; exec {shlex.join(MACHINE)} "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    entry = script_of(server["entrypoint"], **{"/fleet/": f"{tmp_path}/"})
    with running_process(start_redis):
        wait_for(lambda: subprocess.run(health, shell=True).returncode == 0)
        with (
            running_server([*entry, "serve"], workers=1) as started,
            running_process([*entry, *worker["command"]], workers=1),
            client_of(started) as http,
        ):
            wait_for(lambda: len(http.get("/v1/hosts").json()["hosts"]) == 2)
            assert http.post("/v1/runs?gate=true", json={"hosts": "worker"}).status_code == 200

    drawn = stored.read_text()
    assert re.fullmatch(r"redis://:[0-9a-f]{32}@redis\n", drawn)
    print_password = script_of(redis["command"], **{"/data/": f"{tmp_path}/", "redis-server": "echo"})
    assert run(*print_password, env=clean_environment()).split()[-1] in drawn
    assert run(*print_password, env=clean_environment(broker="redis://:0123abc@redis")).split()[-1] == "0123abc"


@pytest.mark.parametrize(("given", "extra", "major"), [("", "cuda", "13"), ("cuda12", "cuda12", "12")])
def test_the_build_argument_picks_an_extra_and_a_base_of_its_version(monkeypatch, given, extra, major):
    monkeypatch.setenv("CUDA_EXTRA", given)
    services = compose_services("docker-compose.yml", profile="fleet")
    assert [services[name]["build"]["args"] for name in ("bf16check", "worker")] == [{"CUDA_EXTRA": extra}] * 2
    [base] = (line for line in instructions("FROM") if line.endswith(f" AS base-{extra}"))
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][extra]
    assert base.startswith(f"nvidia/cuda:{major}.")
    assert any(each.startswith(f"cupy-cuda{major}x") for each in requirements)


COMPILE_A_KERNEL = """
from bf16check.engine.backends.cuda.compiler import cached_cubin, header_directory
from bf16check.engine.backends.cupy.launch import KERNELS
cached_cubin(KERNELS / "softmax.cu", (9, 0))
print(header_directory())
"""


def test_the_install_and_start_commands_give_a_healthy_service(tmp_path, monkeypatch):
    """The Dockerfile's own lines, with its folders moved under a temporary one and its address on loopback."""

    def relocated(text):
        return re.sub(r"/opt/bf16check|/data\b", lambda folder: f"{tmp_path}{folder[0]}", text)

    copied = [name for line in instructions("COPY") if "--from" not in line for name in line.split()[:-1]]
    assert {f"!{name}" for name in copied} <= set((ROOT / ".dockerignore").read_text().split())
    source = copy_of_the_project(tmp_path / "src", copied)
    (install,) = (re.sub(r"--mount=\S+", "", line) for line in instructions("RUN") if "pip install" in line)
    monkeypatch.setenv("PIP_COMPILE", "false")
    monkeypatch.setenv(*instructions("ARG")[0].split("="))
    try:
        run("sh", "-c", relocated(install), cwd=source)
        shutil.rmtree(source)
        monkeypatch.chdir(tmp_path)
        for name, value in (pair.split("=") for line in instructions("ENV") for pair in line.split()):
            monkeypatch.setenv(name, os.path.expandvars(relocated(value)))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

        start = [word for kind in ("ENTRYPOINT", "CMD") for word in json.loads(instructions(kind)[0])]
        assert shutil.which(start[0]) == relocated("/opt/bf16check/bin/bf16check")
        start[start.index("0.0.0.0")] = "127.0.0.1"
        with running_server(start) as server, client_of(server) as http:
            (health,) = instructions("HEALTHCHECK")
            probe = json.loads(health.partition("CMD")[2].replace("8000", str(http.base_url.port)))
            run(*probe)
            assert_converts_and_checks(http)
            backends = {each["name"]: each for each in http.get("/v1/backends").json()["backends"]}
        assert subprocess.run(probe, capture_output=True).returncode == 1
        assert "NVRTC" in backends["cupy"]["version"]
        assert backends["cudnn"]["version"].startswith("cuDNN 9")
        assert run("python3", "-c", COMPILE_A_KERNEL).startswith(str(tmp_path))
        assert list((tmp_path / "data/cache").rglob("softmax-*.cubin"))
    finally:
        shutil.rmtree(tmp_path / "opt", ignore_errors=True)  # Over a gigabyte.


def test_the_image_runs_as_a_user_who_owns_its_volume():
    (user,), (volume,) = instructions("USER"), instructions("VOLUME")
    (setup,) = (line for line in instructions("RUN") if "useradd" in line)
    assert f"--uid {user.partition(':')[0]} " in setup
    assert not user.startswith("0")
    assert setup.endswith(f"--owner bf16check --group bf16check {volume}")
