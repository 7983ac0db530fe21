"""Styles and faults of `cumsum`."""

import numpy as np

from benchmarks.tiled.arrays import Array, f32

from .catalog import Catalog
from .steps import Steps, padded, rounded, running_sum, tiles

CATALOG = Catalog()
BLOCK = 256


@CATALOG.style
class Blocked(Steps):
    """Scans blocks of 256 in float32, then scans their totals in the same way and adds them."""

    op = "cumsum"

    def forward(self):
        return {"Out": self.store(self.shaped(self.scan(self.rows("X"))), "X")}

    def backward(self):
        return self.store_gradients(X=self.shaped(self.reverse_scan(self.rows("Out@GRAD"))))

    def rows(self, slot: str) -> Array:
        return f32(np.atleast_1d(self.read(slot)).swapaxes(self.attrs["dim"], -1))

    def shaped(self, rows: Array) -> Array:
        return rows.swapaxes(self.attrs["dim"], -1).reshape(self.tensors["X"].shape)

    def scan(self, rows: Array) -> Array:
        blocks = tiles(rows, BLOCK).cumsum(-1)
        if blocks.shape[-2] > 1:
            blocks[..., 1:, :] += self.carries(blocks[..., :-1, -1])[..., None]
        return blocks.reshape(*rows.shape[:-1], -1)[..., : rows.shape[-1]]

    def carries(self, totals: Array) -> Array:
        return self.scan(totals)

    def reverse_scan(self, rows: Array) -> Array:
        return self.scan(rows[..., ::-1])[..., ::-1]


@CATALOG.style
class Tree(Blocked):
    """A work-efficient scan in float32, which adds pairs on the way up and fills the gaps on the way down."""

    def scan(self, rows):
        length = rows.shape[-1]
        if length == 1:
            return rows
        out = padded(rows, 2).copy()
        out[..., 1::2] = self.scan(out[..., ::2] + out[..., 1::2])
        out[..., 2::2] += out[..., 1:-1:2]
        return out[..., :length]


@CATALOG.style
class Sequential(Blocked):
    """One pass with a float64 accumulator, as PyTorch scans float32 on the CPU."""

    def scan(self, rows):
        return f32(rows.cumsum(-1, dtype=np.float64))


@CATALOG.fault("ml-explore/mlx#3907", "low_precision_accumulation", dtype="float16")
class AccumulatesInOutput(Sequential):
    """Each step reads the running value back from the float16 output, so a sum of ones stops at 2,048."""

    def scan(self, rows):
        return running_sum(rows, self.dtype)


@CATALOG.fault("tenstorrent/tt-metal#41371", "low_precision_accumulation")
class RoundedCarry(Blocked):
    """The carry from one block of 256 to the next is kept in bfloat16.

    The report's kernel rounds at every step. Here the sums within a block are float32.
    """

    def carries(self, totals):
        return running_sum(totals, self.dtype)


@CATALOG.fault("JuliaGPU/AcceleratedKernels.jl#41", "tail")
class LookBackTooShort(Blocked):
    """A block's carry misses the blocks more than 128 before it, so rows longer than 33,024 come out short.

    The report's sums fall short by a varying amount at 524,288 elements. The fixed reach is invented.
    """

    def carries(self, totals):
        carries = totals.cumsum(-1)
        carries[..., 128:] = carries[..., 128:] - carries[..., :-128]
        return carries


@CATALOG.fault("pytorch/pytorch#53711", "cancellation", "narrow_intermediate", direction="grad")
class TotalMinusPrefix(Blocked):
    """The gradient is the total less the stored prefix sums, which cancel towards the end of a row.

    The report changes this formula for speed, and shows no wrong result.
    """

    def reverse_scan(self, rows):
        prefixes = rounded(self.scan(rows), self.dtype)
        return prefixes[..., -1:] - prefixes + rows
