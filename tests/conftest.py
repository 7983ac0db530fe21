import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import client_of, running_server
from tests.startup import quick_start

# What follows saves time in this process and in those that it starts.
# Without bytecode, each would compile the source anew.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# glibc would give the memory of each large array back to the system, and fault it in again for the next.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 * 2**20))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(256 * 2**20))
# An idle thread of OpenBLAS or OpenMP would spin on a core that others need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
_PATH = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATH))
quick_start.install()

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


# Each holds a test that takes minutes. Started last, that would keep one core busy while the others have finished.
_LONGEST_FIRST = ("test_scoreboard.py", "test_docker.py", "test_install.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in _LONGEST_FIRST)


@pytest.fixture(scope="session")
def server():
    """One real server with default settings, shared by the tests that do not change it."""
    with running_server() as running:
        yield running


@pytest.fixture(scope="session")
def http(server):
    with client_of(server) as client:
        yield client
