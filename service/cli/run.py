from pathlib import Path
from typing import Annotated

import typer

from ..errors import InvalidInput, quote
from .exits import Exit
from .options import AsJson, Direction, Dtype, Markdown, Require, RetrySeconds, Rounding, Subnormals, Suite, Url

Several = list[str] | None


def run(
    suite: Suite = None,
    select: Annotated[Several, typer.Option(metavar="GLOB", help="Checks, in place of --suite.")] = None,
    exclude: Annotated[Several, typer.Option(metavar="GLOB", help="Checks to leave out.")] = None,
    dtype: Dtype = None,
    direction: Direction = None,
    backend: Annotated[Several, typer.Option(metavar="NAME", help="By default BF16CHECK_BACKENDS.")] = None,
    device: Annotated[Several, typer.Option(metavar="ID", help="By default all that a backend supports.")] = None,
    host: Annotated[Several, typer.Option(metavar="GLOB", help="Hosts of the fleet. By default all.")] = None,
    seed: int = 0,
    repeat: Annotated[int, typer.Option(help="Runs of each kernel. The worst counts.")] = 1,
    require: Require = "staged",
    subnormals: Subnormals = "either",
    rounding: Rounding = "nearest_even",
    known_failure: Annotated[Several, typer.Option(metavar="GLOB", help="Checks that may fail.")] = None,
    known_failures_file: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The same, one to a line. # starts a comment.")
    ] = None,
    label: Annotated[Several, typer.Option(metavar="NAME=VALUE", help="Text to find the run by.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a JUnit XML report.")] = None,
    markdown: Markdown = None,
    url: Url = None,
    retry_seconds: RetrySeconds = None,
    as_json: AsJson = False,
) -> None:
    """Run a suite, by default smoke. Options that take a list may be repeated, or hold commas."""
    from ..runs.reports.junit import junit as as_junit
    from ..runs.reports.markdown import run_markdown
    from ..runs.reports.text import run_text
    from ..runs.request import RunRequest
    from .runs.following import follow
    from .runs.here import here, keep
    from .runs.report_files import clear_reports, write_report
    from .runs.there import there

    clear_reports(junit, markdown)
    lists = {"select": select, "exclude": exclude, "backends": backend, "devices": device, "hosts": host}
    known = [*(known_failure or ()), *(_lines_of(known_failures_file) if known_failures_file else ())]
    fields = {"suite": suite, "dtype": dtype, "direction": direction, "seed": seed, "repeat": repeat}
    fields |= {"require": require, "subnormals": subnormals, "rounding": rounding}
    given = {name: items or [] for name, items in (lists | {"known_failures": known, "labels": label}).items()}
    request = RunRequest.parse(fields | given, "option")

    with here() if url is None else there(url, retry_seconds) as site:
        finished = follow(site, site.start(request))
    if url is None:
        keep(finished)
    try:
        print(finished.model_dump_json(indent=2, ensure_ascii=True) if as_json else run_text(finished), flush=True)
    finally:  # Also when the reader of a pipe has left.
        if junit:
            write_report(junit, as_junit(finished))
        if markdown:
            write_report(markdown, run_markdown(finished).encode())
    raise typer.Exit(Exit.of(finished.status))


def _lines_of(path: Path) -> list[str]:
    from ..engine.tensors.json import decode_text

    try:
        lines = decode_text(path.read_bytes()).splitlines()
    except InvalidInput as error:
        raise InvalidInput(f"{quote(path)}: {error}") from None
    return [glob for line in lines if (glob := line.partition("#")[0].strip())]
