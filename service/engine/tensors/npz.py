"""NumPy's `.npz`: a zip archive of `.npy` files."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, cast

from ...errors import InvalidInput, TooLarge, quote
from ..floats.formats import Array
from .file_types import NO_PICKLES
from .lazy import Checkpoint, LazyTensor, native
from .npy import read_npy_header, write_npy

_SUFFIX = ".npy"
_LONGEST_NAME = 2**16 - 1
_ENCRYPTED = 1
_LONGEST_DIRECTORY = 2**24


class _ModestReads:
    """A stream that refuses very large reads.

    `zipfile` reads an archive's directory whole, and needs ten times its size to hold it.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def read(self, size: int = -1) -> bytes:
        if size > _LONGEST_DIRECTORY:
            raise TooLarge(f"The archive lists too many arrays: its directory is over {_LONGEST_DIRECTORY} bytes.")
        return self._stream.read(size)


def read_npz(stream: IO[bytes], max_bytes: int, limit_name: str, scratch: Path | None = None) -> Checkpoint:
    """Takes an `.npz`, and gives its tensors unread. A wrong checksum shows with the last block of its tensor."""
    with _damage_refused():
        archive = zipfile.ZipFile(cast(IO[bytes], _ModestReads(stream)))
    members = [member for member in archive.infolist() if not _is_clutter(member)]
    _check_contents(members)
    _check_layout(archive, stream)
    if (expanded := sum(member.file_size for member in members)) > max_bytes:
        raise TooLarge(f"The archive expands to {expanded} bytes, more than {limit_name} ({max_bytes} bytes).")
    return Checkpoint({each.filename.removesuffix(_SUFFIX): _tensor(archive, each, scratch) for each in members})


def _is_clutter(member: zipfile.ZipInfo) -> bool:
    """Whether a member is one that a file manager adds when it zips a folder."""
    name = member.filename
    return (name.endswith("/") and not member.file_size) or name.endswith(".DS_Store") or name.startswith("__MACOSX/")


def _check_contents(members: list[zipfile.ZipInfo]) -> None:
    names = [member.filename for member in members]
    if any(name.endswith(".pkl") for name in names):
        raise InvalidInput(f"This is a PyTorch .pt file. {NO_PICKLES}")
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise InvalidInput("This is a spreadsheet's own file. Save the sheet as CSV, in UTF-8.")
    seen = set()
    for member in members:
        name = member.filename
        if not name.endswith(_SUFFIX):
            raise InvalidInput(f"The archive holds {quote(name)}, and an .npz holds only .npy files. Unzip it first.")
        if name in seen:
            raise InvalidInput(f"The archive holds {quote(name)} twice.")
        # Other methods cannot be unzipped in bounded steps.
        if member.flag_bits & _ENCRYPTED or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidInput(f"{quote(name)} is encrypted, or compressed in another way than NumPy's (deflate).")
        seen.add(name)


def _check_layout(archive: zipfile.ZipFile, stream: IO[bytes]) -> None:
    """Refuses bytes around the archive, and members that its directory has lost. `zipfile` passes over both."""
    end_record = 22 + len(archive.comment)
    stream.seek(max(stream.seek(0, 2) - end_record, 0))
    record = stream.read(end_record)
    if not record.startswith(b"PK\x05\x06"):
        raise InvalidInput("The .npz file has trailing bytes after the end of the archive.")
    members = sorted(archive.infolist(), key=lambda member: member.header_offset)
    if int.from_bytes(record[10:12], "little") not in (len(members), 0xFFFF):
        raise InvalidInput("The .npz file is damaged: its directory does not list all of its arrays.")
    if members and members[0].header_offset != 0:
        raise InvalidInput("The .npz file has other bytes before the archive, such as a second archive.")
    starts = [*(member.header_offset for member in members), archive.start_dir]
    for member, (start, end) in zip(members, pairwise(starts), strict=True):
        if start + member.compress_size >= end:
            raise InvalidInput(f"The .npz file is damaged: {quote(member.filename)} overlaps what follows it.")


def _tensor(archive: zipfile.ZipFile, member: zipfile.ZipInfo, scratch: Path | None) -> LazyTensor:
    def blocks() -> Iterator[Array]:
        with _damage_refused(member.filename), archive.open(member) as stream:
            stream.read(header.data_offset)  # Seeking over it would turn the checksum off.
            yield from header.blocks(stream, scratch)

    with _damage_refused(member.filename), archive.open(member) as stream:
        header = read_npy_header(stream, member.file_size)
    return LazyTensor(native(header.dtype), header.shape, blocks)


@contextmanager
def _damage_refused(member: str | None = None) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{quote(member)}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError) as error:
        raise InvalidInput(f"The .npz file is damaged or cut short: {quote(error)}. Copy it again.") from None


def write_npz(tensors: Mapping[str, LazyTensor], target: IO[bytes], comment: str = "") -> None:
    """Writes the tensors as an `.npz`, uncompressed and without timestamps, so equal tensors give equal bytes."""
    for name in tensors:
        if "\0" in name or len((name + _SUFFIX).encode(errors="replace")) > _LONGEST_NAME:
            raise InvalidInput(f"An .npz cannot hold the name {quote(name)}. Ask for safetensors.")
    with zipfile.ZipFile(target, "w") as archive:
        archive.comment = comment.encode()
        for name, tensor in tensors.items():
            with archive.open(zipfile.ZipInfo(name + _SUFFIX), "w", force_zip64=True) as member:
                for chunk in write_npy(tensor):
                    member.write(chunk)
