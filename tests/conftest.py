import pytest
from hypothesis import HealthCheck, settings

from tests.servers import client_of, running_server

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
