"""What follows a product in fc and the convolutions: a bias, a residual and an activation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ...tensors.specs import Shape
from ..cuda.program import Program
from ..cuda.tensor import Tensor
from .basics import add_up, sum_to
from .elementwise import ActivationKernel


@dataclass(frozen=True)
class Fusion:
    program: Program
    product: Callable[[Tensor], None]
    """Adds the steps that write the product to a dense tensor."""
    addends: Mapping[str, Shape]
    """Optional inputs, each with the shape in which it broadcasts to the product, at the same rank."""
    activation: ActivationKernel
    """With no name, there is none."""
    product_dtype: str = "float32"
    """Of the product, where something follows it."""

    def forward(self, out: Tensor) -> None:
        if self.activation.name:
            self.activation.forward(self.program, self._before_activation(out.shape), out)
        elif self._given_addends():
            self._add_to_product(out)
        else:
            self.product(out)

    def backward(self, upstream: Tensor) -> Tensor:
        """Writes the addends' gradients, and gives the product's."""
        program = self.program
        if self.activation.name:
            inner = self._before_activation(upstream.shape)
            self.activation.backward(program, inner, upstream, inner)
            upstream = inner
        for slot, shape in self.addends.items():
            if gradient := program.gradient(slot):
                sum_to(program, upstream, shape, gradient)
        return upstream

    def _before_activation(self, shape: Shape) -> Tensor:
        self._add_to_product(inner := self.program.scratch(shape))
        return inner

    def _add_to_product(self, out: Tensor) -> None:
        self.product(product := self.program.scratch(out.shape, self.product_dtype))
        add_up(self.program, [product, *self._given_addends()], out)

    def _given_addends(self) -> list[Tensor]:
        inputs = self.program.inputs
        return [inputs[slot].reshape(shape) for slot, shape in self.addends.items() if slot in inputs]
