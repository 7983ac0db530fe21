import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import InvalidInput, quote
from .connecting import open_service
from .exits import Exit
from .options import Accumulator, AsJson, Require, Rounding, Subnormals, Url

if TYPE_CHECKING:
    from ..engine.verdict.result import Result


def verify(
    name: Annotated[str, typer.Argument(help="A check such as softmax.basic, an op such as softmax, or graph.")],
    bundle: Annotated[
        Path,
        typer.Argument(
            exists=True,
            dir_okay=False,
            help="A check's outputs, an op's inputs and outputs, or a graph with those: safetensors, .npz or JSON.",
        ),
    ],
    seed: Annotated[int, typer.Option(min=0, help="The seed of the check's inputs.")] = 0,
    attr: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="An op's attribute, as in strides=2,2.")
    ] = None,
    dtype: Annotated[str | None, typer.Option(help="The dtype of an op's bare JSON lists.")] = None,
    require: Require = "staged",
    subnormals: Subnormals = "either",
    rounding: Rounding = "nearest_even",
    accumulator: Accumulator = "float32",
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Judge a kernel's outputs."""
    from ..engine.graphs.graph import GRAPH
    from ..engine.verdict.description import describe
    from ..engine.verdict.policy import Policy

    policy = Policy.parse(
        {"require": require, "subnormals": subnormals, "rounding": rounding, "accumulator": accumulator}, "option"
    )
    attrs = _split_attrs(attr or [])
    is_check = "." in name
    is_op = not is_check and name != GRAPH
    if (seed and not is_check) or ((attrs or dtype) and not is_op):
        raise InvalidInput("--seed goes with a named check, and --attr and --dtype go with an op.")
    with open_service(url) as service:
        if is_check:
            result = service.verify_file(name, bundle, seed, policy)
        elif is_op:
            result = service.verify_op_file(name, bundle, attrs, dtype, policy)
        else:
            result = service.verify_graph_file(bundle, policy)
    result.reproduce = shlex.join(["bf16check", *sys.argv[1:]])
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        print(describe(result))
        _print_outputs(result)
    raise typer.Exit(Exit.of(result.status))


def _split_attrs(stated: list[str]) -> dict[str, str]:
    attrs: dict[str, str] = {}
    for text in stated:
        name, equals, value = text.partition("=")
        if not equals or name in attrs:
            raise InvalidInput(f"--attr takes NAME=VALUE, once for each name: got {quote(text)}.")
        attrs[name] = value
    return attrs


def _print_outputs(result: "Result") -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table("Output", "Grade", "Elements", "Outside", "Correctly rounded", "Max ulp", box=None, pad_edge=False)
    for each in result.outputs:
        figures = (each.elements, each.outside, f"{each.correctly_rounded:.2%}", f"{each.max_ulp:.3g}")
        table.add_row(each.name, each.grade, *map(str, figures))
    if result.outputs:
        Console(markup=False, emoji=False, highlight=False).print("", table)
