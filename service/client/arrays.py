"""The caller's arrays and tensors, as the engine takes them."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..engine.backends.torch.tensors import to_array
from ..engine.floats.formats import Array
from ..engine.tensors.lazy import native
from ..errors import InvalidInput

_BY_SLOT = "Tensors go in a dict by slot, such as {'Out': array}"


def arrays_by_slot(tensors: Mapping[str, Any]) -> dict[str, Array]:
    """Takes NumPy arrays or PyTorch tensors by slot, and gives arrays in this machine's byte order."""
    if not isinstance(tensors, Mapping):
        raise InvalidInput(f"{_BY_SLOT}, and not as {type(tensors).__name__}.")
    for slot in tensors:
        if not isinstance(slot, str):
            raise InvalidInput(f"{_BY_SLOT}, and a key here is {type(slot).__name__}.")
    return {slot: _to_numpy(slot, value) for slot, value in tensors.items()}


def _to_numpy(slot: str, value: Any) -> Array:
    torch = sys.modules.get("torch")  # If it has not been imported, this is no tensor.
    if torch is not None and isinstance(value, torch.Tensor):
        try:
            return to_array(value)
        except TypeError as error:  # A dtype that NumPy lacks, such as complex32.
            raise InvalidInput(f"{slot} is {value.dtype}, which cannot be judged.") from error
    if not isinstance(value, np.ndarray | np.generic):
        raise InvalidInput(f"{slot} must be a NumPy array or a PyTorch tensor, but is {type(value).__name__}.")
    # The judge compares bit patterns.
    return np.asarray(value, native(value.dtype))
