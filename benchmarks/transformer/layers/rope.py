"""Styles and faults of `rope`."""

import numpy as np

from benchmarks.tiled.arrays import Array, f32, load, strides_of

from .catalog import Catalog
from .steps import Steps, rounded

CATALOG = Catalog()


@CATALOG.style
class Fused(Steps):
    """Rotates in float32 and rounds once, as FlashInfer does."""

    op = "rope"

    def __init__(self, tensors, attrs):
        super().__init__(tensors, attrs)
        self.batch, _, self.length, self.width = self.tensors["X"].shape
        self.pairs = (attrs["rotary_embedding_dim"] or self.width) // 2

    def forward(self):
        return {"Out": self.store(self.rotated("X", 1), "X")}

    def backward(self):
        return self.store_gradients(X=self.rotated("Out@GRAD", -1))

    def rotated(self, slot: str, sign: int) -> Array:
        x = self.load(slot)
        cos, sin = (table[:, None] for table in self.cos_and_sin())
        first, second = self.columns()
        x[..., first], x[..., second] = self.turn(x[..., first], x[..., second], cos, sign * sin)
        return x

    def columns(self) -> tuple[slice, slice]:
        return self.neighbours() if self.attrs["interleaved"] else self.halves()

    def neighbours(self) -> tuple[slice, slice]:
        return slice(0, 2 * self.pairs, 2), slice(1, 2 * self.pairs, 2)

    def halves(self) -> tuple[slice, slice]:
        return slice(0, self.pairs), slice(self.pairs, 2 * self.pairs)

    def turn(self, a: Array, b: Array, cos: Array, sin: Array) -> tuple[Array, Array]:
        return a * cos - b * sin, a * sin + b * cos

    def cos_and_sin(self) -> tuple[Array, Array]:
        """Gives both as [batch or 1, length, pairs]."""
        if "Cos" in self.tensors:
            return self.look_up(self.read("Cos")), self.look_up(self.read("Sin"))
        angles = f32(self.positions())[..., None] * self.frequencies()
        return np.cos(angles), np.sin(angles)

    def look_up(self, table: Array) -> Array:
        return f32(table if table.ndim == 3 else table[self.positions()])

    def positions(self) -> Array:
        return np.atleast_2d(self.tensors.get("Positions", np.arange(self.length)))

    def frequencies(self) -> Array:
        return self.load("Frequencies") if "Frequencies" in self.tensors else self.default_frequencies()

    def default_frequencies(self) -> Array:
        return f32(float(self.attrs["base"]) ** (-np.arange(self.pairs) / self.pairs))


@CATALOG.style
class Cached(Fused):
    """vLLM's cache of cosines and sines in the case's dtype, from frequencies that are computed in float32."""

    def cos_and_sin(self):
        return tuple(rounded(table, self.dtype) for table in super().cos_and_sin())

    def default_frequencies(self):
        return 1 / np.float32(self.attrs["base"]) ** (np.arange(self.pairs, dtype=np.float32) / self.pairs)


@CATALOG.style
class Eager(Cached):
    """transformers' `x * cos + rotate_half(x) * sin`, which rounds the tables and each product."""

    def turn(self, a, b, cos, sin):
        narrowed = self.narrowed
        return narrowed(a * cos) - narrowed(b * sin), narrowed(a * sin) + narrowed(b * cos)


@CATALOG.fault("Modalities/modalities#462", "rounded_positions")
class RoundedFrequencies(Fused):
    """The frequencies are cast to bfloat16 before the positions multiply them."""

    def frequencies(self):
        return rounded(super().frequencies(), self.dtype)


@CATALOG.fault("huggingface/transformers#25681", "rounded_positions", dtype="float16")
class HalfPositions(Fused):
    """The positions are counted in float16, which holds every integer only up to 2,048.

    The report's code also rounds the frequencies and the angles.
    """

    def positions(self):
        return super().positions() if "Cos" in self.tensors else rounded(super().positions(), self.dtype)


@CATALOG.fault("linkedin/Liger-Kernel#477", "wrong_head")
class FirstBatchTables(Fused):
    """Tables that have a batch dimension are read at the first batch for every batch."""

    def look_up(self, table):
        return super().look_up(table[:1] if table.ndim == 3 else table)


@CATALOG.fault("ml-explore/mlx#3949", "unwritten")
class DecodeWritesOneBatch(Fused):
    """The fast path for one contiguous token at one position leaves the batch out of its grid."""

    def rotated(self, slot, sign):
        out = super().rotated(slot, sign)
        if self.length == 1 and self.positions().size == 1 and self.tensors[slot].flags.c_contiguous:
            out[1:] = 0
        return out


@CATALOG.fault("ggml-org/llama.cpp#14580", "layout")
class CopiedColumnsTakenAsDense(Fused):
    """The columns that a partial rotation only copies are read as if the input were contiguous.

    The report names the condition. The wrong index is inferred.
    """

    def rotated(self, slot, sign):
        out = super().rotated(slot, sign)
        out[..., 2 * self.pairs :] = load(self.tensors[slot])[..., 2 * self.pairs :]
        return out


@CATALOG.fault("XPU-Forces/mojo_opset#253", "layout")
class TablePitchFromWidth(Fused):
    """The tables' rows are taken to be half a head apart, which they are not in a partial rotation.

    The report is a review of a kernel with three sections of positions. A read past the table wraps around.
    """

    def look_up(self, table):
        pitch = self.width // 2
        return super().look_up(load(table.copy(), [self.length * pitch, pitch, 1][-table.ndim :]))


@CATALOG.fault("Dao-AILab/flash-attention#569", "wrong_variant", direction="grad")
class BackwardForgetsInterleaving(Fused):
    """The backward pass does not get `interleaved`, and always pairs the two halves.

    In the report the missing flag raises an error. Here it takes its default.
    """

    def columns(self):
        return self.halves()


@CATALOG.fault("ROCm/apex#334", "layout", direction="grad")
class UnitUpstreamStride(Fused):
    """The upstream gradient's last stride is taken to be one, though it may be transposed or expanded.

    The report's kernel refuses such a gradient. This one reads it.
    """

    def read(self, slot):
        tensor = super().read(slot)
        return load(tensor, [*strides_of(tensor)[:-1], 1]) if slot == "Out@GRAD" else tensor


@CATALOG.fault("NVIDIA-NeMo/Automodel#2377", "wrong_variant", direction="grad")
class TablesSlicedFromZero(Fused):
    """The tables' first rows are used, whatever the positions are.

    The report's fused path does so in both directions. Only the gradient is modelled.
    """

    def look_up(self, table):
        return f32(table if table.ndim == 3 else table.take(np.arange(self.length)[None], 0, mode="wrap"))
