"""One conversion: an input's tensors, converted as they are written out in one of the file formats."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from pydantic_core import to_json

from ..engine.floats.formats import FORMATS, Array
from ..engine.floats.rounding import Rounder
from ..engine.tensors.disk import full_disk_refused
from ..engine.tensors.lazy import Checkpoint, Chunk
from ..engine.tensors.npy import npy_header, write_npy
from ..engine.tensors.npz import write_npz
from ..engine.tensors.safetensors import aligned_order, write_safetensors
from ..engine.tensors.text import write_text
from ..errors import InvalidInput, TooLarge, quote
from ..settings import Settings
from .inputs import ARRAY_NAME, ConversionInput, open_file
from .options import TEXT_FORMATS, Options, OutputFormat
from .report import Loss, LossReport
from .responses import array_json
from .sorting import COMFY_UI, Stated
from .tensors import TensorConverter

_WITHOUT_SCALES = ("npy", "npz", "raw")


class Conversion:
    def __init__(self, parsed: ConversionInput, options: Options, settings: Settings) -> None:
        """Takes an input whose headers have been read, and refuses an output format that cannot hold it.

        No tensor is read before it is written.
        """
        self._input = parsed
        stated = Stated(COMFY_UI) if "_quantization_metadata" in (parsed.content.metadata or {}) else None
        self._tensors = tensors = TensorConverter(parsed.content.tensors, options, parsed.is_checkpoint, stated=stated)
        binary = "safetensors" if tensors.quantised else parsed.format
        self.output: OutputFormat = options.output or ("json" if parsed.format in TEXT_FORMATS else binary)
        self.elements = tensors.elements

        if tensors.quantised and self.output in _WITHOUT_SCALES:
            raise InvalidInput(
                f"The output {self.output} has no place for the scales of {options.to}. "
                "Ask for safetensors, json or report, or for text with the values that they stand for."
            )
        if self.output in ("npy", "raw", "text", "tsv") and (len(tensors.floats) != 1 or tensors.others):
            raise InvalidInput(
                f"The output {self.output} holds one float array, and this file has {len(tensors.floats)} "
                f"beside {len(tensors.others)} other tensors. Ask for safetensors, npz, json or report."
            )
        # As many as the largest JSON input can hold.
        if self.output in TEXT_FORMATS and self.elements > settings.max_json_bytes // 2 + 1:
            raise TooLarge(
                f"{self.elements} elements are too many to write as {self.output} within BF16CHECK_MAX_JSON_BYTES "
                f"({settings.max_json_bytes} bytes). Ask for a binary output, or for the report."
            )

    @property
    def on_progress(self) -> Callable[[int], None] | None:
        """Is told how many of `elements` are done."""
        return self._tensors.on_progress

    @on_progress.setter
    def on_progress(self, callback: Callable[[int], None] | None) -> None:
        self._tensors.on_progress = callback

    @property
    def warnings(self) -> list[str]:
        """They are complete once the output is written."""
        warnings, others = [*self._input.warnings, *self._tensors.warnings], self._tensors.others
        if others and self.output == "json":
            warnings.append(f"Left out {len(others)} tensors that are not converted, such as {quote(others[0])}.")
        if self._input.content.metadata and self.output not in ("safetensors", "report"):
            warnings.append(f"Left out the file's metadata, as {self.output} has no place for it.")
        return warnings

    def in_one_pass(self) -> tuple[int, Iterator[Chunk]] | None:
        """Gives the output's size and chunks. None unless each chunk needs no more of the input than its next block."""
        content = self._input.content
        if self._tensors.quantised or self._tensors.found.sources:
            return None
        keeps_order = self.output != "safetensors" or aligned_order(self._checkpoint()) == list(content.tensors)
        return self._sized_chunks() if content.is_sequential and keeps_order else None

    def write(self, target: IO[bytes]) -> None:
        """Reads and rounds the tensors, and writes them to `target` in the output format."""
        tensors = self._tensors
        if self.output == "npz":
            write_npz(self._checkpoint().unpacked(), target)
        elif self.output == "json":
            target.writelines(map(tensors.noted, self._json()))
        elif self.output == "report":
            losses = tensors.measure()
            target.write(tensors.reports(losses, self.warnings).model_dump_json().encode())
        elif sized := self._sized_chunks():
            _, chunks = sized
            target.writelines(chunks)
        else:
            [name] = tensors.floats
            values = tensors.quantised[name].values() if name in tensors.quantised else tensors.rounded(name)
            target.writelines(write_text(values, "\t" if self.output == "tsv" else ","))

    def _sized_chunks(self) -> tuple[int, Iterator[Chunk]] | None:
        """Gives the output's size and chunks, for a format whose size is known beforehand."""
        if self.output == "safetensors":
            return write_safetensors(self._checkpoint())
        if self.output not in ("npy", "raw"):
            return None
        [tensor] = map(self._tensors.rounded, self._tensors.floats)
        if self.output == "raw":
            return tensor.nbytes, tensor.chunks()
        return len(npy_header(tensor)) + tensor.nbytes, write_npy(tensor)

    def _checkpoint(self) -> Checkpoint:
        stored = {name: tensor for parts in self._tensors.stored().values() for name, tensor in parts.items()}
        return replace(self._input.content, tensors=stored)

    def _json(self) -> Iterator[bytes]:
        if not self._input.is_checkpoint:
            yield from self._array_json(ARRAY_NAME)
            return
        yield b'{"tensors":{'
        for index, name in enumerate(self._tensors.floats):
            if index:
                yield b","
            yield to_json(name) + b":"
            yield from self._array_json(name)
        yield b'},"warnings":%s}' % to_json(self.warnings)

    def _array_json(self, name: str) -> Iterator[bytes]:
        loss, quantised = Loss(), self._tensors.quantised.get(name)
        rounded = self._tensors.rounded(name, loss).load()
        scaled = (quantised.values().load(), quantised.described_scales()) if quantised else None
        warnings = [] if self._input.is_checkpoint else self.warnings
        return array_json(rounded, FORMATS[rounded.dtype.name], loss.report, warnings, scaled)


def convert_vector(values: Array, options: Options) -> bytes:
    """Takes a flat array for a wide target, and gives the JSON of a `Conversion`, without the cost of its blocks."""
    target, report = FORMATS[options.to], LossReport()
    rounded = Rounder(target, options.rounding, options.seed, ARRAY_NAME).round(values)
    report.add(values, rounded, target)
    return b"".join(array_json(rounded, target, report, []))


@full_disk_refused()
def convert_file(
    path: Path,
    target: Path,
    options: Options,
    settings: Settings,
    is_form: bool,
    on_progress: Callable[[int], None] | None = None,
) -> tuple[OutputFormat, list[str]]:
    """Converts the file `path` to `target`, and gives the format written and the warnings. A worker can call it."""
    with open_file(path, options, settings, target.parent, is_form) as parsed, target.open("wb") as output:
        conversion = Conversion(parsed, options, settings)
        conversion.on_progress = on_progress
        conversion.write(output)
    return conversion.output, conversion.warnings
