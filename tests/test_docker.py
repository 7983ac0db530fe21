"""The Docker files, as far as they can be tested with no Docker engine. No image is built here."""

import json
import os
import re
import shutil
import subprocess
import sys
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


def test_the_fleet_profile_gives_a_worker_and_a_redis_with_a_password_and_no_port(tmp_path):
    """The services' own commands, with Redis on loopback."""
    url = "redis://:0123abc@redis"
    services = compose_services("docker-compose.yml", profile="fleet", broker=url)
    redis, worker = services["redis"], services["worker"]
    assert {each["environment"]["BF16CHECK_BROKER"] for each in services.values()} == {url}
    assert ["ports" in redis, "ports" in worker, redis["profiles"], worker["profiles"]] == [False] * 2 + [["fleet"]] * 2

    port = free_port()
    *shell, script = redis["command"]
    script = script.replace("$$", "$").replace(
        "redis-server", f"redis-server --bind 127.0.0.1 --port {port} --dir {tmp_path}"
    )
    unset = subprocess.run([*shell, script], env=clean_environment(), capture_output=True, text=True, timeout=60)
    assert (unset.returncode, unset.stderr[:20]) == (2, "Set BF16CHECK_BROKER")
    test = redis["healthcheck"]["test"]
    health = (test if isinstance(test, str) else test[-1]).replace("redis-cli", f"redis-cli -p {port}")
    here = {"broker": url.replace("@redis", f"@127.0.0.1:{port}"), "workers": 1}
    with running_process([*shell, script], broker=url):
        wait_for(lambda: subprocess.run(health, shell=True).returncode == 0)
        with (
            running_server([*MACHINE, "serve"], **here) as server,
            running_process([*MACHINE, *worker["command"]], **here),
            client_of(server) as http,
        ):
            wait_for(lambda: len(http.get("/v1/hosts").json()["hosts"]) == 2)
            assert http.post("/v1/runs?gate=true", json={"hosts": "worker"}).status_code == 200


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
