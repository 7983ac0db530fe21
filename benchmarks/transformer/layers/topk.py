"""Styles and faults of `topk`."""

import numpy as np

from benchmarks.tiled.arrays import Array, f32

from .catalog import Catalog
from .steps import Steps

CATALOG = Catalog()
INDEX_MASK = 0xFFFFFFFF


@CATALOG.style
class FirstOfTies(Steps):
    """Selects by radix keys, prefers the lowest index among equal values, and always sorts."""

    op = "topk"

    def __init__(self, tensors, attrs):
        super().__init__(tensors, attrs)
        self.k = attrs["k"]
        self.rows = f32(self.swapped(self.read("X")))

    def forward(self):
        indices = self.indices()
        return {"Out": self.store(self.shaped(self.values(indices)), "X"), "Indices": self.shaped(indices).copy()}

    def backward(self):
        gradient = np.zeros_like(self.rows)
        np.put_along_axis(gradient, self.indices(), self.swapped(self.load("Out@GRAD")), -1)
        return self.store_gradients(X=self.shaped(gradient))

    def swapped(self, tensor: Array) -> Array:
        return np.atleast_1d(tensor).swapaxes(self.attrs["dim"], -1)

    def shaped(self, rows: Array) -> Array:
        return self.swapped(rows) if self.tensors["X"].ndim else rows.reshape(())

    def keys(self, rows: Array) -> Array:
        """Gives int32 keys that are lowest for the values to be chosen first."""
        bits = np.where(np.isnan(rows), np.float32("nan"), rows).view(np.int32)
        ascending = bits ^ ((bits >> 31) & 0x7FFFFFFF)
        return ~ascending if self.attrs["largest"] else ascending

    def select(self, keys: Array) -> Array:
        # The index in the low bits breaks ties, and saves an indirect sort.
        tagged = (keys.astype(np.int64) << 32) | np.arange(keys.shape[-1])
        tagged.partition(self.k - 1)
        return np.sort(tagged[..., : self.k]) & INDEX_MASK

    def indices(self) -> Array:
        return self.select(self.keys(self.rows))

    def values(self, indices: Array) -> Array:
        return np.take_along_axis(self.rows, indices, -1)


@CATALOG.style
class LastOfTies(FirstOfTies):
    """Prefers the highest index among equal values."""

    def select(self, keys):
        return keys.shape[-1] - 1 - super().select(keys[..., ::-1])


@CATALOG.style
class InIndexOrder(FirstOfTies):
    """Leaves the chosen values in the order of the row, unless they must be sorted."""

    def indices(self):
        return super().indices() if self.attrs["sorted"] else np.sort(super().indices())


@CATALOG.fault("NVIDIA/raft#2796", "invalid_choice")
class StartsFromZero(FirstOfTies):
    """The queue of the largest values starts with zeros at index 0, which no negative value displaces.

    The report gives the symptom. The queue's start is inferred.
    """

    def forward(self):
        outputs = super().forward()
        unfilled = (f32(outputs["Out"]) < 0) & self.attrs["largest"]
        return {slot: np.where(unfilled, np.zeros_like(out), out) for slot, out in outputs.items()}


@CATALOG.fault("intel/torch-xpu-ops#4839", "nan_lost", "invalid_choice")
class NanNeverWins(FirstOfTies):
    """The kernel for a `k` of up to 8 compares with `>`, so it passes over NaN.

    The report's kernel runs only with many rows, and leaves an index of -1 where too few values remain.
    """

    def keys(self, rows):
        keys = super().keys(rows)
        return np.where(np.isnan(rows), np.iinfo(np.int32).max, keys) if self.k <= 8 else keys


@CATALOG.fault("sgl-project/sglang#36807", "invalid_choice", dtype="float16")
class CandidateBufferOverflows(FirstOfTies):
    """Where over 4,096 values share the coarse bucket of the k-th, those that do not fit the buffer are dropped.

    The report's inputs are float32, and a race decides which are dropped. Here they are the last in the row.
    """

    def select(self, keys):
        buckets = keys >> 21  # the sign, the exponent and two more bits
        threshold = np.partition(buckets, self.k - 1)[..., self.k - 1, None]
        candidates = buckets == threshold
        dropped = candidates & (candidates.cumsum(-1, dtype=np.int32) > max(4096, self.k))
        return super().select(np.where(dropped, np.iinfo(np.int32).max, keys))


@CATALOG.fault("tenstorrent/tt-metal#51921", "invalid_choice", "index_overflow", direction="grad")
class SixteenBitIndices(FirstOfTies):
    """The indices are saved as uint16, so past column 65,535 the gradient goes to the wrong column.

    The report's indices are corrupted by a buffer of the wrong width, in the forward pass.
    """

    def indices(self):
        return super().indices() & 0xFFFF
