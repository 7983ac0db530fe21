"""The `torch_default` and `torch_compile` backends: PyTorch with its own settings, eager and compiled."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from ..base import Backend, Unsupported
from ..frameworks import Kernel, Library, Tensor, Tensors
from .backend import TorchBackend

# Their calls depend on the values of the learning rate and the step, so they cannot be compiled whole.
_OPTIMISERS = ("sgd", "adamw")


class DefaultTorchBackend(TorchBackend):
    """It leaves oneDNN, cuDNN, TF32 and the choice of an attention kernel as the process has them."""

    name = "torch_default"

    def __init__(self) -> None:
        super().__init__(sdpa=None)

    def implementations(self, op: str, device: str) -> Mapping[str, Backend]:
        return {}

    def settings(self) -> AbstractContextManager[None]:
        return nullcontext()


class CompiledTorchBackend(DefaultTorchBackend):
    name = "torch_compile"

    @property
    def kernels(self) -> Mapping[str, Kernel]:  # type: ignore[override]
        return {op: partial(_compiled, kernel) for op, kernel in super().kernels.items() if op not in _OPTIMISERS}


def _compiled(kernel: Kernel, library: Library, tensors: Tensors, attrs: Any) -> Tensor | Tensors:
    """Compiles a kernel for one case. What cannot be compiled whole is a skip, where PyTorch would run it eagerly."""
    import torch
    from torch._dynamo.exc import BackendCompilerFailed, TorchDynamoException
    from torch.fx.experimental.proxy_tensor import make_fx

    # The kernel's own Python chooses among PyTorch's functions, and only the calls that it makes are compiled.
    copies = {slot: each.detach().clone().requires_grad_(each.requires_grad) for slot, each in tensors.items()}
    try:
        graph = make_fx(lambda given: kernel(library, given, attrs), pre_dispatch=True)(copies)
    except RuntimeError as error:
        if "data-dependent" not in str(error):
            raise
        raise Unsupported("torch.compile cannot take this case whole: its calls depend on a tensor's values.") from None
    library.note("torch.compile")
    torch._dynamo.reset_code(graph.forward.__code__)
    try:
        return torch.compile(graph, fullgraph=True, dynamic=False)(dict(tensors))
    except TorchDynamoException as error:
        if isinstance(error, BackendCompilerFailed) and "InvalidCxxCompiler" not in str(error):
            raise
        raise Unsupported(f"torch.compile cannot take this case here: {str(error).strip().splitlines()[0]}") from None
