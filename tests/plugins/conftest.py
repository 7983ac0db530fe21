import pytest

from tests.plugins.packages import install_sample


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """A folder into which pip has installed the sample package."""
    return install_sample(tmp_path_factory.mktemp("sample"))
