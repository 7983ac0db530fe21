"""Styles and faults of `swiglu` and `geglu`."""

from math import pi, sqrt

import numpy as np
from scipy.special import erf, ndtr

from benchmarks.tiled.arrays import Array, load

from .catalog import Catalog
from .steps import Steps, truncated

CATALOG = Catalog()
TANH_SCALE = sqrt(2 / pi)
TANH_CUBIC = 0.044715
SATURATED = 30  # beyond this the slope of gelu's gate is zero in float32


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _tanh_argument(x: Array) -> Array:
    return TANH_SCALE * x * (1 + TANH_CUBIC * x * x)


class Gated(Steps):
    """Computes `x * gate(x) * up`. A subclass gives the gate and its slope."""

    def forward(self):
        x, up = self.operands()
        return {"Out": self.store(self.intermediate(x * self.gate(x)) * up, "X")}

    def backward(self):
        x, up = self.operands()
        upstream, gate = self.load("Out@GRAD"), self.gate(x)
        x_gradient = self.intermediate(upstream * up) * (gate + x * self.slope(x, gate))
        up_gradient = upstream * self.intermediate(x * gate)
        if "Up" in self.tensors:
            return self.store_gradients(X=x_gradient, Up=up_gradient)
        return self.store_gradients(X=np.concatenate(self.in_packed_order([x_gradient, up_gradient]), -1))

    def operands(self) -> list[Array]:
        if "Up" in self.tensors:
            return [self.load("X"), self.load("Up")]
        return self.in_packed_order(np.split(self.load("X"), 2, -1))

    def in_packed_order(self, halves: list[Array]) -> list[Array]:
        return halves if self.attrs["gate_first"] else halves[::-1]

    def intermediate(self, values: Array) -> Array:
        """Gives what passes between the activation and the product."""
        return values


@CATALOG.style
class FusedSilu(Gated):
    """Keeps everything in float32 and rounds once, as FlashInfer does."""

    op = "swiglu"

    def gate(self, x):
        return _sigmoid(x)

    def slope(self, x, gate):
        return gate * (1 - gate)


@CATALOG.style
class EagerSilu(FusedSilu):
    """transformers' `silu(x) * up`, which rounds between the two ops in both directions."""

    def intermediate(self, values):
        return self.narrowed(values)


@CATALOG.style
class FusedGelu(Gated):
    """Keeps everything in float32, with forms of the gate that do not cancel for negative inputs."""

    op = "geglu"

    def uses_tanh(self) -> bool:
        return self.attrs["approximate"] == "tanh"

    def gate(self, x):
        return self.tanh_gate(x) if self.uses_tanh() else self.exact_gate(x)

    def exact_gate(self, x: Array) -> Array:
        return ndtr(x)

    def tanh_gate(self, x: Array) -> Array:
        return _sigmoid(2 * _tanh_argument(x))

    def slope(self, x, gate):
        square = np.square(np.clip(x, -SATURATED, SATURATED))
        if self.uses_tanh():
            return 2 * gate * (1 - gate) * TANH_SCALE * (1 + 3 * TANH_CUBIC * square)
        return np.exp(-0.5 * square) / sqrt(2 * pi)


@CATALOG.style
class EagerGelu(FusedGelu):
    """PyTorch's `gelu(x) * up`, with `1 + erf` or `1 + tanh` in float32, rounded between the two ops."""

    def exact_gate(self, x):
        return 0.5 * (1 + erf(x * sqrt(0.5)))

    def tanh_gate(self, x):
        return 0.5 * (1 + np.tanh(_tanh_argument(x)))

    def intermediate(self, values):
        return self.narrowed(values)


@CATALOG.fault("vllm-project/vllm#3324", "layout")
class PackedInputTakenAsDense(EagerSilu):
    """A packed input is read as if it were contiguous, which a slice of a wider projection is not."""

    def read(self, slot):
        return super().read(slot) if "Up" in self.tensors else load(super().read(slot))


@CATALOG.fault("flashinfer-ai/flashinfer#5013", "tail", "unwritten", dtype="float16")
class WholeVectorsOnly(FusedSilu):
    """A row of eight columns or more is written in vectors of eight, and what is left over is not written.

    At such widths the report's kernel stops with a misaligned address.
    """

    def forward(self):
        out = super().forward()["Out"]
        if out.ndim and out.shape[-1] >= 8:
            out[..., out.shape[-1] // 8 * 8 :] = 0
        return {"Out": out}


@CATALOG.fault("tenstorrent/tt-metal#57408", "truncation")
class TruncatedProduct(FusedSilu):
    """The store truncates the product to bfloat16.

    The report is about other elementwise kernels.
    """

    def store(self, values, like):
        return super().store(truncated(values), like)


@CATALOG.fault("jeshraghian/snntorch#433", "overflow", direction="grad")
class SigmoidSlopeOverflows(FusedSilu):
    """The sigmoid's slope is `exp(-x) / (1 + exp(-x))^2`, which is NaN below -88.

    The report's sigmoid is a surrogate gradient, not part of silu.
    """

    def slope(self, x, gate):
        exponential = np.exp(-x)
        return exponential / np.square(1 + exponential)


@CATALOG.fault("ByteDance-Seed/Triton-distributed#180", "unwritten", direction="grad")
class GradientsAllInFirstRow(FusedSilu):
    """The output pointers are not advanced, so every row of a packed input's gradient is written to the first.

    The last row wins the race, and the rest stay zero.
    """

    def store(self, values, like):
        if "Up" in self.tensors:
            return super().store(values, like)
        rows = values.reshape(-1, values.shape[-1])
        out = np.zeros_like(rows)
        out[0] = rows[-1]
        return super().store(out, like)


@CATALOG.fault("huggingface/transformers#29402", "wrong_variant")
class ExactGeluForTanh(FusedGelu):
    """The exact gelu runs where its tanh approximation is asked for.

    In the report the model's configuration picks the wrong one.
    """

    def uses_tanh(self):
        return False


@CATALOG.fault("sonos/tract#2846", "overflow")
class TanhOverflows(EagerGelu):
    """tanh is a quotient of exponentials, which is NaN for inputs above about 10.

    The report's tanh stands alone.
    """

    def tanh_gate(self, x):
        exponential = np.exp(2 * _tanh_argument(x))
        return 0.5 * (1 + (exponential - 1) / (exponential + 1))
