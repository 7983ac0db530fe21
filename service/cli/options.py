"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Url = Annotated[
    str | None, typer.Option(envvar="BF16CHECK_URL", help="Ask this server. Without it, the work is done here.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Markdown = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a summary in Markdown.")]
RetrySeconds = Annotated[
    float | None,
    typer.Option(
        min=0, help="The wait for a server that is away or busy. By default 120, or 15 until it has answered."
    ),
]

Suite = Annotated[str | None, typer.Option(help="smoke, standard or full.")]
Dtype = Annotated[str | None, typer.Option(help="bfloat16, float16 or float32.")]
Direction = Annotated[str | None, typer.Option(help="forward or grad.")]

Require = Annotated[str, typer.Option(help="exact, single, staged or loose.")]
Subnormals = Annotated[str, typer.Option(help="either or preserve.")]
Rounding = Annotated[str, typer.Option(help="nearest_even or toward_zero.")]
