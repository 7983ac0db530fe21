"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Url = Annotated[
    str | None, typer.Option(envvar="BF16CHECK_URL", help="Ask this server. Without it, the work is done here.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a JUnit XML report.")]
Markdown = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a summary in Markdown.")]
RetrySeconds = Annotated[
    float | None,
    typer.Option(
        min=0, help="The wait for a server that is away or busy. By default 120, or 15 until it has answered."
    ),
]

Suite = Annotated[str | None, typer.Option(help="smoke, standard, full or huge.")]
Dtype = Annotated[str | None, typer.Option(help="bfloat16, float16 or float32.")]
Direction = Annotated[str | None, typer.Option(help="forward or grad.")]

Require = Annotated[str, typer.Option(help="exact, single, staged or loose.")]
Subnormals = Annotated[str, typer.Option(help="either or preserve.")]
Rounding = Annotated[str, typer.Option(help="nearest_even or toward_zero.")]
Accumulator = Annotated[str, typer.Option(help="Of fp8 products: float32, or promoted or short for Ada and Hopper.")]
AllowKnownFaults = Annotated[
    bool, typer.Option("--allow-known-faults", help="Do not fail for the faults that docs/libraries.md lists.")
]
AllowEdgeFailures = Annotated[
    bool, typer.Option("--allow-edge-failures", help="Do not fail for what only infinity, NaN or extreme values show.")
]

Several = list[str] | None
Backends = Annotated[Several, typer.Option(metavar="NAME", help="By default BF16CHECK_BACKENDS.")]
Devices = Annotated[Several, typer.Option(metavar="ID", help="By default all that a backend supports.")]
Hosts = Annotated[Several, typer.Option(metavar="GLOB", help="Hosts of the fleet. By default all.")]
Labels = Annotated[Several, typer.Option(metavar="NAME=VALUE", help="Text to find the run by.")]
