"""In a process that runs tests: puts the results of each test's checks on its report.

Reports are what pytest-xdist sends from its workers, so the results travel as plain text.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, TypedDict

import pytest

if TYPE_CHECKING:
    from ..engine.verdict.result import Result

KEY = "bf16check"
"""The name of a `Batch` among a report's attributes, and of the `Rest` in a worker's output."""
OUTSIDE_TESTS = "outside a test"

Recorded = tuple[str, bool]
"""A Result as JSON, and whether its call raised unless it passed."""


class Batch(TypedDict):
    """The results of one phase of a test."""

    test: str
    results: list[Recorded]


class Rest(TypedDict):
    """What a process has to tell when its session ends."""

    batches: list[Batch]
    """Those that no report took: of checks outside the tests, or of a test that was interrupted."""
    host: dict[str, Any] | None
    """None if nothing is to be sent."""


class Recorder:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._test = OUTSIDE_TESTS
        self._in_test: deque[Recorded] = deque()
        self._outside: deque[Recorded] = deque()
        self._pending = self._outside

    def add(self, result: Result, raises: bool) -> None:
        # Copied now, since the test may go on to change it. An exception's message can hold any code point.
        text = json.dumps(result.model_dump(warnings=False), ensure_ascii=False, default=str)
        self._pending.append((text.encode(errors="replace").decode(), raises))

    def rest(self) -> Rest:
        batches = [_drained(self._in_test, self._test), _drained(self._outside, OUTSIDE_TESTS)]
        if not self._config.option.bf16check_url:
            return Rest(batches=batches, host=None)
        from ..client.posting import this_host

        return Rest(batches=batches, host=this_host())

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._test, self._pending = _stable_id(item), self._in_test
        yield
        self._pending = self._outside

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        if self._in_test and not outcome.excinfo:
            setattr(outcome.get_result(), KEY, _drained(self._in_test, self._test))

    def pytest_sessionfinish(self) -> None:
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[KEY] = self.rest()


def _drained(pending: deque[Recorded], test: str) -> Batch:
    # One by one, since another thread may be adding.
    return Batch(test=test, results=[pending.popleft() for _ in range(len(pending))])


def _stable_id(item: pytest.Item) -> str:
    """Gives the node id without the `@group` that some releases of pytest-xdist append."""
    before, has_group, _ = item.nodeid.partition(f"::{item.name}@")
    return f"{before}::{item.name}" if has_group else item.nodeid
