import pytest

from bf16check import Client


@pytest.fixture(scope="session")
def local_data_dir(tmp_path_factory):
    """One for all tests, so that their local clients share one set of workers."""
    return tmp_path_factory.mktemp("local")


@pytest.fixture(params=["local", "remote"])
def client(request, monkeypatch, local_data_dir):
    """A test that takes it runs twice, and must hold for both implementations."""
    monkeypatch.delenv("BF16CHECK_URL", raising=False)
    monkeypatch.setenv("BF16CHECK_DATA_DIR", str(local_data_dir))
    monkeypatch.setenv("BF16CHECK_WORKERS", "1")
    with Client(request.getfixturevalue("server").url if request.param == "remote" else None) as each:
        yield each
