"""The pytest plugin: a summary of the checks that the tests ran, a seed for them, and sending them to a server.

Every pytest session of an environment imports this. So NumPy, pydantic and the engine load only once a check has run,
or an option asks for them.

PYTEST_DONT_REWRITE: it asserts nothing, so a program may import it before pytest does.
"""

from __future__ import annotations

from argparse import ArgumentTypeError
from contextlib import ExitStack

import pytest

from ..client.recording import recording
from ..errors import InvalidInput
from .gathering import Gatherer
from .recorder import Recorder
from .reporter import Reporter


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("bf16check").addoption
    add("--bf16check-seed", type=_seed, default=0, metavar="N", help="The seed of checks that state none. Default: 0.")
    add(
        "--bf16check-url",
        type=_url,
        metavar="URL",
        help="Store the checks' results as one run on this bf16check server. Its token comes from BF16CHECK_TOKEN.",
    )
    add(
        "--bf16check-label",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="Text to find that run by. It may be repeated.",
    )


def pytest_configure(config: pytest.Config) -> None:
    options = config.option
    recorder = Recorder(config)
    config.pluginmanager.register(recorder, "bf16check-recorder")
    if not hasattr(config, "workerinput"):  # It is no worker of pytest-xdist.
        _require_valid_labels(options.bf16check_label)
        gatherer = Gatherer()
        config.pluginmanager.register(gatherer, "bf16check-gatherer")
        config.pluginmanager.register(Reporter(config, recorder, gatherer), "bf16check-reporter")
    stack = ExitStack()
    stack.enter_context(recording(recorder.add, options.bf16check_seed))
    config.add_cleanup(stack.close)


def _seed(text: str) -> int:
    from ..engine.options import RunOptions

    try:
        return RunOptions.parse({"seed": text}, "the").seed
    except InvalidInput as error:
        raise ArgumentTypeError(str(error)) from None


def _url(text: str) -> str:
    if not text.strip():  # As a variable that is not set gives. The results would silently go nowhere.
        raise ArgumentTypeError("It is empty. Name a server, or leave the option out.")
    return text.strip()


def _require_valid_labels(labels: list[str]) -> None:
    """Refuses them before the tests run, and not after."""
    if not labels:
        return
    from ..runs.request import RunRequest

    try:
        RunRequest.parse({"labels": labels}, "field")
    except InvalidInput as error:
        raise pytest.UsageError(f"--bf16check-label: {error}") from None
