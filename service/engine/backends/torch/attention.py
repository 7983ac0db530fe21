"""scaled_dot_product_attention, by each of the kernels among which PyTorch chooses."""

import warnings
from importlib import import_module

import numpy as np

from ...ops.attention.attributes import AttentionAttributes
from ...ops.geometry.attention import Band
from ..base import Unsupported
from ..frameworks import Kernel, Library, Tensor, Tensors

IMPLEMENTATIONS = ("math", "flash_attention", "efficient_attention", "cudnn_attention")
"""As `SDPBackend` names them. The CPU has the first two."""
_DECLINES = ("No available kernel", "No viable backend")


def implementations_on(device: str) -> tuple[str, ...]:
    return IMPLEMENTATIONS[:2] if device == "cpu" else IMPLEMENTATIONS


def kernel(implementation: str | None) -> Kernel:
    """With no implementation named, PyTorch chooses."""

    def attention(torch: Library, t: Tensors, attrs: AttentionAttributes) -> Tensor:
        if attrs.softcap:
            raise Unsupported("PyTorch's scaled_dot_product_attention has no softcap.")
        q, k, v = t["Q"], t["K"], t["V"]
        options = _masking(torch, t, attrs) | {"scale": attrs.scale, "enable_gqa": q.shape[1] != k.shape[1]}
        if implementation is None:
            return torch.scaled_dot_product_attention(q, k, v, **options)
        choice, cudnn = import_module("torch.nn.attention"), import_module("torch").backends.cudnn
        # The backend turns cuDNN off for the sake of convolutions.
        cudnn.enabled = implementation == "cudnn_attention"
        with choice.sdpa_kernel(getattr(choice.SDPBackend, implementation.upper())), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It warns of each kernel that it cannot use.
            try:
                return torch.scaled_dot_product_attention(q, k, v, **options)
            except RuntimeError as error:
                if any(words in str(error) for words in _DECLINES):
                    raise Unsupported(f"PyTorch's {implementation} does not take this case.") from None
                raise

    return attention


def _masking(torch: Library, t: Tensors, attrs: AttentionAttributes) -> dict[str, object]:
    """Gives `is_causal` where that says all. Anything else goes into the mask, as PyTorch's users put it."""
    queries, keys, mask = t["Q"].shape[2], t["K"].shape[2], t.get("Mask")
    if mask is not None:
        mask = mask[(None,) * (4 - mask.ndim)]
    if attrs.causal == "none":
        return {"attn_mask": mask}
    if mask is None and not attrs.window and (attrs.causal == "top_left" or queries == keys):
        return {"is_causal": True}
    is_seen = torch.as_tensor(
        Band.of(attrs, queries, keys).sees(np.arange(queries), np.arange(keys)), device=t["Q"].device
    )
    if mask is None:
        return {"attn_mask": is_seen}
    return {"attn_mask": torch.where(is_seen, mask, -np.inf) if mask.is_floating_point() else mask & is_seen}
