"""The list of commands, and the one place where an error becomes an exit status.

Every start imports each command's module. So a command imports what it works with in its body, and not at the top.
"""

import io
import sys
from typing import Annotated, Any

import typer

from ..version import __version__
from .audit import audit
from .checks import checks
from .compare import compare
from .convert import convert
from .devices import devices
from .doctor import doctor
from .exits import Exit
from .faults import no_false_verdict, report
from .help import Command, Group
from .run import run
from .search import search
from .serve import serve
from .verify import verify
from .worker import worker


class _Commands(Group):
    def invoke(self, ctx: Any) -> Any:
        with no_false_verdict():
            return super().invoke(ctx)


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Tells the truth about bfloat16 arithmetic."""


for command in (serve, devices, doctor, convert, checks, run, search, audit, compare, verify, worker):
    # To `convert`, -0.5 is a number and no option. What follows the script of `audit` is the script's.
    parsing = {"ignore_unknown_options": command is convert, "allow_interspersed_args": command is not audit}
    app.command(cls=Command, context_settings=parsing)(command)


def main() -> None:
    if sys.argv[1:] == ["--version"]:  # To build the commands, Typer loads pydantic, which takes longer than the rest.
        print(__version__)
        sys.exit(Exit.PASSED)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label that the locale lacks must not hide the verdict.
    try:
        app()
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as fault:  # A panic in a library written in Rust is no Exception.
        sys.exit(report(fault))
