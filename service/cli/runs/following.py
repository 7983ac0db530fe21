"""Follows a run to its end, with its progress on standard error."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ...runs.history import Which
from ...runs.models import Run
from ...runs.reports.words import tally

_POLL_SECONDS = 0.25
_LINE_SECONDS = 10
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Site(Protocol):
    def read(self, run_id: str, which: Which) -> Run: ...
    def cancel(self, run_id: str) -> None: ...


def follow(site: Site, run: Run) -> Run:
    """The finished run with its results. Ctrl-C or SIGTERM cancels it, so a CI job that is stopped leaves no work."""
    print(f"Run {run.id}", file=sys.stderr)
    with _stop_request() as stop, _bar() if sys.stderr.isatty() else _lines() as show:
        while not run.is_finished:
            time.sleep(_POLL_SECONDS)
            if stop.is_set():
                site.cancel(run.id)
            show(run := site.read(run.id, "none"))
    return site.read(run.id, "all")


@contextmanager
def _stop_request() -> Iterator[threading.Event]:
    """Set by the first signal. A second one ends the command as usual."""
    stop, before = threading.Event(), {number: signal.getsignal(number) for number in _STOP_SIGNALS}

    def restore(*_: object) -> None:
        stop.set()
        for number, handler in before.items():
            signal.signal(number, handler)

    for number in _STOP_SIGNALS:
        signal.signal(number, restore)
    try:
        yield stop
    finally:
        restore()


@contextmanager
def _bar() -> Iterator[Callable[[Run], None]]:
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("queued", total=None)
        yield lambda run: bar.update(
            task,
            completed=run.progress.done,
            total=run.progress.total,
            description=tally(run.counts) if run.progress.done else run.status,
        )


@contextmanager
def _lines() -> Iterator[Callable[[Run], None]]:
    due = time.monotonic()

    def show(run: Run) -> None:
        nonlocal due
        if time.monotonic() >= due and not run.is_finished:
            due = time.monotonic() + _LINE_SECONDS
            figures = f": {run.progress.done} of {run.progress.total}, {tally(run.counts)}" * bool(run.progress.done)
            print(f"{run.status}{figures}", file=sys.stderr)

    yield show
