import os

import pytest

from tests.engine.backends.cuda.builds import Builds


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cuda_builds"
    folder.mkdir(exist_ok=True)
    return Builds(folder)
