"""Between NumPy arrays and PyTorch tensors, which have no bfloat16 in common but its bits."""

from typing import Any

import numpy as np

from ...floats.formats import BFLOAT16, Array


def to_tensor(array: Array, device: str) -> Any:
    """Gives a copy of the array on the device, with the same order in memory."""
    import torch

    if array.dtype == BFLOAT16.dtype:
        return torch.from_numpy(array.copy("K").view(np.int16)).view(torch.bfloat16).to(device)
    return torch.from_numpy(array.copy("K")).to(device)


def to_array(tensor: Any) -> Array:
    import torch

    dense = tensor.detach().resolve_neg().to_dense().cpu()
    return np.asarray(
        dense.view(torch.int16).numpy().view(BFLOAT16.dtype) if dense.dtype == torch.bfloat16 else dense.numpy()
    )
