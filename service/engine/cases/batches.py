"""A case cut into batches along its first axis, whose rows a kernel should compute alike in any company."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..floats.formats import Array
from ..tensors.layouts import Layout, lay_out, strided
from ..tensors.specs import TensorSpec
from .case import Case, Signature
from .reference import split_into_rows

MOST_CALLS = 128
"""For each size of batch. Where there are more batches, these are spread evenly."""


def batched_slots(signature: Signature) -> list[str]:
    """Gives the inputs and outputs whose first axis runs over the batch. The others are shared by all rows."""
    splits = {output: split_into_rows(signature, output)[0] for output in signature.outputs}
    inputs = [slot for slot in signature.inputs if any(slot in shapes for shapes in splits.values())]
    return inputs + [output for output, shapes in splits.items() if shapes]


@dataclass(frozen=True)
class Batch:
    """The rows from `start` to before `stop`, of `rows` in all, in the tensors that `slots` names."""

    slots: Collection[str]
    start: int
    stop: int
    rows: int

    def within(self, length: int) -> slice:
        """Gives its part of a first axis. That of a norm's Mean has several entries for each row of the batch."""
        return slice(self.start * length // self.rows, self.stop * length // self.rows)

    def tensors(self, whole: Mapping[str, Array]) -> dict[str, Array]:
        return {slot: array[self.within(len(array))] if slot in self.slots else array for slot, array in whole.items()}

    def specs(self, whole: Mapping[str, TensorSpec]) -> dict[str, TensorSpec]:
        def cut(spec: TensorSpec) -> TensorSpec:
            part = self.within(spec.shape[0])
            return spec.model_copy(update={"shape": (part.stop - part.start, *spec.shape[1:])})

        return {slot: cut(spec) if slot in self.slots else spec for slot, spec in whole.items()}

    def layouts(self, whole: Mapping[str, Layout] | None, specs: Mapping[str, TensorSpec]) -> dict[str, Layout] | None:
        """Takes the layouts and specs of the whole case, and gives layouts with the same strides."""
        if whole is None:
            return None
        cut = self.specs(specs)
        return {slot: strided(each.name, cut[slot].shape, each.offset, each.strides) for slot, each in whole.items()}

    def case(self, whole: Case) -> Case:
        layouts, tensors = self.layouts(whole.layouts, {**whole.inputs, **whole.outputs}), self.tensors(whole.tensors)
        for slot in tensors.keys() & self.slots if layouts else ():
            tensors[slot] = lay_out(tensors[slot], (layouts or {})[slot])
            tensors[slot].flags.writeable = False
        inputs, outputs = self.specs(whole.inputs), self.specs(whole.outputs)
        return replace(whole, inputs=inputs, outputs=outputs, tensors=tensors, layouts=layouts, batches=())


def batches_of(size: int, slots: Collection[str], inputs: Mapping[str, TensorSpec]) -> Iterator[Batch]:
    """Yields the batches of `size` rows on which a kernel is called. There are none where one would hold all rows."""
    rows = min((spec.shape[0] for slot, spec in inputs.items() if slot in slots), default=0)
    count = -(-rows // size) if size < rows else 0
    for number in np.linspace(0, count - 1, min(count, MOST_CALLS)).round().astype(int).tolist():
        yield Batch(slots, number * size, min((number + 1) * size, rows), rows)
