"""Styles and faults of `adamw`."""

from math import sqrt

import numpy as np

from benchmarks.tiled.arrays import Array, dense, load, strides_of

from .catalog import Catalog
from .steps import Steps, rounded, truncated

CATALOG = Catalog()
UPDATED = ("Param", "ExpAvg", "ExpAvgSq")


@CATALOG.style
class Fused(Steps):
    """PyTorch's fused step, in float32 with one rounding of each result."""

    op = "adamw"
    case_slot = "Grad"

    def __init__(self, tensors, attrs):
        super().__init__(tensors, attrs)
        self.lr, self.eps, self.weight_decay = attrs["lr"], attrs["eps"], attrs["weight_decay"]
        self.corrections = [1 - beta ** attrs["step"] for beta in attrs["betas"]]

    def forward(self):
        first, second = self.moments(self.gradient())
        results = self.stepped(self.load("Param"), self.direction(first, second)), first, second
        return {f"{slot}Out": self.store(result, slot) for slot, result in zip(UPDATED, results, strict=True)}

    def gradient(self) -> Array:
        return -self.load("Grad") if self.attrs["maximize"] else self.load("Grad")

    def betas(self) -> list[float]:
        return self.attrs["betas"]

    def moments(self, gradient: Array) -> tuple[Array, Array]:
        beta1, beta2 = self.betas()
        first = beta1 * self.load("ExpAvg") + (1 - beta1) * gradient
        return first, beta2 * self.load("ExpAvgSq") + (1 - beta2) * gradient * gradient

    def denominator(self, second: Array) -> Array:
        return np.sqrt(second) / sqrt(self.corrections[1]) + self.eps

    def direction(self, first: Array, second: Array) -> Array:
        return first / self.denominator(second) / self.corrections[0]

    def decayed(self, param: Array) -> Array:
        return param - self.lr * self.weight_decay * param

    def stepped(self, param: Array, direction: Array) -> Array:
        return self.decayed(param) - self.lr * direction


@CATALOG.style
class SingleUpdate(Fused):
    """apex's step, which corrects both moments first and subtracts the decay together with the direction."""

    def direction(self, first, second):
        return (first / self.corrections[0]) / (np.sqrt(second / self.corrections[1]) + self.eps)

    def stepped(self, param, direction):
        return param - self.lr * (direction + self.weight_decay * param)


@CATALOG.style
class ForLoop(Fused):
    """PyTorch's sequence of in-place ops, which rounds after each where all four tensors are bfloat16."""

    def after_op(self, values: Array) -> Array:
        # In float16 the second moment and eps would underflow.
        narrow = all(tensor.dtype.name == "bfloat16" for tensor in self.tensors.values())
        return rounded(values, self.dtype) if narrow else values

    def moments(self, gradient):
        beta1, beta2 = self.betas()
        first, weight = self.load("ExpAvg"), 1 - beta1
        # torch.lerp starts from the nearer end.
        first = first + weight * (gradient - first) if weight < 0.5 else gradient - beta1 * (gradient - first)
        second = self.after_op(beta2 * self.load("ExpAvgSq")) + (1 - beta2) * gradient * gradient
        return self.after_op(first), self.after_op(second)

    def denominator(self, second):
        root = self.after_op(np.sqrt(second))
        return self.after_op(self.after_op(root / sqrt(self.corrections[1])) + self.eps)

    def decayed(self, param):
        return self.after_op(param * (1 - self.lr * self.weight_decay))


@CATALOG.fault("tenstorrent/tt-metal#55935", "narrow_intermediate")
class TruncatedBetas(Fused):
    """The moments use betas that are truncated to bfloat16, while the bias corrections use the exact ones.

    The report's kernel also truncates the other hyperparameters.
    """

    def betas(self):
        return [float(truncated(beta)) for beta in super().betas()]


@CATALOG.fault("bitsandbytes-foundation/bitsandbytes#2010", "wrong_variant")
class DecayAfterUpdate(Fused):
    """The decay is applied after the update, and so shrinks the update too."""

    def stepped(self, param, direction):
        return self.decayed(param - self.lr * direction)


@CATALOG.fault("aiqm/torchani#261", "wrong_variant")
class EpsBeforeCorrection(Fused):
    """eps is added before the bias correction divides, which enlarges it in the early steps."""

    def denominator(self, second):
        return (np.sqrt(second) + self.eps) / sqrt(self.corrections[1])


@CATALOG.fault("flagos-ai/FlagGems#4988", "wrong_variant")
class CoupledDecay(Fused):
    """The decay is added to the gradient, as in Adam, and so enters both moments.

    The report has the two rules the other way round: its Adam decays as AdamW does.
    """

    def gradient(self):
        return super().gradient() + self.weight_decay * self.load("Param")

    def decayed(self, param):
        return param


@CATALOG.fault("google-deepmind/optax#1754", "float16_intermediate", "overflow", dtype="float16")
class EpsUnderflows(Fused):
    """eps is cast to float16, where 1e-8 is zero, so a zero gradient with zero moments gives NaN.

    Only eps is narrowed here.
    """

    def __init__(self, tensors, attrs):
        super().__init__(tensors, attrs)
        self.eps = float(rounded(self.eps, self.dtype))


@CATALOG.fault("Nerogar/OneTrainer#996", "lost_update", "narrow_intermediate")
class DecayFactorRounded(Fused):
    """`1 - lr * weight_decay` is held in bfloat16, where it is one, so nothing decays.

    The report rounds the decayed bfloat16 weight. Rounding the factor loses a float32 weight's decay too.
    """

    def decayed(self, param):
        return param * rounded(1 - self.lr * self.weight_decay, self.dtype)


@CATALOG.fault("pytorch/pytorch#106951", "layout")
class GradientInParamOrder(Fused):
    """The gradient is walked in the weight's order in memory, though its own may differ.

    PyTorch refuses such a pair. This kernel lacks that check, and only copies tensors that have gaps.
    """

    def read(self, slot):
        tensor = dense(super().read(slot))
        return load(tensor, strides_of(self.read("Param"))) if slot == "Grad" and tensor.ndim else tensor


@CATALOG.fault("deepspeedai/DeepSpeed#1983", "tail", "lost_update", dtype="float16")
class HalfRemainderSkipped(Fused):
    """For a float16 weight of 128 elements or more, what lies past the last vector of 16 is not updated.

    The report shows only a crash that float16 weights cause at some sizes. The skipped remainder is invented.
    """

    def store(self, values, like):
        out = super().store(values, like)
        if self.tensors["Param"].itemsize == 2 and out.size >= 128:
            done = out.size // 16 * 16
            out.reshape(-1)[done:] = self.tensors[like].reshape(-1)[done:]
        return out
