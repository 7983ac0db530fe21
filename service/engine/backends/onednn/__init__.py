"""The `onednn` backend: oneDNN 3's primitives on the CPU, through its own C API, which never falls back."""

from collections.abc import Callable

from ...cases.case import Case
from ...devices.libraries import MissingLibrary
from ..base import Availability, Backend, KernelRun, Unsupported
from . import layers, pointwise, pooling, reductions
from .api import load_api
from .program import OnednnProgram

Builder = Callable[[OnednnProgram], None]

_ACTIVATIONS = (
    "gelu", "relu", "relu6", "sigmoid", "tanh", "exp", "sqrt", "abs", "mish", "hard_swish", "leaky_relu", "elu", "swish"
)  # fmt: skip
_FORWARD_ONLY: dict[str, Builder] = {
    "cast": pointwise.cast,
    **{f"elementwise_{name}": pointwise.binary for name in ("add", "sub", "mul", "div", "max", "min")},
    **dict.fromkeys(("sum", "concat"), pointwise.join),
    **{f"reduce_{name}": reductions.reduce for name in ("sum", "mean", "max")},
}
_BUILDERS: dict[str, Builder] = {
    **_FORWARD_ONLY,
    "scale": pointwise.scale,
    **dict.fromkeys(_ACTIVATIONS, pointwise.activation),
    **dict.fromkeys(("softmax", "log_softmax"), reductions.softmax),
    **dict.fromkeys(("layer_norm", "rms_norm"), reductions.norm),
    "matmul": layers.matmul,
    **dict.fromkeys(("mul", "fc"), layers.inner_product),
    **dict.fromkeys(("conv2d", "conv2d_transpose"), layers.convolution),
    "pool2d": pooling.pool,
}


class OnednnBackend(Backend):
    name = "onednn"
    ops = _BUILDERS.keys()

    def probe(self) -> Availability:
        try:
            return Availability(["cpu"], load_api().version)
        except MissingLibrary as reason:
            return Availability(reason=str(reason))

    def run(self, case: Case, device: str) -> KernelRun:
        if case.direction == "grad" and case.op in _FORWARD_ONLY:
            raise Unsupported(f"oneDNN has no primitive for the gradient of {case.op}.")
        empty = [slot for slot, spec in case.inputs.items() if not spec.size]
        if empty and case.op != "concat":
            raise Unsupported(f"oneDNN does not run a primitive on an empty tensor, and {empty[0]} is one.")
        with OnednnProgram(load_api(), case) as program:
            _BUILDERS[case.op](program)
            return program.kernel_run()
