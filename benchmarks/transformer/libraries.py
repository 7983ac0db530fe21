"""Correct attention kernels that others' code computes: PyTorch's math kernel, and Triton's interpreter."""

import sys
from pathlib import Path

from bf16check.engine.backends.base import Unsupported
from bf16check.engine.backends.torch import TorchBackend
from bf16check.engine.cases.catalog import fill
from bf16check.engine.cases.signatures import sign
from bf16check.engine.ops import OPS
from bf16check.engine.tensors.specs import TensorSpec

from .specimen import Style

TRITON = Path(__file__).parents[2] / ".venv-all" / "triton"
"""Where `make .venv-all/triton` installs it."""


def _math_kernel(tensors, attrs):
    op, specs = OPS["attention"], {slot: TensorSpec.of(slot, array) for slot, array in tensors.items()}
    signature = sign(op, op.attributes(**attrs), specs, None, list("QKV") if "Out@GRAD" in tensors else None)
    try:
        return TorchBackend("math").run(fill(signature, tensors, ""), "cpu").outputs
    except Unsupported:
        raise NotImplementedError from None


def _in_triton(direction):
    def kernel(tensors, attrs):
        if tensors["Q"].dtype != "float16":
            raise NotImplementedError
        if str(TRITON) not in sys.path:
            sys.path.append(str(TRITON))
        from . import triton_flash

        return getattr(triton_flash, direction)(tensors, attrs)

    return kernel


STYLES = (
    Style(
        name="attention.pytorch_math",
        op="attention",
        description="SDPBackend.MATH.",
        forward=_math_kernel,
        backward=_math_kernel,
    ),
    Style(
        name="attention.triton_flash",
        op="attention",
        description="A flash kernel under Triton's interpreter.",
        forward=_in_triton("forward"),
        backward=_in_triton("backward"),
    ),
)
