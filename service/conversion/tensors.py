"""What a conversion does to each tensor: rounds it, quantises it, or leaves it."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from ..engine.floats.formats import BFLOAT16, FORMATS, Array, FloatFormat
from ..engine.floats.rounding import Rounder
from ..engine.tensors.lazy import LazyTensor, PackedTensor
from ..errors import InvalidInput, quote
from .layouts import Tensors
from .options import Options
from .quantising import QuantisedTensor
from .report import Loss, total_of
from .responses import Reports, TensorError
from .sorting import Sorted, Stated, sort_tensors
from .source_dtypes import FLOAT_DTYPES

_NO_LINEAR_LAYER = re.compile(
    r"embed|lm_head|router|^output\.weight$|(^|\.)(wte|wpe|shared|gate|\w+_expert_gate|relative_attention_bias)\.weight$"
)
"""Matrices that quantised models leave in 16 bits: embeddings, the head, and the routers of experts."""
_WORST_LISTED = 10

T = TypeVar("T")


class TensorConverter:
    def __init__(
        self,
        tensors: Tensors,
        options: Options,
        is_checkpoint: bool = True,
        is_model: bool = False,
        stated: Stated | None = None,
    ) -> None:
        """Takes tensors that have not been read. A lone array is converted whatever it holds."""
        if options.keep and not is_checkpoint:
            raise InvalidInput("'keep' names tensors of a checkpoint, and this is one array. Leave it out.")
        self._options, self._quantiser = options, options.quantiser
        self.found = sort_tensors(tensors, options.kept_globs, stated) if is_checkpoint else Sorted({**tensors})
        self._warnings = list(self.found.warnings)
        floats = {
            name: tensor
            for name, tensor in self.found.tensors.items()
            if isinstance(tensor, LazyTensor) and name not in self.found.kept
            if tensor.dtype in FLOAT_DTYPES or not is_checkpoint
        }
        chosen = self._to_quantise(floats, is_model) if is_checkpoint else floats
        self.quantised = {
            name: QuantisedTensor(name, floats[name], self._quantiser, options, self._count)
            for name in chosen
            if self._quantiser
        }
        # A dequantised weight has no dtype of its own to be left in.
        is_converted = {*self.quantised, *self.found.sources} if self._quantiser else floats
        self.floats = {name: tensor for name, tensor in floats.items() if name in is_converted}
        self.others = [name for name in self.found.tensors if name not in self.floats]
        self.target = FORMATS.get(options.to, BFLOAT16)
        self.elements = sum(tensor.size for tensor in self.floats.values())
        self.on_progress: Callable[[int], None] | None = None
        """Is told how many of `elements` are done."""
        self._done, self._has_warned = 0, False

    @property
    def warnings(self) -> list[str]:
        """More may come as the tensors are read."""
        spoilt = [name for name, tensor in self.quantised.items() if tensor.has_non_finite]
        if not spoilt:
            return self._warnings
        cause = f"{len(spoilt)} tensors, such as {quote(spoilt[0])}, hold NaN or infinity"
        return [*self._warnings, f"{cause}. That spoils all values that share its scale."]

    def _to_quantise(self, floats: Mapping[str, LazyTensor], is_model: bool) -> list[str]:
        if not self._quantiser:
            return []
        scaling = self._quantiser.scaling
        multiple = scaling.width if scaling.height == 1 and scaling.width else 1
        large = [name for name, tensor in floats.items() if len(tensor.shape) > 1 and not _NO_LINEAR_LAYER.search(name)]
        chosen = [
            name
            for name in large
            if len(floats[name].shape) == 2 and floats[name].size and floats[name].shape[1] % multiple == 0
            if name.endswith(".weight") or not is_model
        ]
        needed = "matrices of linear layers" + (f" whose rows hold whole blocks of {multiple}" if multiple > 1 else "")
        if not chosen:
            raise InvalidInput(f"{self._options.to} is for {needed}, and the checkpoint has none to convert.")
        if left := sorted(set(large) - set(chosen)):
            self._warnings.append(
                f"Did not quantise {len(left)} tensors, such as {quote(left[0])}: they are no {needed}."
            )
        return chosen

    def _count(self, block: Array) -> None:
        self._done += block.size
        self.noted(block)

    def noted(self, part: T) -> T:
        """Passes on a part of the output. `on_progress` hears of it, and may stop the conversion by raising."""
        if self.on_progress:
            self.on_progress(self._done)
        return part

    def stored(self, losses: Mapping[str, Loss] | None = None) -> dict[str, dict[str, LazyTensor | PackedTensor]]:
        """Gives by tensor those that a file holds in its place. As they are read, `losses` are measured."""
        stored: dict[str, dict[str, LazyTensor | PackedTensor]] = {}
        for name, tensor in self.found.tensors.items():
            loss = (losses or {}).get(name)
            if name in self.quantised:
                stored[name] = {**self.quantised[name].stored(loss)}
                if taken := [each for each in stored[name] if each != name and each in self.found.tensors]:
                    raise InvalidInput(f"Quantising {quote(name)} needs the name {quote(taken[0])}, which is taken.")
            elif name in self.floats:
                stored[name] = {name: self.rounded(name, loss)}
            else:
                stored[name] = {
                    name: tensor.mapped(self.noted, tensor.dtype) if isinstance(tensor, LazyTensor) else tensor
                }
        return stored

    def rounded(self, name: str, loss: Loss | None = None) -> LazyTensor:
        """Gives a tensor that is rounded as it is read, or the elements of one that is quantised."""
        if name in self.quantised:
            return self.quantised[name].elements(loss)
        options, target = self._options, self.target

        def blocks() -> Iterator[Array]:
            rounder = Rounder(target, options.rounding, options.seed, name, bool(options.saturate))
            for block in self.floats[name].blocks():
                rounded = rounder.round(block)
                if loss:
                    loss.add(block, rounded, target)
                if target.is_narrow and options.saturate is None and not self._has_warned:
                    self._warn_of_overflow(block, rounded, target)
                self._count(block)
                yield rounded

        return LazyTensor(target.dtype, self.floats[name].shape, blocks)

    def _warn_of_overflow(self, block: Array, rounded: Array, target: FloatFormat) -> None:
        """Libraries differ on what overflow gives, so a caller who has not chosen is told."""
        patterns = rounded.view(np.uint8)
        if target.nans == "negative_zero":
            is_lost = patterns == target.nan_pattern
        else:
            is_lost = patterns & (1 << target.code_bits) - 1 > target.largest_code
        if is_lost.any() and (np.abs(values := block[is_lost].astype(np.float64)) > target.largest).any():
            self._has_warned = True
            self._warnings.append(
                f"Values such as {np.fmax.reduce(np.abs(values)):g} overflow {target.name}, and became "
                f"{'infinite' if target.has_infinity else 'NaN'}. With saturate=true they stop at {target.largest:g}."
            )

    def new_losses(self) -> dict[str, Loss]:
        return {name: Loss() for name in self.floats}

    def measure(self) -> dict[str, Loss]:
        """Reads and converts every tensor, and keeps nothing but its loss."""
        losses = self.new_losses()
        for name, loss in losses.items():
            for _ in self.rounded(name, loss).blocks():
                pass
        return losses

    def reports(self, losses: Mapping[str, Loss], warnings: list[str]) -> Reports:
        errors = [
            TensorError(name=name, overflowed=loss.report.overflowed, relative_error=loss.norms.relative_error)
            for name, loss in losses.items()
            if loss.report.inexact
        ]
        return Reports(
            dtype=self._options.to,
            tensors={name: loss.report for name, loss in losses.items()},
            report=total_of([loss.report for loss in losses.values()]),
            passed_through=self.others,
            warnings=warnings,
            worst=sorted(errors, key=lambda each: (-each.overflowed, -each.relative_error))[:_WORST_LISTED],
            dequantised=list(self.found.sources),
        )
