"""Where the result of `bf16check convert` goes, and its progress bar."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rich.console import Console
from rich.progress import Progress, TaskID

from ..client.interface import OnProgress, TypedNumbers
from ..conversion.inputs import sniffed_format
from ..conversion.options import TEXT_FORMATS, Options, OutputFormat
from ..engine.tensors.file_types import HEAD_BYTES
from ..errors import InvalidInput
from .convert_tables import print_conversion

_PROGRESS_BYTES = 32 * 2**20


def table_output(original: Path | TypedNumbers, options: Options) -> OutputFormat | None:
    """Gives the output format to print as a table, or None to write the bytes as they are."""
    if options.output is None:
        if isinstance(original, TypedNumbers):
            return "json"
        with original.open("rb") as file:
            if sniffed_format(file.read(HEAD_BYTES), options) in (None, *TEXT_FORMATS):
                return "json"
        return "report" if sys.stdout.isatty() else None
    if options.output not in ("report", *TEXT_FORMATS) and sys.stdout.isatty():
        raise InvalidInput(f"{options.output} is not for a terminal. Name a file with -o, or redirect the output.")
    return "report" if options.output == "report" else None


@contextmanager
def standard_output(is_table: bool) -> Iterator[IO[bytes]]:
    """Gives a file to write the result to. A table is printed once the result is complete."""
    if is_table:
        body = io.BytesIO()
        yield body
        print_conversion(body.getvalue())
    else:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


@contextmanager
def progress_bars(original: Path | TypedNumbers) -> Iterator[OnProgress | None]:
    """Gives a callback that draws a bar for each step. None for a small input, or without a terminal."""
    console = Console(stderr=True)
    is_large = isinstance(original, Path) and (original.is_dir() or original.stat().st_size >= _PROGRESS_BYTES)
    if not (is_large and console.is_terminal):
        yield None
        return
    tasks: dict[str, TaskID] = {}

    def show(step: str, done: int, total: int) -> None:
        if step not in tasks:
            tasks[step] = bars.add_task(step, total=total)
        bars.update(tasks[step], completed=done)

    with Progress(console=console, transient=True, redirect_stdout=False) as bars:
        yield show
