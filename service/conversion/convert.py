"""One conversion: rounds an input's tensors as they are written out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from pydantic_core import to_json

from ..engine.floats.formats import FORMATS, Array
from ..engine.floats.rounding import Rounder
from ..engine.tensors.disk import full_disk_refused
from ..engine.tensors.lazy import Checkpoint, Chunk, LazyTensor
from ..engine.tensors.npy import npy_header, write_npy
from ..engine.tensors.npz import write_npz
from ..engine.tensors.safetensors import aligned_order, write_safetensors
from ..engine.tensors.text import write_text
from ..errors import InvalidInput, TooLarge, quote
from ..settings import Settings
from .inputs import ARRAY_NAME, FLOAT_DTYPES, ConversionInput, open_file
from .options import TEXT_FORMATS, Options, OutputFormat
from .report import LossReport, total_of
from .responses import Reports, array_json


class Conversion:
    def __init__(self, parsed: ConversionInput, options: Options, settings: Settings) -> None:
        """Takes an input whose headers have been read, and refuses an output format that cannot hold it.

        No tensor is read before it is written.
        """
        self._input, self._options = parsed, options
        self._target = FORMATS[options.to]
        self._floats = {
            name: tensor
            for name, tensor in parsed.content.tensors.items()
            if isinstance(tensor, LazyTensor) and (tensor.dtype in FLOAT_DTYPES or not parsed.is_checkpoint)
        }
        self._others = [name for name in parsed.content.tensors if name not in self._floats]
        self.output: OutputFormat = options.output or ("json" if parsed.format in TEXT_FORMATS else parsed.format)
        self.elements = sum(tensor.size for tensor in self._floats.values())
        self.warnings = parsed.warnings + self._omissions()
        self.on_progress: Callable[[int], None] | None = None
        """Is told how many of `elements` are done."""
        self._done = 0

        if self.output in ("npy", "raw", "text") and (len(self._floats) != 1 or self._others):
            raise InvalidInput(
                f"The output {self.output} holds one float array, and this file has {len(self._floats)} "
                f"beside {len(self._others)} other tensors. Ask for safetensors, npz, json or report."
            )
        # As many as the largest JSON input can hold.
        if self.output in TEXT_FORMATS and self.elements > settings.max_json_bytes // 2 + 1:
            raise TooLarge(
                f"{self.elements} elements are too many to write as {self.output} within BF16CHECK_MAX_JSON_BYTES "
                f"({settings.max_json_bytes} bytes). Ask for a binary output, or for the report."
            )

    def _omissions(self) -> list[str]:
        """Gives a warning for each part of the input that the output format has no place for."""
        warnings = []
        if self._others and self.output == "json":
            warnings.append(
                f"Left out {len(self._others)} tensors that are no floats, such as {quote(self._others[0])}."
            )
        if self._input.content.metadata and self.output not in ("safetensors", "report"):
            warnings.append(f"Left out the file's metadata, as {self.output} has no place for it.")
        return warnings

    def in_one_pass(self) -> tuple[int, Iterator[Chunk]] | None:
        """Gives the output's size and chunks. None unless each chunk needs no more of the input than its next block."""
        content = self._input.content
        keeps_order = self.output != "safetensors" or aligned_order(self._checkpoint()) == list(content.tensors)
        return self._sized_chunks() if content.is_sequential and keeps_order else None

    def write(self, target: IO[bytes]) -> None:
        """Reads and rounds the tensors, and writes them to `target` in the output format."""
        if self.output == "npz":
            write_npz(self._checkpoint().unpacked(), target)
        elif self.output == "json":
            target.writelines(self._json())
        elif self.output == "report":
            target.write(self._reports().model_dump_json().encode())
        elif sized := self._sized_chunks():
            _, chunks = sized
            target.writelines(chunks)
        else:
            [name] = self._floats
            target.writelines(write_text(self._rounded(name)))

    def _sized_chunks(self) -> tuple[int, Iterator[Chunk]] | None:
        """Gives the output's size and chunks, for a format whose size is known beforehand."""
        if self.output == "safetensors":
            return write_safetensors(self._checkpoint())
        if self.output not in ("npy", "raw"):
            return None
        [tensor] = map(self._rounded, self._floats)
        if self.output == "raw":
            return tensor.nbytes, tensor.chunks()
        return len(npy_header(tensor)) + tensor.nbytes, write_npy(tensor)

    def _checkpoint(self) -> Checkpoint:
        content = self._input.content
        return replace(content, tensors=content.tensors | {name: self._rounded(name) for name in self._floats})

    def _rounded(self, name: str, report: LossReport | None = None) -> LazyTensor:
        """Gives a tensor that is rounded as it is read. Its loss is added to `report`."""

        def blocks() -> Iterator[Array]:
            rounder = Rounder(self._target, self._options.rounding, self._options.seed, name)
            for block in self._floats[name].blocks():
                rounded = rounder.round(block)
                if report:
                    report.add(block, rounded, self._target)
                self._done += block.size
                if self.on_progress:
                    self.on_progress(self._done)
                yield rounded

        return LazyTensor(self._target.dtype, self._floats[name].shape, blocks)

    def _json(self) -> Iterator[bytes]:
        if not self._input.is_checkpoint:
            [name] = self._floats
            yield from self._array_json(name, self.warnings)
            return
        yield b'{"tensors":{'
        for index, name in enumerate(self._floats):
            if index:
                yield b","
            yield to_json(name) + b":"
            yield from self._array_json(name, [])
        yield b'},"warnings":%s}' % to_json(self.warnings)

    def _array_json(self, name: str, warnings: list[str]) -> Iterator[bytes]:
        report = LossReport()
        rounded = self._rounded(name, report).load()
        return array_json(rounded, self._target, report, warnings)

    def _reports(self) -> Reports:
        reports = {name: self._report(name) for name in self._floats}
        return Reports(
            dtype=self._options.to,
            tensors=reports,
            report=total_of(reports.values()),
            passed_through=self._others,
            warnings=self.warnings,
        )

    def _report(self, name: str) -> LossReport:
        report = LossReport()
        for _ in self._rounded(name, report).blocks():
            pass
        return report


def convert_vector(values: Array, options: Options) -> bytes:
    """Takes a flat array, and gives the JSON that a `Conversion` writes, without the cost of its blocks and formats."""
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
