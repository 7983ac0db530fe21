"""At the end of a session: has the results sent, and their summary printed."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import pytest

from .gathering import Gatherer
from .recorder import Recorder

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_RUN_NO_TESTS = ("collectonly", "setuponly", "setupplan")


class Reporter:
    def __init__(self, config: pytest.Config, recorder: Recorder, gatherer: Gatherer) -> None:
        self._config, self._recorder, self._gatherer = config, recorder, gatherer
        self._runs_tests = False
        self._is_interrupted = False
        self._stored: str | None = None
        self._not_stored: str | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        self._runs_tests = not any(getattr(self._config.option, name, False) for name in _RUN_NO_TESTS)

    def pytest_keyboard_interrupt(self) -> None:
        self._is_interrupted = True  # Also by `pytest.exit`, which may state any exit status.

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self._gatherer.add_rest(self._recorder.rest())
        if not (self._config.option.bf16check_url and self._runs_tests):
            return
        from .upload import NotStored, upload

        request = self._request(session, exitstatus)
        try:
            self._stored = upload(request, self._config.option.bf16check_url, self._config.invocation_params.dir, _say)
        except NotStored as failure:
            self._not_stored = str(failure)
            if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
                session.exitstatus = pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        lines = []
        if results := self._gatherer.results:
            from .summary import summary

            lines = summary(results, in_full=self._config.option.verbose > 0)
        if self._stored:
            lines.append(self._stored)
        if lines:
            terminalreporter.write_sep("=", "bf16check")
        for line in lines:
            terminalreporter.write_line(line)

    def pytest_unconfigure(self) -> None:
        # Below pytest's last line, which may be green, and whatever options have turned the summary off.
        if self._not_stored:
            _say(self._not_stored)

    def _request(self, session: pytest.Session, exitstatus: int) -> dict[str, Any]:
        """Gives the body of POST /v1/runs/posted."""
        gatherer, options = self._gatherer, self._config.option
        problems = gatherer.problems
        has_ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
        if session.shouldfail or session.shouldstop or self._is_interrupted or not has_ended:
            problems.append("pytest stopped before it had run all tests.")
        return {
            "source": "pytest",
            "seed": options.bf16check_seed,
            "labels": options.bf16check_label,
            "host": gatherer.host,
            "problems": problems,
            "warnings": gatherer.warnings,
            "results": gatherer.results,
        }


def _say(text: str) -> None:
    sys.stdout.flush()
    print(f"\nbf16check: {text}", file=sys.stderr)
