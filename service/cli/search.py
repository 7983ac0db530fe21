from typing import Annotated

import typer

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
    Url,
)
from .report_files import clear_reports
from .run import run_and_report


def search(
    ops: Annotated[Several, typer.Argument(metavar="[OP]...", help="Names or globs. By default all ops.")] = None,
    seconds: Annotated[float, typer.Option(help="For all searches together, on each device.")] = 60,
    dtype: Dtype = None,
    direction: Direction = None,
    backend: Backends = None,
    device: Devices = None,
    host: Hosts = None,
    seed: int = 0,
    repeat: Annotated[int, typer.Option(help="Runs of the kernel on each case. The worst counts.")] = 1,
    require: Require = "staged",
    subnormals: Subnormals = "either",
    rounding: Rounding = "nearest_even",
    accumulator: Accumulator = "float32",
    known_failure: Annotated[Several, typer.Option(metavar="GLOB", help="Searches that may fail.")] = None,
    allow_known_faults: AllowKnownFaults = False,
    allow_edge_failures: AllowEdgeFailures = False,
    label: Labels = None,
    junit: Junit = None,
    markdown: Markdown = None,
    url: Url = None,
    retry_seconds: RetrySeconds = None,
    as_json: AsJson = False,
) -> None:
    """Draw cases until one fails, and shrink it to its trigger. Each op, dtype and direction has its own search."""
    from ..settings import split_commas

    clear_reports(junit, markdown)
    fields = {
        "search_seconds": seconds,
        "select": [op if "." in op else f"{op}.*" for given in ops or [] for op in split_commas(given)],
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
        "known_failures": known_failure or [],
        "allow_known_faults": allow_known_faults,
        "allow_edge_failures": allow_edge_failures,
        "labels": label or [],
    }
    run_and_report(fields, url, retry_seconds, as_json, junit, markdown)
