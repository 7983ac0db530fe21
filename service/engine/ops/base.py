"""What an op is: slots, attributes, a shape rule, a formula, its gradient, and named cases."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ...errors import InvalidInput
from ..floats.formats import FORMATS, Array
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.roles import FormatRoles
from ..intervals.tiles import Cuts
from ..tensors.specs import Shape, TensorSpec
from .attributes import Attributes
from .recipes.recipe import Recipe
from .spaces.space import Space

Attrs = TypeVar("Attrs", bound=Attributes)
Shapes = Mapping[str, Shape]


@dataclass(frozen=True)
class Slot:
    name: str
    optional: bool = False
    is_list: bool = False
    """Its tensors are numbered: `X.0`, `X.1`, ..."""
    dtypes: tuple[str, ...] = ("case",)
    """What it may hold, the default first. "case" stands for the dtype of the case."""
    has_gradient: bool = True
    """Of a float input. A mask or a running statistic has none."""
    has_upstream: bool = False
    """Of an output besides the main one: a gradient case brings its upstream gradient too."""
    updates: str | None = None
    """Of an output: the input of which it is the new value. It has that dtype, and may be written in its place."""

    @property
    def first_tensor(self) -> str:
        return f"{self.name}.0" if self.is_list else self.name

    def takes(self, tensor: str) -> bool:
        """Says whether a tensor of this name fills the slot."""
        stem, _, number = tensor.rpartition(".")
        return (stem == self.name and number.isascii() and number.isdigit()) if self.is_list else tensor == self.name


WEIGHT = ("case", "float32")
IDS = ("int64", "int32")


@dataclass(frozen=True)
class Rows(Generic[Attrs]):
    """The same case, reshaped so that the first axis runs over parts that can be computed apart."""

    shapes: Shapes
    """New shapes for the inputs that are split and for the main output. The other inputs are shared."""
    attrs: Attrs


@dataclass(frozen=True)
class Tiles(Generic[Attrs]):
    """The same case, reshaped so that one of its outputs can be cut along other axes than the inputs' first."""

    shapes: Shapes
    """New shapes for any inputs, the upstream gradient among them."""
    attrs: Attrs
    cuts: Cuts
    row_ids: str | None = None
    """The slot that names the rows of a sparse table. A dense table gets it too, so that a part knows its rows."""
    column_ids: str | None = None
    """A slot under which a part finds the numbers of its columns."""


class Routes(NamedTuple):
    """Where a maximum may send its upstream gradient within one input, as pairs of flat indices."""

    upstream: Array
    elements: Array


class Op(ABC, Generic[Attrs]):
    name: str
    summary: str
    attributes: type[Attrs]
    inputs: tuple[Slot, ...] = (Slot("X"),)
    outputs: tuple[Slot, ...] = (Slot("Out"),)
    """The main output first: a gradient case brings that one's upstream gradient."""
    has_gradient = True
    only_moves_data = False
    """Such an op must keep the sign of zero."""
    multiplies = False
    """It runs on matrix units, which may round float32 inputs to TF32."""
    mixes_dtypes = False
    """Its inputs may each have a dtype of their own, and its result any."""
    normalises = False
    """The elements of a row share the same sums."""
    exponentiates = False
    """A careless kernel of it overflows in exp."""
    open_outputs: tuple[str, ...] = ()
    """Outputs that have several right answers, such as indices at a tie. `forward` finds the kernel's in `x.arrays`."""
    varied_inputs: tuple[str, ...] = ()
    """Inputs that leave nothing but cancellation if they are constant along an axis, and so are never broadcast."""

    @abstractmethod
    def output_shapes(self, shapes: Shapes, attrs: Attrs) -> Shapes:
        """Takes the inputs' shapes, and gives those of the outputs. It leaves out any that this case does not have.

        Raises InvalidInput, naming the slot or attribute, where the shapes do not fit.
        """

    @abstractmethod
    def forward(self, x: Operands, attrs: Attrs, slot: str) -> Interval:
        """Takes the inputs as intervals, and gives the output `slot` by its textbook formula."""

    def backward(self, x: Operands, attrs: Attrs, slot: str) -> Interval:
        """Takes the inputs and `x.upstream`, and gives the gradient with respect to the input `slot`."""
        raise NotImplementedError(f"{self.name} has no gradient")

    @abstractmethod
    def recipes(self) -> Iterable[Recipe]:
        """Gives the recipes from which the op's named checks are made."""

    def space(self) -> Space | None:
        """Gives the sizes, options and values over which its cases vary. More named checks follow from them.

        Without one, a search varies the lengths in the op's first recipe.
        """
        return None

    def rows(self, shapes: Shapes, attrs: Attrs) -> Rows[Attrs] | None:
        """Takes the inputs' shapes, and gives the case split into rows, or None to have it judged whole.

        Rows let a large case be judged in bounded memory.
        """
        return None

    def tiles(self, shapes: Shapes, attrs: Attrs, slot: str) -> Tiles[Attrs] | None:
        """Takes the inputs' shapes and an output or a gradient, and gives a finer split of it than `rows`, or None.

        It is asked only where one row would need a large tensor, such as a weight matrix that all rows share.
        """
        return None

    def output_dtype(self, attrs: Attrs, case_dtype: str) -> str:
        return "float32" if getattr(attrs, "force_fp32_output", False) else case_dtype

    def slot_dtype(self, slot: Slot, attrs: Attrs, case_dtype: str) -> str:
        """Gives the dtype of an output that updates no input."""
        return self.output_dtype(attrs, case_dtype) if slot.dtypes[0] == "case" else slot.dtypes[0]

    def shared_outputs(self, attrs: Attrs) -> tuple[str, ...]:
        """Gives the outputs that have no `rows` of their own, such as a scale that many rows share."""
        return ()

    def answers(self, tensors: Mapping[str, Array], attrs: Attrs, given: Mapping[str, Array]) -> Mapping[str, Array]:
        """Takes the inputs and the kernel's answers for `open_outputs`, and adds any that `forward` cannot lack."""
        return given

    def remarks(self, tensors: Mapping[str, Array], attrs: Attrs) -> list[str]:
        """Takes the inputs and the open outputs, and gives warnings about answers that are taken as they are."""
        return []

    def case_dtype(self, dtypes: Mapping[str, str], attrs: Attrs, stated: str | None) -> str | None:
        """Takes the inputs' dtypes, and gives the case's: by default the `stated` one, or else the first input's."""
        return stated or next(iter(dtypes.values()))

    def format_roles(self, inputs: Mapping[str, TensorSpec], attrs: Attrs, case_dtype: str) -> FormatRoles:
        """Takes the inputs' specs, and gives the formats that a kernel may round to.

        By default sums are kept in float32, and the case's dtype is the stage, of wider inputs too.
        """
        stage = FORMATS[case_dtype]
        floats = {slot: FORMATS[spec.dtype] for slot, spec in inputs.items() if spec.dtype in FORMATS}
        return FormatRoles(stage, {slot: stage for slot, each in floats.items() if each.precision > stage.precision})

    def steps(self, shapes: Shapes, attrs: Attrs) -> int:
        """Gives the arithmetic that a case needs beyond a few steps for each element, such as a matmul's products."""
        return 0

    def scratch(self, shapes: Shapes, attrs: Attrs) -> int:
        """Gives the size of the formula's largest intermediate, where that is larger than its inputs and outputs."""
        return 0

    def block(self, shapes: Shapes, attrs: Attrs) -> int | None:
        """Gives how many elements the formula works on at once, if it goes through a large case in parts by itself."""
        return None

    def check_values(self, tensors: Mapping[str, Array], attrs: Attrs) -> None:
        """Raises InvalidInput for data that the op has no meaning for, such as an id out of range."""

    def natural_size(self, x: Operands, attrs: Attrs, slot: str) -> Array | float:
        """Gives how large each element of an output or a gradient would be if nothing cancelled or saturated.

        An error is held against this, so that a mask or an outlier elsewhere in the output excuses none.
        """
        return math.inf

    def routes(self, tensors: Mapping[str, Array], attrs: Attrs) -> Mapping[str, Routes]:
        """Takes a gradient case's inputs, and gives by slot where a maximum or minimum may send its upstream gradient.

        The judge requires the shares of tied elements to add up.
        """
        return {}

    def lossy_form(self, attrs: Attrs) -> str | None:
        """Gives in words the form that the formula lists with `lossy`, for the finding that names it."""
        return None

    def variants(self, shapes: Shapes, attrs: Attrs) -> Iterable[Mapping[str, Any]]:
        """Gives attribute values that a kernel might use by mistake: by default each boolean, flipped."""
        return [{name: not value} for name, value in attrs if isinstance(value, bool)]


def each_element(shapes: Shapes, attrs: Attrs, shared: tuple[str, ...] = (), output: str = "Out") -> Rows[Attrs]:
    """Gives the rows of an op that treats each element alone. The inputs in `shared` are not split."""
    split = [name for name in shapes if name not in shared]
    return Rows(dict.fromkeys([*split, output], (math.prod(shapes[split[0]]),)), attrs)


def routes_where(is_chosen: Array, upstream: Shape, operand: Shape) -> Routes:
    """Gives the routes at the true elements of a mask, to whose shape the upstream gradient and an input broadcast."""

    def indices(shape: Shape) -> Array:
        return np.asarray(np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), is_chosen.shape)[is_chosen])

    return Routes(indices(upstream), indices(operand))


def require_shape(shapes: Shapes, slot: str, allowed: Sequence[Shape], reason: str) -> None:
    """Raises InvalidInput unless a slot has one of the `allowed` shapes, or is optional and empty."""
    if slot in shapes and shapes[slot] not in allowed:
        raise InvalidInput(f"{slot} must have the shape {list(allowed[0])} {reason}, but has {list(shapes[slot])}.")
