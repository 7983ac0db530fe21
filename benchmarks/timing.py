"""What the benchmarks share: timing in turns, a lean HTTP client, a process's memory, and targets."""

import re
import statistics
import time
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

MIB = 2**20
# Idle threads of OpenBLAS and OpenMP spin for up to a tenth of a second, on the cores that the next side needs.
SETTLING_SECONDS = 0.15


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def settled_seconds(action, *arguments):
    time.sleep(SETTLING_SECONDS)
    return seconds(partial(action, *arguments))


def in_turns(repeats, *measures):
    """The median of each measure. Taking turns spreads a disturbance over all of them."""
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def connect(server):
    """Not httpx, whose own time would hide the server's."""
    return closing(HTTPConnection(server.url.removeprefix("http://")))


def ask(connection, path, body=None, status=200):
    connection.request("GET" if body is None else "POST", path, body)
    response = connection.getresponse()
    content = response.read()
    assert response.status == status, content[:500]
    return content


def memory_mib(pid, kind):
    """`kind` is VmRSS, or VmHWM for the peak. It needs Linux."""
    return int(re.search(rf"{kind}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def within(label, value, target, unit="×"):
    print(f"{label}: {value:.2f}{unit} (target {target:g}{unit}){'' if value <= target else '  MISSED'}", flush=True)
    return value <= target
