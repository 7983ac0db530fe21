import shlex
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from ..errors import InvalidInput, quote
from .exits import Exit
from .options import AsJson, Require, Rounding, Subnormals, Url

if TYPE_CHECKING:
    from ..engine.verdict.policy import Policy
    from ..engine.verdict.result import Result


def verify(
    name: Annotated[str, typer.Argument(help="A check such as softmax.basic, or an op such as softmax.")],
    bundle: Annotated[
        Path,
        typer.Argument(
            exists=True,
            dir_okay=False,
            help="A check's outputs, or an op's inputs and outputs: safetensors, .npz or JSON.",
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
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Judge a kernel's outputs."""
    from ..engine.verdict.description import describe
    from ..engine.verdict.policy import Policy

    policy = Policy.parse({"require": require, "subnormals": subnormals, "rounding": rounding}, "option")
    is_check, attrs = "." in name, _split_attrs(attr or [])
    if (is_check and (attrs or dtype)) or (not is_check and seed):
        raise InvalidInput("--seed goes with a named check, and --attr and --dtype go with an op.")
    if url:
        query = {"seed": seed} if is_check else {"dtype": dtype} | {f"attr.{key}": text for key, text in attrs.items()}
        result = _ask_server(url, "checks" if is_check else "ops", name, bundle, query | policy.model_dump())
    else:
        result = _judge_here(name, bundle, seed, attrs, dtype, policy)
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


def _ask_server(url: str, collection: str, name: str, bundle: Path, query: dict[str, Any]) -> "Result":
    from ..client.connection import Connection
    from ..client.sources import route
    from ..engine.verdict.result import Result

    with closing(Connection(url)) as connection, bundle.open("rb") as file:
        return connection.ask(Result, "POST", route(collection, name, "verify"), query, file)


def _judge_here(
    name: str, path: Path, seed: int, attrs: dict[str, str], dtype: str | None, policy: "Policy"
) -> "Result":
    from ..engine.custom.reading import attribute_from_text
    from ..engine.custom.uploads import Bundle
    from ..engine.floats.formats import canonical_name
    from ..engine.ops import find_op
    from ..settings import load_settings
    from ..workers import tasks
    from ..workers.dispatch import limits_of

    bundle = Bundle(path, limits_of(load_settings()))
    if "." in name:
        return tasks.verify_check(name, bundle, seed, policy)
    values = {key: attribute_from_text(find_op(name), key, text) for key, text in attrs.items()}
    return tasks.verify_case(name, bundle, dtype and str(canonical_name(dtype)), policy, values)


def _print_outputs(result: "Result") -> None:
    table = Table("Output", "Grade", "Elements", "Outside", "Correctly rounded", "Max ulp", box=None, pad_edge=False)
    for each in result.outputs:
        figures = (each.elements, each.outside, f"{each.correctly_rounded:.2%}", f"{each.max_ulp:.3g}")
        table.add_row(each.name, each.grade, *map(str, figures))
    if result.outputs:
        Console(markup=False, emoji=False, highlight=False).print("", table)
