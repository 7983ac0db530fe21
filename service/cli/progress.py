"""Follows a run to its end, with its progress on standard error."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ..client.interface import Service
from ..client.runs import follow
from ..runs.models import Run
from ..runs.reports.words import tally

_LINE_SECONDS = 10
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def follow_with_progress(service: Service, run: Run) -> Run:
    """Takes a run that has been started, and gives it finished, with its results.

    Ctrl-C or SIGTERM cancels it, so a CI job that is stopped leaves no work behind.
    """
    print(f"Run {run.id}", file=sys.stderr)
    display = _bar() if sys.stderr.isatty() else _lines()
    with _stop_request() as stop, display as show:
        for current in follow(service, run.id):
            if stop.is_set() and not current.is_finished:
                service.cancel_run(run.id)
            else:
                show(current)
    return current


@contextmanager
def _stop_request() -> Iterator[threading.Event]:
    """Gives an event that the first signal sets. A second one ends the command as usual."""
    stop = threading.Event()
    before = {number: signal.getsignal(number) for number in _STOP_SIGNALS}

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
            line: str = run.status
            if run.progress.done:
                line += f": {run.progress.done} of {run.progress.total}, {tally(run.counts)}"
            print(line, file=sys.stderr)

    yield show
