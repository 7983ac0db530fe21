"""Every op as CUDA C++ in kernels/, launched through CuPy. Matrix products go through cuBLAS."""

from collections.abc import Callable, Collection
from types import MappingProxyType

from ..cuda.backend import CardBackend
from ..cuda.program import Program
from . import (
    attention,
    channel_norms,
    convolution,
    elementwise,
    narrow,
    pooling,
    products,
    reductions,
    scans,
    tables,
    transformer,
)

_ACTIVATIONS = "gelu relu relu6 sigmoid tanh exp sqrt abs mish hard_swish leaky_relu elu swish"
_BUILDERS: dict[str, Callable[[Program], None]] = {
    **dict.fromkeys(("cast", "narrow_cast"), narrow.cast),
    **{f"elementwise_{name}": elementwise.binary for name in ("add", "sub", "mul", "div", "max", "min")},
    "scale": elementwise.scale,
    "sum": elementwise.add_tensors,
    "concat": elementwise.concat,
    **dict.fromkeys(_ACTIVATIONS.split(), elementwise.activation),
    **dict.fromkeys(("reduce_sum", "reduce_mean", "reduce_max"), reductions.reduce),
    **dict.fromkeys(("softmax", "log_softmax"), reductions.softmax),
    **dict.fromkeys(("layer_norm", "rms_norm"), reductions.norm),
    "matmul": products.matmul,
    "mul": products.mul,
    "fc": products.fc,
    **dict.fromkeys(("conv2d", "conv2d_transpose"), convolution.convolution),
    "pool2d": pooling.pool,
    **dict.fromkeys(("lookup_table", "lookup_table_v2"), tables.lookup),
    "sgd": tables.sgd,
    "attention": attention.attention,
    "cross_entropy": transformer.cross_entropy,
    "rope": transformer.rope,
    **dict.fromkeys(("swiglu", "geglu"), transformer.gated),
    "add_rms_norm": transformer.add_rms_norm,
    "adamw": transformer.adamw,
    "cumsum": scans.cumsum,
    "topk": scans.topk,
    "batch_norm": channel_norms.batch_norm,
    "group_norm": channel_norms.group_norm,
    "quantize": narrow.quantize,
    "dequantize": narrow.dequantize,
    "scaled_matmul": narrow.scaled_matmul,
}


class CupyBackend(CardBackend):
    name = "cupy"
    modules = MappingProxyType({"cupy": "CuPy"})

    @property
    def ops(self) -> Collection[str]:
        return _BUILDERS.keys()

    def build(self, program: Program) -> None:
        _BUILDERS[program.case.op](program)
