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
