from typing import Annotated

import typer

from .connecting import open_service
from .exits import Exit
from .options import AsJson, Direction, Dtype, Suite, Url


def checks(
    select: Annotated[str | None, typer.Option(help="Globs over names, with commas between.")] = None,
    op: str | None = None,
    suite: Suite = None,
    dtype: Dtype = None,
    direction: Direction = None,
    shapes: Annotated[str | None, typer.Option(help="With --op: its designed inputs at these, as 8x4096,1x64.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the named checks."""
    from ..engine.cases.catalog import CheckList, CheckQuery

    filters = {"op": op, "suite": suite, "dtype": dtype, "direction": direction, "select": select}
    query = CheckQuery.parse(filters | {"shapes": shapes}, "filter")
    with open_service(url) as service:
        found = service.checks(query)
    if as_json:
        print(CheckList(checks=found).model_dump_json(indent=2))
    elif found:
        # Plain columns: a name is never wrapped or cut, so it can be copied and grepped.
        width = max(len(check.name) for check in found)
        print(f"{'Check':{width}}  {'Suite':8}  What it is there to catch")
        for check in found:
            print(f"{check.name:{width}}  {next(iter(check.suites), ''):8}  {check.description}")
    if not found:
        typer.echo("bf16check: No check matches.", err=True)
        raise typer.Exit(Exit.COULD_NOT_RUN)
