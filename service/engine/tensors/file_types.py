"""What a file is, told by its first bytes."""

import re
from typing import Literal

from ...errors import InvalidInput

HEAD_BYTES = 64
"""How much of a file `binary_format` wants to see."""

NO_PICKLES = "A pickle can run code, so it is never opened. Save the tensors with safetensors.torch.save_file."

_FORMATS: dict[Literal["safetensors", "npy", "npz"], bytes] = {
    # It has no magic, but a length under 4 GiB and then JSON. That length can look like another magic, so it is first.
    "safetensors": rb".{4}\0{4}\s*\{",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK(\x03\x04|\x05\x06)",
}
_STRANGERS = {
    rb"\x80[\x02-\x05]": f"This is a pickle, such as a .pt or .pdparams file. {NO_PICKLES}",
    rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd|\xfd7zXZ": "This file is compressed. Unpack it first.",
    rb"\x89HDF|GGUF[\x01-\x09]|PAR1\x15": "HDF5, GGUF and Parquet are not read. Save tensors as safetensors or .npy.",
    rb"\xd0\xcf\x11\xe0": "This is a spreadsheet's own file. Save the sheet as CSV, in UTF-8.",
    rb"version https://git-lfs": "This is a Git LFS pointer, not the file itself. Fetch that with 'git lfs pull'.",
    rb"--[\w-]{16,}\r\n(Content|$)": "This is a form upload. Send the file itself: curl --data-binary @FILE, not -F.",
}
# No text holds these. Tabs, line breaks, and the escapes of a terminal's colours are not among them.
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\x0e-\x19]")

RAW_MEND = "If these are the bare bytes of an array, give format=raw and their dtype, as in from=float32."


def refuse_raw_bytes(text: str) -> None:
    """Takes what has no signature and was decoded as text, and refuses it if it is none."""
    if found := _CONTROL_CHARACTER.search(text):
        raise InvalidInput(
            f"This is no known kind of file, and no text, as it holds the byte 0x{ord(found[0]):02x}. {RAW_MEND} "
            "If it is text, save it as UTF-8."
        )


def may_be_raw(data: bytes) -> bool:
    """Whether a file that was refused as text may be raw bytes that hold no control character by chance."""
    start = data[:1024]
    beyond_ascii, digits = sum(byte > 0x7F for byte in start), len(re.findall(rb"\d", start))
    return 4 * beyond_ascii > len(start) > 10 * digits


def binary_format(head: bytes) -> Literal["safetensors", "npy", "npz"] | None:
    """Takes a file's first bytes, and gives its format, or None for what may be text.

    A format that is known but not read is refused with the mend.
    """
    for name, signature in _FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            return name
    for signature, refusal in _STRANGERS.items():
        if re.match(signature, head):
            raise InvalidInput(refusal)
    return None
