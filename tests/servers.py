"""A real server process on loopback, for tests and benchmarks."""

import os
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

SERVE = (sys.executable, "-m", "bf16check", "serve")
FAULTY = (sys.executable, "-m", "tests.faulty_server")


@dataclass
class Process:
    process: subprocess.Popen
    data_dir: str
    log: Path


@dataclass
class Server(Process):
    url: str


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def clean_environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("BF16CHECK_")}
    return inherited | {f"BF16CHECK_{name.upper()}": str(value) for name, value in settings.items()}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return found


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def children(pid):
    """It needs Linux."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [int(child) for task in tasks for child in (task / "children").read_text().split()]


def client_of(server, **options):
    # The server speaks plain HTTP, and loading the system's certificates would take longer than most tests.
    no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.Client(base_url=server.url, timeout=120, trust_env=False, verify=no_certificates, **options)


@contextmanager
def running_process(command, **settings):
    """Keyword arguments are settings: `token="x"` sets BF16CHECK_TOKEN."""
    with tempfile.TemporaryDirectory() as data_dir, tempfile.NamedTemporaryFile("a") as log:
        settings = {"data_dir": data_dir} | settings
        process = subprocess.Popen(
            command, env=clean_environment(**settings), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            yield Process(process, str(settings["data_dir"]), Path(log.name))
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


@contextmanager
def running_server(command=SERVE, port=None, **settings):
    port = port or free_port()
    with running_process([*command, "--port", str(port)], **settings) as started:
        server = Server(**vars(started), url=f"http://127.0.0.1:{port}")
        _wait_until_healthy(server)
        yield server


def _wait_until_healthy(server):
    deadline = time.monotonic() + 120
    with client_of(server) as http:
        while server.process.poll() is None and time.monotonic() < deadline:
            try:
                http.get("/healthz").raise_for_status()
                return
            except httpx.TransportError:
                time.sleep(0.03)
    raise AssertionError(f"The server did not start:\n{server.log.read_text()}")
