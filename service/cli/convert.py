import re
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import Bf16CheckError, InvalidInput, quote
from .connecting import open_service
from .options import AsJson, Several, Url

if TYPE_CHECKING:
    from ..client.interface import Service, TypedNumbers
    from ..conversion.options import Options


def convert(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NUMBERS... | FILE | FOLDER]", help="Without any, standard input."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="PATH", help="Write this file, in its suffix's format, or this folder."),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(
            help="bfloat16 (the default), float16, float32, float64, a narrow format such as float8_e4m3fn, "
            "or with scales fp8_tensor, fp8_row, fp8_block, mxfp8, mxfp4 or nvfp4."
        ),
    ] = None,
    source_dtype: Annotated[str | None, typer.Option("--from", help="The dtype, where the input does not say.")] = None,
    rounding: Annotated[
        str | None, typer.Option(help="nearest_even (the default), toward_zero, nearest_away or stochastic.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="For stochastic rounding.")] = None,
    saturate: Annotated[
        bool | None, typer.Option("--saturate/--no-saturate", help="Whether overflow stops at the largest value.")
    ] = None,
    scale_rule: Annotated[str | None, typer.Option(help="For MX: floor (the default), ceil, rceil or even.")] = None,
    keep: Annotated[Several, typer.Option(metavar="GLOB", help="Tensors to leave as they are.")] = None,
    format: Annotated[str | None, typer.Option(help="Of the input: json, text, npy, npz, safetensors or raw.")] = None,
    output: Annotated[str | None, typer.Option(help="Of the result: the same formats, tsv or report.")] = None,
    shape: Annotated[str | None, typer.Option(help="Another shape for the same elements, such as 2,3.")] = None,
    bits: Annotated[bool, typer.Option("--bits", help="The numbers given are bit patterns.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Convert numbers, an array, a checkpoint or a model's folder between float formats."""
    from ..conversion.options import Options, format_of_suffix
    from .convert_input import folder_among, opened_input

    if output and re.search(r"[./]", output):
        raise InvalidInput(f"--output names a format. To write the file {quote(output)}, use -o.")
    folder = folder_among(inputs or [])
    if not output and not folder:
        output = (format_of_suffix(out) if out else None) or ("json" if as_json else None)
    given = {"to": to, "from": source_dtype, "rounding": rounding, "seed": seed, "saturate": saturate}
    given |= {
        "format": format,
        "output": output,
        "shape": shape,
        "scale_rule": scale_rule,
        "keep": ",".join(keep or []) or None,
    }
    options = Options.parse({name: value for name, value in given.items() if value is not None}, "option")

    try:
        with _cleaned_up_on_sigterm():
            if folder:
                warnings = _convert_folder(folder, options, out, as_json)
                warnings += ["A folder is converted on this machine, and the server was not asked."] if url else []
            else:
                with opened_input(inputs or [], bits) as original, open_service(url) as service:
                    warnings = _write_result(service, original, options, out, as_json)
    except BrokenPipeError:
        raise  # Typer ends quietly, as `| head` expects.
    except OSError as error:
        raise Bf16CheckError(f"Nothing was converted: {error}") from None
    for warning in warnings:
        print(f"bf16check: warning: {warning}", file=sys.stderr)


def _convert_folder(folder: Path, options: "Options", out: Path | None, as_json: bool) -> list[str]:
    """Converts a model's folder, or without `out` only tries to. It prints the report, and gives the warnings."""
    from ..client.converting import convert_folder
    from .convert_output import progress_bars
    from .convert_tables import print_model

    if out and options.output == "report":
        raise InvalidInput("For a folder, -o names the folder to write. Its report is printed in any case.")
    with progress_bars(folder) as on_progress:
        reports = convert_folder(folder, out, options, on_progress)
    if as_json:
        print(reports.model_dump_json())
    else:
        print_model(reports, out, lists_all=options.output == "report")
    return list(reports.warnings)


def _write_result(
    service: "Service", original: "Path | TypedNumbers", options: "Options", out: Path | None, as_json: bool
) -> list[str]:
    """Converts to the file `out` or to standard output, and gives the warnings."""
    from ..client.files import require_another_file, scratch_beside, written_atomically
    from .convert_output import progress_bars, standard_output, table_output

    with ExitStack() as resources:
        if out:
            if isinstance(original, Path):
                require_another_file(original, out)
            target = resources.enter_context(written_atomically(out))
        else:
            table = None if as_json else table_output(original, options)
            options = options.model_copy(update={"output": table or options.output})
            target = resources.enter_context(standard_output(is_table=table is not None))
        on_progress = resources.enter_context(progress_bars(original))
        return service.convert(original, options, target, on_progress, scratch_beside(out) if out else None)


@contextmanager
def _cleaned_up_on_sigterm() -> Iterator[None]:
    """By default that signal ends Python without running any `finally`, which would leave temporary files."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
