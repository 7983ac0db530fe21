import pytest

from bf16check import Client


@pytest.fixture(params=["in process", "remote"])
def client(request):
    with Client(request.getfixturevalue("server").url if request.param == "remote" else None) as each:
        yield each
