import io
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated, get_args

import typer
from rich.console import Console
from rich.progress import Progress

from ..client.connection import Connection
from ..conversion.convert import Conversion
from ..conversion.inputs import open_file, read_typed, sniffed_format
from ..conversion.options import TEXT_FORMATS, WARNINGS_HEADER, Options, OutputFormat
from ..engine.tensors.file_types import HEAD_BYTES
from ..engine.tensors.text.headings import NUMBER
from ..errors import Bf16CheckError, InvalidInput, quote
from ..settings import MIB, load_settings
from .convert_files import seekable_input, written_atomically
from .convert_tables import print_answer
from .options import AsJson, Url

_PROGRESS_BYTES = 32 * MIB
_LONGEST_QUERY = 16_000
_SUFFIXES = {".csv": "text", ".txt": "text", ".bin": "raw"} | {f".{name}": name for name in get_args(OutputFormat)}


@dataclass(frozen=True)
class _Typed:
    text: str
    are_bits: bool


def convert(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NUMBERS... | FILE]", help="Numbers, or one file. Without either, standard input."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="Write this file, in its suffix's format.")
    ] = None,
    to: Annotated[str | None, typer.Option(help="bfloat16 (the default), float16, float32 or float64.")] = None,
    source_dtype: Annotated[str | None, typer.Option("--from", help="The dtype, where the input does not say.")] = None,
    rounding: Annotated[
        str | None, typer.Option(help="nearest_even (the default), toward_zero, nearest_away or stochastic.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="For stochastic rounding.")] = None,
    format: Annotated[str | None, typer.Option(help="Of the input: json, text, npy, npz, safetensors or raw.")] = None,
    output: Annotated[str | None, typer.Option(help="Of the result: the same formats, or report.")] = None,
    shape: Annotated[str | None, typer.Option(help="Another shape for the same elements, such as 2,3.")] = None,
    bits: Annotated[bool, typer.Option("--bits", help="The numbers given are bit patterns.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Convert numbers, an array or a checkpoint between float formats."""
    if output and re.search(r"[./]", output):
        raise InvalidInput(f"--output names a format. To write the file {quote(output)}, use -o.")
    output = output or (_SUFFIXES.get(out.suffix.lower()) if out else None) or ("json" if as_json else None)
    given = {"to": to, "from": source_dtype, "rounding": rounding, "seed": seed, "format": format, "shape": shape}
    given["output"] = output
    options = Options.parse({name: value for name, value in given.items() if value is not None}, "option")

    try:
        with _opened(inputs or [], bits, out) as source:
            shown = None if out or as_json else _shown_as_table(source, options)
            if shown:
                options = options.model_copy(update={"output": shown})
            with written_atomically(out) if out else _stdout(is_table=shown is not None) as target:
                scratch = out.parent if out and (out.is_file() or not out.exists()) else None
                with _progress(source) as bar:
                    if url:
                        warnings = _convert_on_server(source, options, target, bar, url)
                    else:
                        warnings = _convert_here(source, options, target, bar, scratch)
    except BrokenPipeError:
        raise  # Typer ends quietly, as `| head` expects.
    except OSError as error:
        raise Bf16CheckError(f"Nothing was converted: {error}") from None
    for warning in warnings:
        print(f"bf16check: warning: {warning}", file=sys.stderr)


@contextmanager
def _opened(inputs: list[str], are_bits: bool, out: Path | None) -> Iterator[Path | _Typed]:
    if option := next((each for each in inputs if re.match(r"--\w", each)), None):
        raise InvalidInput(f"Unknown option {quote(option)}. 'bf16check convert --help' lists them.")
    if inputs and not any(map(_names_a_file, inputs)):
        yield _Typed(" ".join(inputs), are_bits)
        return
    if len(inputs) > 1:
        stranger = next(filter(_names_a_file, inputs))
        raise InvalidInput(f"{quote(stranger)} is no number. Give numbers or one file, and name a result with -o.")
    if are_bits:
        raise InvalidInput("--bits is for typed numbers. In a file, write bit patterns in hex, or give --from.")
    with seekable_input(None if inputs in ([], ["-"]) else Path(inputs[0]), load_settings().max_file_bytes) as path:
        if out and out.exists() and out.samefile(path):
            raise InvalidInput("The result would replace its source, and rounding cannot be undone. Name another file.")
        yield path


def _names_a_file(argument: str) -> bool:
    """A number is a number even beside a file of that name, and a mistyped file name is still a file name."""
    if re.fullmatch(NUMBER, argument, re.IGNORECASE):
        return False
    # Path.exists raises on a name as long as a list of numbers can be.
    return os.path.exists(argument) or not re.search(r"[\[\],;]|\d\s+[-+.\d]", argument)  # noqa: PTH110


def _shown_as_table(source: Path | _Typed, options: Options) -> OutputFormat | None:
    """The output to print as a table. None to write the bytes as they are."""
    if options.output is None:
        if isinstance(source, _Typed):
            return "json"
        with source.open("rb") as file:
            if sniffed_format(file.read(HEAD_BYTES), options) in (None, *TEXT_FORMATS):
                return "json"
        return "report" if sys.stdout.isatty() else None
    if options.output not in ("report", *TEXT_FORMATS) and sys.stdout.isatty():
        raise InvalidInput(f"{options.output} is not for a terminal. Name a file with -o, or redirect the output.")
    return "report" if options.output == "report" else None


@contextmanager
def _stdout(is_table: bool) -> Iterator[IO[bytes]]:
    if is_table:
        yield (answer := io.BytesIO())
        print_answer(answer.getvalue())
    else:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


def _progress(source: Path | _Typed) -> Progress:
    console = Console(stderr=True)
    is_large = isinstance(source, Path) and source.stat().st_size >= _PROGRESS_BYTES
    return Progress(
        console=console, transient=True, redirect_stdout=False, disable=not (is_large and console.is_terminal)
    )


def _convert_here(
    source: Path | _Typed, options: Options, target: IO[bytes], bar: Progress, scratch: Path | None
) -> list[str]:
    settings = load_settings()
    with ExitStack() as resources:
        if isinstance(source, _Typed):
            content = read_typed(source.text, source.are_bits, options)
        else:
            content = resources.enter_context(open_file(source, options, settings, scratch))
        conversion = Conversion(content, options, settings)
        task = bar.add_task("Converting", total=conversion.elements)
        conversion.on_progress = lambda elements: bar.advance(task, elements)
        conversion.write(target)
    return conversion.warnings


def _convert_on_server(
    source: Path | _Typed, options: Options, target: IO[bytes], bar: Progress, url: str
) -> list[str]:
    query = options.model_dump(by_alias=True, exclude_defaults=True)
    if options.shape is not None:
        query["shape"] = ",".join(map(str, options.shape))
    with closing(Connection(url)) as connection, ExitStack() as resources:
        if isinstance(source, Path):
            upload = resources.enter_context(bar.open(source, "rb", description="Sending"))
            request = connection.stream("POST", "/v1/convert", query, upload)
        elif len(source.text) <= _LONGEST_QUERY:
            request = connection.stream(
                "GET", "/v1/convert", query | {"bits" if source.are_bits else "values": source.text}
            )
        else:
            raise InvalidInput("These are too many numbers for a URL. Give them in a file or on standard input.")
        response = resources.enter_context(request)
        task = bar.add_task("Receiving", total=int(response.headers.get("content-length", 0)))
        for chunk in response.iter_bytes():
            target.write(chunk)
            bar.advance(task, len(chunk))
    warnings: list[str] = json.loads(response.headers.get(WARNINGS_HEADER, "[]"))
    return warnings
