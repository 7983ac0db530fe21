"""The backends that run PyTorch's kernels."""

from .backend import TorchBackend
from .default_settings import CompiledTorchBackend, DefaultTorchBackend

__all__ = ["CompiledTorchBackend", "DefaultTorchBackend", "TorchBackend"]
