"""Styles of `scaled_matmul`."""

import numpy as np

from benchmarks.transformer.layers.catalog import Catalog
from benchmarks.transformer.layers.steps import Steps, rounded

from .formats import FLOAT_SCALINGS, SCALINGS, Array, block_of, dtype_of, require, spread

CATALOG = Catalog()


class Product(Steps):
    """A subclass has `product`, which gives the scaled sums in float32. A side is "X" or "Y"."""

    op = "scaled_matmul"
    scalings: tuple[str, ...]

    def __init__(self, tensors, attrs):
        super().__init__(tensors, attrs)
        require(attrs["scaling_X"] in self.scalings and attrs["scaling_Y"] in self.scalings)
        self.out_dtype = dtype_of(attrs["out_dtype"])
        self.x, self.y = self.load("X"), self.load("Y")
        self.depth = self.x.shape[1]
        require(self.x.size > 0 and self.y.size > 0)

    def forward(self):
        return {"Out": (self.product() + self.bias()).astype(self.out_dtype)}

    def bias(self) -> Array:
        return self.load_or("Bias", len(self.y), 0)

    def block(self, side: str) -> tuple[int, int]:
        return block_of(self.attrs[f"scaling_{side}"], self.tensors[side].shape)

    def scales(self, side: str) -> Array:
        return self.load(f"Scale{side}")

    def global_scale(self, side: str) -> Array:
        return self.load_or(f"GlobalScale{side}", 1, 1)

    def scales_at(self, side: str, column: int) -> Array:
        """Gives each row's scale at one column."""
        height, width = self.block(side)
        return self.scales(side)[:, column // width].repeat(height)[: len(self.tensors[side])]

    def block_scaled(self, side: str) -> Array:
        return self.load(side) * spread(self.scales(side), self.block(side), self.tensors[side].shape)

    def zeros(self) -> Array:
        return np.zeros((len(self.x), len(self.y)), np.float32)


@CATALOG.style
class Epilogue(Product):
    """Sums the elements' products and scales afterwards, as vLLM's CUTLASS kernels do."""

    scalings = ("tensor", "row")

    def product(self):
        return self.sums() * self.scales("Y").T * self.scales("X")

    def sums(self) -> Array:
        return self.x @ self.y.T


@CATALOG.style
class Tiled(Product):
    """Scales each tile's sums and adds them in float32, as DeepGEMM and Triton's block kernels do."""

    scalings = FLOAT_SCALINGS
    tile = 128

    def product(self):
        return self.over(0, self.depth)

    def over(self, start: int, stop: int) -> Array:
        total = self.zeros()
        for column in range(start, stop, self.tile):
            total += self.scaled(self.tile_sums(column), column, start)
        return total

    def tile_sums(self, column: int) -> Array:
        return self.x[:, column : column + self.tile] @ self.y[:, column : column + self.tile].T

    def scaled(self, sums: Array, column: int, start: int) -> Array:
        """Scales the sums of the tile at `column`, in a loop that began at `start`."""
        return sums * self.scales_at("X", column)[:, None] * self.scales_at("Y", column)


@CATALOG.style
class SplitK(Tiled):
    """Gives whole tiles to each of up to eight programs, and adds their float32 results, as AITER does."""

    splits = 8

    def product(self):
        total, share = self.zeros(), self.share()
        for start in range(0, self.depth, share):
            total = self.add(total, self.over(start, min(start + share, self.depth)))
        return total

    def share(self) -> int:
        return -(-self.depth // (self.splits * self.tile)) * self.tile

    def add(self, total: Array, part: Array) -> Array:
        return total + part


@CATALOG.style
class BlockScaled(Product):
    """Applies the block scales inside the sums and the global scales after them, as Blackwell's kernels do."""

    scalings = ("mx", "nvfp4")

    def product(self):
        return self.sums(self.block_scaled("X"), self.block_scaled("Y")) * self.alpha()

    def sums(self, x: Array, y: Array) -> Array:
        return x @ y.T

    def alpha(self) -> Array:
        return self.global_scale("X") * self.global_scale("Y")


@CATALOG.style
class DequantizeFirst(Product):
    """Dequantizes to the output's dtype, multiplies, and adds the bias to the rounded result, as emulations do."""

    scalings = SCALINGS

    def product(self):
        x, y = (self.in_output_dtype(self.block_scaled(side) * self.global_scale(side)) for side in "XY")
        return self.in_output_dtype(x @ y.T)

    def in_output_dtype(self, values: Array) -> Array:
        """Rounds an intermediate, unless it would overflow, which a correct kernel must not."""
        result = rounded(values, self.out_dtype)
        return np.where(np.isinf(result), values, result)
