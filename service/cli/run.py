import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from .connecting import open_service, refuse_empty_url
from .exits import Exit
from .options import (
    Accumulator,
    AllowEdgeFailures,
    AllowKnownFaults,
    AsJson,
    Backends,
    Devices,
    Direction,
    Dtype,
    Hosts,
    Junit,
    Labels,
    Markdown,
    Require,
    RetrySeconds,
    Rounding,
    Several,
    Subnormals,
    Suite,
    Url,
)
from .report_files import clear_reports, write_report


def run(
    suite: Suite = None,
    select: Annotated[Several, typer.Option(metavar="GLOB", help="Checks, in place of --suite.")] = None,
    exclude: Annotated[Several, typer.Option(metavar="GLOB", help="Checks to leave out.")] = None,
    dtype: Dtype = None,
    direction: Direction = None,
    backend: Backends = None,
    device: Devices = None,
    host: Hosts = None,
    seed: int = 0,
    repeat: Annotated[int, typer.Option(help="Runs of each kernel. The worst counts.")] = 1,
    require: Require = "staged",
    subnormals: Subnormals = "either",
    rounding: Rounding = "nearest_even",
    accumulator: Accumulator = "float32",
    known_failure: Annotated[Several, typer.Option(metavar="GLOB", help="Checks that may fail.")] = None,
    known_failures_file: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The same, one to a line. # starts a comment.")
    ] = None,
    allow_known_faults: AllowKnownFaults = False,
    allow_edge_failures: AllowEdgeFailures = False,
    label: Labels = None,
    junit: Junit = None,
    markdown: Markdown = None,
    url: Url = None,
    retry_seconds: RetrySeconds = None,
    as_json: AsJson = False,
) -> None:
    """Run a suite, by default smoke. Options that take a list may be repeated, or hold commas."""
    clear_reports(junit, markdown)
    known_failures = list(known_failure or [])
    if known_failures_file:
        known_failures += _globs_in(known_failures_file)
    fields = {
        "suite": suite,
        "select": select or [],
        "exclude": exclude or [],
        "dtype": dtype,
        "direction": direction,
        "backends": backend or [],
        "devices": device or [],
        "hosts": host or [],
        "seed": seed,
        "repeat": repeat,
        "require": require,
        "subnormals": subnormals,
        "rounding": rounding,
        "accumulator": accumulator,
        "known_failures": known_failures,
        "allow_known_faults": allow_known_faults,
        "allow_edge_failures": allow_edge_failures,
        "labels": label or [],
    }
    run_and_report(fields, url, retry_seconds, as_json, junit, markdown)


def run_and_report(
    fields: Mapping[str, object],
    url: str | None,
    retry_seconds: float | None,
    as_json: bool,
    junit: Path | None,
    markdown: Path | None,
) -> None:
    """Takes the fields of a run's request, carries it out, writes its reports and exits with its status."""
    from ..runs.reports.junit import junit as as_junit
    from ..runs.reports.markdown import run_markdown
    from ..runs.reports.text import run_text, run_verdict
    from ..runs.request import RunRequest
    from .progress import follow_with_progress

    request = RunRequest.parse(fields, "option")
    refuse_empty_url(url)

    with open_service(url, retry_seconds) as service:
        finished = follow_with_progress(service, service.start_run(request))
    try:
        if as_json:
            print(finished.model_dump_json(indent=2, ensure_ascii=True), flush=True)
            warnings = [f"Warning: {warning}" for warning in finished.warnings]
            print(*warnings, run_verdict(finished), sep="\n", file=sys.stderr)
        else:
            print(run_text(finished), flush=True)
    finally:  # Also when the reader of a pipe has left.
        if junit:
            write_report(junit, as_junit(finished))
        if markdown:
            write_report(markdown, run_markdown(finished).encode())
    raise typer.Exit(Exit.of(finished.status))


def _globs_in(path: Path) -> list[str]:
    """Gives the lines of a file, without comments and empty lines."""
    from ..engine.tensors.decoding import decode_text

    lines = decode_text(path.read_bytes()).splitlines()
    globs = [line.partition("#")[0].strip() for line in lines]
    return [glob for glob in globs if glob]
