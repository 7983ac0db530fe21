"""A user's test suite, and pytest with the plugin, which the environment may or may not have installed."""

import re

import pytest

KERNELS = """
import numpy as np
from bf16check import Client


def relu(x):
    return np.maximum(x, 0).astype(x.dtype)


def unsupported(x):
    raise NotImplementedError("no such kernel")


def check(function, **keywords):
    return Client().check(function, "relu", select="relu.basic", acknowledge=True, **keywords)
"""


@pytest.fixture
def suite(pytester, monkeypatch):
    """Takes the source of a test file, and gives a function that runs pytest on it, by default in this process."""
    # Modules that a session imports first are dropped after it, and NumPy cannot be imported twice.
    import bf16check.client.client
    import bf16check.client.local
    import bf16check.client.remote  # noqa: F401

    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name in ("BF16CHECK_URL", "BF16CHECK_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    pytester.makeini("[pytest]\nfilterwarnings = error\naddopts = -p bf16check.pytest_plugin --tb=no")
    pytester.makepyfile(kernels=KERNELS)

    def suite(source):
        pytester.makepyfile(test_k=f"import pytest\nfrom kernels import *\n{source}")
        return pytester.runpytest_inprocess

    return suite


@pytest.fixture
def stored(http):
    """Takes pytest's result, and gives the run at the address that it printed."""

    def stored(session):
        [run_id] = re.findall(r"/#/runs/(\S+)", session.stdout.str())
        return http.get(f"/v1/runs/{run_id}").raise_for_status().json()

    return stored
