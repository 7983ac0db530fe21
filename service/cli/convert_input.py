"""What the arguments of `bf16check convert` name: typed numbers, or a file that can be read twice."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ..client.interface import TypedNumbers
from ..engine.tensors.lazy import BLOCK_BYTES
from ..engine.tensors.text.spelling import NUMBER
from ..errors import InvalidInput, NotFound, TooLarge, quote
from ..settings import load_settings


@contextmanager
def opened_input(arguments: list[str], are_bits: bool) -> Iterator[Path | TypedNumbers]:
    """Takes the command's arguments, and gives the numbers or the file. With none, that is standard input."""
    for argument in arguments:
        if re.match(r"--\w", argument):
            raise InvalidInput(f"Unknown option {quote(argument)}. 'bf16check convert --help' lists them.")
    files = [argument for argument in arguments if _names_a_file(argument, are_bits)]
    if arguments and not files:
        yield TypedNumbers(" ".join(arguments), are_bits)
        return
    if len(arguments) > 1:
        raise InvalidInput(f"{quote(files[0])} is no number. Give numbers or one file, and name a result with -o.")
    if are_bits:
        raise InvalidInput("--bits is for typed numbers. In a file, write bit patterns in hex, or give --from.")
    with _seekable(None if files in ([], ["-"]) else Path(files[0])) as path:
        yield path


def folder_among(arguments: list[str]) -> Path | None:
    """Gives the folder, if that is the one argument."""
    is_folder = len(arguments) == 1 and _names_a_file(arguments[0], False) and os.path.isdir(arguments[0])  # noqa: PTH112
    return Path(arguments[0]) if is_folder else None


def _names_a_file(argument: str, are_bits: bool) -> bool:
    """A number is a number even beside a file of that name, and a mistyped file name is still a file name."""
    if re.fullmatch(NUMBER, argument, re.IGNORECASE):
        return False
    # Path.exists raises on a name as long as a list of numbers can be.
    if os.path.exists(argument):  # noqa: PTH110
        return True
    is_mistyped_pattern = are_bits and argument.isalnum()
    return not is_mistyped_pattern and not re.search(r"[\[\]{},;]|\d\s+[-+.\d]|^[-+.\d]+/[.\d]+$", argument)


@contextmanager
def _seekable(path: Path | None) -> Iterator[Path]:
    """Gives a regular file as it is. A pipe, or standard input for None, is first copied to a temporary file."""
    if path is None and sys.stdin.isatty():
        raise InvalidInput("Give numbers or a file, or pipe something in. For example: bf16check convert 0.33333 1")
    if path is not None and (not path.exists() or path.is_dir()):
        raise NotFound(f"{quote(path)} is neither a file nor a number.")
    if path is not None and path.is_file():
        yield path
        return
    max_bytes = load_settings().max_file_bytes
    with tempfile.NamedTemporaryFile(prefix="bf16check-") as copy:
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as pipe:
            while block := pipe.read(BLOCK_BYTES):
                if copy.tell() + len(block) > max_bytes:
                    raise TooLarge(f"The input is larger than BF16CHECK_MAX_FILE_BYTES ({max_bytes} bytes).")
                copy.write(block)
        copy.flush()
        yield Path(copy.name)
