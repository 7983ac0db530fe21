"""Converting a file while it is uploaded. Only the result is stored, and a bad header is refused at once."""

import io
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from ..engine.tensors.lazy import BLOCK_BYTES, Chunk
from ..settings import Settings
from .convert import Conversion
from .inputs import read_binary
from .options import Options


class UploadStream(io.RawIOBase):
    """A file of known size that forgets each chunk once a read has started past it."""

    def __init__(self, head: bytes, size: int) -> None:
        """Takes the file's first bytes, which hold its whole header, and its size."""
        self.head, self.size = head, size
        self._chunks = deque([head])
        self._forgotten = self._position = 0
        self._received = len(head)

    def extend(self, chunks: list[bytes]) -> None:
        self._chunks.extend(chunks)
        self._received += sum(map(len, chunks))

    def can_read(self, size: int) -> bool:
        return self._received >= min(self._position + size, self.size)

    def read(self, size: int = -1) -> bytes:
        while self._chunks and self._forgotten + len(self._chunks[0]) <= self._position:
            self._forgotten += len(self._chunks.popleft())
        start = self._position - self._forgotten
        if start < 0 or size < 0:
            raise io.UnsupportedOperation("An upload is read forward, block by block.")
        parts = []
        for chunk in self._chunks:
            parts.append(chunk[start : start + size])
            start = 0
            size -= len(parts[-1])
            if not size:
                break
        data = b"".join(parts)  # Of bytes, unlike views, this copy lets other threads run.
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}
        self._position = origins[whence] + offset
        return self._position


@dataclass(frozen=True)
class StreamingConversion:
    conversion: Conversion
    size: int
    """Of the result."""
    _file: UploadStream
    _result: Iterator[Chunk]

    @classmethod
    def start(
        cls, file: UploadStream, options: Options, settings: Settings, scratch: Path
    ) -> "StreamingConversion | None":
        """Takes an upload whose header has been received. Gives None for a conversion that needs the whole file."""
        # The safetensors library checks a header only in a file of the full size. The rest is a hole on disk.
        with (scratch / "header").open("wb") as stand_in:
            if options.format == "safetensors":
                stand_in.write(file.head)
                stand_in.truncate(file.size)
        parsed = read_binary(cast(IO[bytes], file), scratch / "header", options, settings, scratch)
        if parsed is None:
            return None
        conversion = Conversion(parsed, options, settings)
        one_pass = conversion.in_one_pass()
        if one_pass is None:
            return None
        size, chunks = one_pass
        return cls(conversion, size, file, chunks)

    def advance(self, target: IO[bytes], chunks: list[bytes]) -> None:
        """Takes the upload's next chunks, and writes as much of the result as it can: after the last, all of it."""
        self._file.extend(chunks)
        while self._file.can_read(BLOCK_BYTES):
            chunk = next(self._result, None)
            if chunk is None:
                return
            target.write(chunk)
