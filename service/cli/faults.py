"""Whatever stops a command, as a message and an exit status. Only a verdict may give the status 1."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import typer

from ..errors import Bf16CheckError, InvalidInput, NotFound, TooLarge
from .exits import Exit

_LONGEST_CAUSE = 300


def report(fault: BaseException) -> Exit:
    """Prints what stopped the command, and gives its exit status."""
    while isinstance(fault, BaseExceptionGroup):
        fault = fault.exceptions[0]
    with suppress(OSError):
        if sys.flags.dev_mode:
            traceback.print_exception(fault)
        if not isinstance(fault, BrokenPipeError):  # Quietly, as `| head` expects.
            print(f"bf16check: {_describe(fault)}", file=sys.stderr)
    _drop_unwritable_output()
    return Exit.WRONG_USAGE if isinstance(fault, InvalidInput | NotFound | TooLarge) else Exit.COULD_NOT_RUN


@contextmanager
def no_false_verdict() -> Iterator[None]:
    """Surrounds a command, and takes the faults that Typer or a library would turn into the status 1 or 120."""
    try:
        try:
            with _native_exits_caught():
                yield
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except (EOFError, BrokenPipeError) as fault:
        raise typer.Exit(report(fault)) from None
    except SystemExit as stop:
        if stop.code == Exit.FAILED or not isinstance(stop.code, int | None):
            raise Bf16CheckError(f"A library or a script ended the command with {stop.code!r:.200}.") from None
        raise


@contextmanager
def _native_exits_caught() -> Iterator[None]:
    """Out of memory, NumPy's OpenBLAS calls C's `exit(1)`, which Python never sees."""
    import ctypes

    libc, is_running = ctypes.CDLL(None), True

    def at_exit(_: int) -> None:
        if is_running:
            os.write(2, b"bf16check: A library ended the process, most likely for lack of memory.\n")
            os._exit(Exit.COULD_NOT_RUN)

    handler = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(at_exit)
    # Unlike one of `atexit`, this handler can be taken back before Python shuts down. Its address is its key.
    libc["__cxa_atexit"](handler, None, handler)
    try:
        yield
    finally:
        is_running = False
        libc["__cxa_finalize"](handler)


def _describe(fault: BaseException) -> str:
    if isinstance(fault, Bf16CheckError):
        return str(fault)
    cause = " ".join(str(fault).split())[:_LONGEST_CAUSE].rstrip(".")
    if isinstance(fault, MemoryError):
        return f"Out of memory{f' ({cause})' if cause else ''}. Free some, or give it a smaller input."
    if isinstance(fault, OSError):
        return f"The system refused: {cause}."
    places = [f" at {Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(fault.__traceback__)]
    return (
        f"Stopped by an unforeseen {type(fault).__name__}{places[-1] if places else ''}: {cause}. "
        "This is no verdict on a kernel. PYTHONDEVMODE=1 shows the trace."
    )


def _drop_unwritable_output() -> None:
    """Python flushes both streams as it ends, and exits with 120 if that fails."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
