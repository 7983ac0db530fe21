"""In pytest's main process: gathers the results from the reports, names them, and notes what may be missing."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection
from hashlib import sha256
from typing import Any

import pytest

from .recorder import KEY, Batch, Rest

_NAMES_SHOWN = 3
_LONGEST_SHOWN = 200
_LONGEST_NAME = 900


class Gatherer:
    def __init__(self) -> None:
        self.host: dict[str, Any] = {}
        self._results: dict[str, list[dict[str, Any]]] = {}
        """By test."""
        self._unreported: list[Batch] = []
        self._failed: set[str] = set()
        self._failed_by_a_check: set[str] = set()
        self._skipped: set[str] = set()

    @property
    def results(self) -> list[dict[str, Any]]:
        """Gives the results as JSON values, with names and an order that do not depend on which test ran when."""
        named = []
        times: Counter[str] = Counter()
        for test, results in sorted(self._results.items()):
            for result in results:
                name = _fitted(f"{test} / {result['check'] or result['op']}", _LONGEST_NAME)
                times[name] += 1
                named.append(result | {"check": name if times[name] == 1 else f"{name} #{times[name]}"})
        return named

    @property
    def problems(self) -> list[str]:
        """A test that failed for another reason may never have reached its checks."""
        return _listed("Failed in pytest, and not by a check", self._failed - self._failed_by_a_check)

    @property
    def warnings(self) -> list[str]:
        return _listed("Skipped by pytest, or ended by xfail, with any checks in them", self._skipped)

    def add_rest(self, rest: Rest) -> None:
        for batch in rest["batches"]:
            if batch not in self._unreported:  # Each worker imports every module, and runs its checks.
                self._unreported.append(batch)
                self._add(batch)
        if rest["host"]:
            self.host = _merged(self.host or rest["host"], rest["host"])

    def _add(self, batch: Batch, report: pytest.TestReport | None = None) -> None:
        for text, raises in batch["results"]:
            result = json.loads(text)
            result["known_failure"] = report is not None and _is_known_failure(result["status"], raises, report)
            self._results.setdefault(batch["test"], []).append(result)
            if report and report.failed and result["status"] not in ("passed", "skipped"):
                self._failed_by_a_check.add(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if batch := getattr(report, KEY, None):
            self._add(batch, report)
        if not (batch and hasattr(report, "wasxfail")):  # Its known failures tell of it.
            self.pytest_collectreport(report)

    def pytest_collectreport(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.failed:
            self._failed.add(report.nodeid)
        elif report.skipped:
            self._skipped.add(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if rest := getattr(node, "workeroutput", {}).get(KEY):
            self.add_rest(rest)


def _merged(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """Takes the host as two processes saw it, and gives it with all that either has loaded."""
    _, fuller = sorted([one, other], key=lambda host: (len(host["devices"]), "torch" in host["libraries"]))
    return fuller | {"libraries": dict(sorted((one["libraries"] | other["libraries"]).items()))}


def _is_known_failure(status: str, raises: bool, report: pytest.TestReport) -> bool:
    """Tells whether the test expects the check to fail: it is marked `xfail`, or it has caught the exception."""
    if hasattr(report, "wasxfail"):
        return status == "failed" or report.passed
    return status == "failed" and raises and report.passed


def _listed(what: str, tests: Collection[str]) -> list[str]:
    shown = ", ".join(_fitted(test, _LONGEST_SHOWN) for test in sorted(tests)[:_NAMES_SHOWN])
    more = f" and {len(tests) - _NAMES_SHOWN} more" if len(tests) > _NAMES_SHOWN else ""
    return [f"{what}: {shown}{more}."] if tests else []


def _fitted(name: str, length: int) -> str:
    """Gives a name that a server takes: printable, and if it is too long, cut and ended with a digest of the whole."""
    printable = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in name)
    if len(printable) <= length:
        return printable
    return f"{printable[:length]}...{sha256(printable.encode()).hexdigest()[:12]}"
