import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import client_of, running_server
from tests.startup import quick_start

# For this process and those that it starts. An idle thread of OpenBLAS or OpenMP spins on a core that others need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
_PATH = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATH))
quick_start.install()

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    """One real server with default settings, shared by the tests that do not change it."""
    with running_server() as running:
        yield running


@pytest.fixture(scope="session")
def http(server):
    with client_of(server) as client:
        yield client
