"""One tensor in a block format, laid out as compressed-tensors has it, which transformers and vLLM load."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ..engine.floats.formats import E2M1, E8M0, FLOAT32, Array, format_of
from ..engine.floats.nibbles import pack_nibbles
from ..engine.floats.rounding import Rounder
from ..engine.floats.scaling import Quantiser, dequantise, widened
from ..engine.tensors.lazy import LazyTensor, Shape
from ..errors import InvalidInput, quote
from .bands import band_heights, bands
from .options import Options
from .report import Loss
from .responses import Scales


class QuantisedTensor:
    """Its parts are computed as they are read, each in a pass of its own over the source."""

    def __init__(
        self, name: str, source: LazyTensor, quantiser: Quantiser, options: Options, on_band: Callable[[Array], None]
    ) -> None:
        """`on_band` is given the values that each band of elements was made from."""
        self._name, self._source, self._quantiser, self._options = name, source, quantiser, options
        self._scaling, self._on_band = quantiser.scaling, on_band
        if not source.size or ((self._scaling.height or 1) > 1 and len(source.shape) != 2):
            needed = "a matrix" if source.size else "at least one value"
            raise InvalidInput(f"{options.to} needs {needed}, and the shape of {quote(name)} is {list(source.shape)}.")
        self.has_non_finite = False
        """It is known once the tensor has been read."""
        self._columns = source.shape[-1] if source.shape else 1
        self._heights = band_heights(name, source.shape, self._scaling.height or 1)

    def _bands(self) -> Iterator[Array]:
        for band in bands(self._source, self._heights, self._columns):
            source = format_of(band)
            yield band.astype(np.float64) if source is None else widened(band) if source.is_narrow else band

    @cached_property
    def _amax(self) -> Array:
        return np.asarray(np.max([self._quantiser.amax(band).max() for band in self._bands()])).reshape(1, 1)

    @cached_property
    def _global_scale(self) -> Array | None:
        return self._quantiser.global_scale(self._amax) if self._scaling.has_global_scale else None

    @np.errstate(all="ignore")
    def _global_divisor(self) -> Array | None:
        return None if self._global_scale is None else 1 / self._global_scale

    def _scales_of(self, band: Array) -> Array:
        amax = self._amax if self._scaling.height is None else self._quantiser.amax(band)
        self.has_non_finite |= not np.isfinite(amax).all()
        return self._quantiser.scales(amax, self._global_scale)

    def _quantised(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yields each band with its elements and their scales."""
        rounder = Rounder(self._quantiser.elements, self._options.rounding, self._options.seed, self._name, True)
        for band in self._bands():
            scales = self._scales_of(band)
            yield band, self._quantiser.quantise(band, scales, self._global_scale, rounder), scales

    def _values_of(self, elements: Array, scales: Array) -> Array:
        divisor = self._global_divisor()
        with np.errstate(all="ignore"):
            return dequantise(elements, scales if divisor is None else widened(scales) / divisor, self._scaling)

    def elements(self, loss: Loss | None = None) -> LazyTensor:
        def blocks() -> Iterator[Array]:
            for band, elements, scales in self._quantised():
                if loss:
                    loss.add(band.ravel(), self._values_of(elements, scales).ravel(), FLOAT32)
                self._on_band(band)
                yield elements.ravel()

        return LazyTensor(self._quantiser.elements.dtype, self._source.shape, blocks)

    def values(self) -> LazyTensor:
        """Gives what the elements and scales stand for."""

        def blocks() -> Iterator[Array]:
            return (self._values_of(elements, scales).ravel() for _, elements, scales in self._quantised())

        return LazyTensor(FLOAT32.dtype, self._source.shape, blocks)

    def _scale_shape(self) -> Shape:
        if self._scaling.height is None:
            return (1,)
        rows, columns = self._scaling.scale_shape((sum(self._heights), self._columns))
        return (*self._source.shape[:-1], columns) if self._scaling.height == 1 else (rows, columns)

    def _scales(self) -> LazyTensor:
        def blocks() -> Iterator[Array]:
            return (self._scales_of(band).ravel() for band in (self._bands() if self._scaling.height else [self._amax]))

        return LazyTensor(self._scaling.scale_format.dtype, self._scale_shape(), blocks)

    def described_scales(self) -> Scales:
        scales, divisor = self._scales(), self._global_divisor()
        fields = {"dtype": scales.dtype.name, "shape": scales.shape, "values": scales.load().ravel().tolist()}
        return Scales.model_validate(fields | {"global_divisor": None if divisor is None else divisor.item()})

    def stored(self, loss: Loss | None = None) -> dict[str, LazyTensor]:
        """Gives the tensors that a checkpoint holds in its place."""
        name, elements, scales = self._name, self.elements(loss), self._scales()
        tensors = {name: elements}
        if self._quantiser.elements is E2M1:
            if self._columns % 2:
                raise InvalidInput(f"{self._options.to} packs pairs, and the rows of {quote(name)} have an odd length.")
            shape = (*elements.shape[:-1], self._columns // 2)
            tensors = {f"{name}_packed": elements.mapped(pack_nibbles, np.dtype(np.uint8), shape)}
        tensors[f"{name}_scale"] = scales.view(np.dtype(np.uint8)) if scales.dtype == E8M0.dtype else scales
        if self._scaling.has_global_scale:
            divisor = LazyTensor(FLOAT32.dtype, (1,), lambda: iter([np.asarray(self._global_divisor()).ravel()]))
            tensors[f"{name}_global_scale"] = divisor
        return tensors
