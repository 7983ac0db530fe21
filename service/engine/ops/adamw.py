"""adamw: one step of the optimiser."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field

from ..floats.formats import FLOAT32, FloatFormat, format_of
from ..intervals.choices import forms
from ..intervals.elementary import power
from ..intervals.formula import Operands
from ..intervals.functions import sqrt
from ..intervals.interval import Interval
from ..intervals.roles import FormatRoles
from ..intervals.staging import in_float32, maybe_stored, restaged
from ..tensors.specs import TensorSpec
from .attributes import Attributes, Count, Real
from .base import WEIGHT, Op, Rows, Shapes, Slot, each_element, require_shape
from .recipes.adamw import adamw_recipes
from .recipes.recipe import Recipe
from .spaces.adamw import adamw_space
from .spaces.space import Space

NotNegative = Annotated[Real, Field(ge=0)]
Beta = Annotated[Real, Field(ge=0, lt=1)]


class AdamwAttributes(Attributes):
    lr: NotNegative = 1e-3
    betas: Annotated[list[Beta], Field(min_length=2, max_length=2)] = [0.9, 0.999]  # noqa: RUF012
    eps: NotNegative = 1e-8
    weight_decay: NotNegative = 0.01
    step: Annotated[Count, Field(description="The number of this step, from 1")] = 1
    maximize: bool = False


@dataclass(frozen=True)
class Step:
    """Hyperparameters stay in float32. So does all that leads to a float32 tensor, unless it was read from 16 bits."""

    x: Operands
    attrs: AdamwAttributes

    def tensor(self, slot: str) -> Interval:
        return in_float32(self.x[slot])

    @cached_property
    def _param(self) -> Interval:
        return self.tensor("Param")

    def constant(self, value: float) -> Interval:
        return self._param.lift(value)

    def stage_of(self, *slots: str) -> FloatFormat | None:
        """Gives the stage if any of these tensors is stored in it."""
        is_narrow = any(format_of(self.x.arrays[slot]) is not FLOAT32 for slot in slots)
        return self.x.precision.stage if is_narrow else None

    @cached_property
    def grad(self) -> Interval:
        return -self.tensor("Grad") if self.attrs.maximize else self.tensor("Grad")

    @cached_property
    def average(self) -> Interval:
        return _average(self.tensor("ExpAvg"), self.grad, self.constant(self.attrs.betas[0]), self.stage_of("ExpAvg"))

    @cached_property
    def squares(self) -> Interval:
        stage, beta = self.stage_of("ExpAvgSq"), self.constant(self.attrs.betas[1])
        return _average(self.tensor("ExpAvgSq"), maybe_stored(self.grad.square(), stage), beta, stage).at_least(0)

    def correction(self, beta: float) -> Interval:
        """Gives what undoes a moment's start at zero."""
        return 1 - power(self.constant(beta), self.constant(self.attrs.step))

    def staged(self, value: Interval, slot: str) -> Interval:
        """Takes a new moment, and gives it for the steps to the update. float16's range excuses none of those."""
        value = maybe_stored(value, self.stage_of(slot)).rounded
        if self.stage_of("Param", "ExpAvg", "ExpAvgSq"):
            return restaged(value, replace(self.x.precision, has_unlimited_range=True))
        return value

    @cached_property
    def update(self) -> Interval:
        average, squares = self.staged(self.average, "ExpAvg"), self.staged(self.squares, "ExpAvgSq")
        first, second = map(self.correction, self.attrs.betas)
        return average / self.denominator(squares, second) * (self.constant(self.attrs.lr) / first)

    def denominator(self, squares: Interval, correction: Interval) -> Interval:
        return sqrt(squares).at_least(0) * (1 / sqrt(correction)) + self.constant(self.attrs.eps)

    @property
    def decay(self) -> Interval:
        return self.constant(self.attrs.lr) * self.constant(self.attrs.weight_decay)

    @property
    def param(self) -> Interval:
        return _stepped(self._param, self.decay, self.update, self.stage_of("Param"))


@forms
def _average(old: Interval, new: Interval, beta: Interval, stage: FloatFormat | None) -> Iterator[Interval]:
    yield maybe_stored(old * beta, stage) + maybe_stored(new * (1 - beta), stage)
    yield old + maybe_stored(maybe_stored(new - old, stage) * (1 - beta), stage)
    yield new - (new - old) * beta


@forms
def _stepped(param: Interval, decay: Interval, update: Interval, stage: FloatFormat | None) -> Iterator[Interval]:
    yield maybe_stored(param * (1 - decay), stage) - update
    yield param - maybe_stored(maybe_stored(param * decay, stage) + update, stage)


class Adamw(Op[AdamwAttributes]):
    name = "adamw"
    summary = "One step of AdamW. Each output has the dtype of the input that it replaces."
    attributes = AdamwAttributes
    inputs = (
        Slot("Param", dtypes=WEIGHT),
        Slot("Grad"),
        Slot("ExpAvg", dtypes=WEIGHT),
        Slot("ExpAvgSq", dtypes=WEIGHT),
    )
    outputs = tuple(Slot(f"{name}Out", updates=name) for name in ("Param", "ExpAvg", "ExpAvgSq"))
    has_gradient = False

    def output_shapes(self, shapes: Shapes, attrs: AdamwAttributes) -> Shapes:
        for slot in shapes:
            require_shape(shapes, slot, [shapes["Param"]], "of Param")
        return {slot.name: shapes["Param"] for slot in self.outputs}

    def rows(self, shapes: Shapes, attrs: AdamwAttributes) -> Rows[AdamwAttributes]:
        return each_element(shapes, attrs, output="ParamOut")

    def case_dtype(self, dtypes: Mapping[str, str], attrs: AdamwAttributes, stated: str | None) -> str:
        return stated or dtypes["Grad"]

    def format_roles(self, inputs: Mapping[str, TensorSpec], attrs: AdamwAttributes, case_dtype: str) -> FormatRoles:
        """A float32 weight or state is there to keep its bits."""
        return super().format_roles({}, attrs, case_dtype)

    def step(self, x: Operands, attrs: AdamwAttributes) -> Step:
        return Step(x, attrs)

    def forward(self, x: Operands, attrs: AdamwAttributes, slot: str) -> Interval:
        step = self.step(x, attrs)
        return step.param if slot == "ParamOut" else step.average if slot == "ExpAvgOut" else step.squares

    def variants(self, shapes: Shapes, attrs: AdamwAttributes) -> Iterable[Mapping[str, Any]]:
        steps = [{"step": step} for step in (attrs.step - 1, attrs.step + 1, 1, 2**31 - 1) if step]
        return [{"maximize": not attrs.maximize}, {"eps": 0}, {"betas": attrs.betas[::-1]}, *steps]

    def space(self) -> Space:
        return adamw_space()

    def recipes(self) -> Iterator[Recipe]:
        return adamw_recipes(AdamwAttributes)


OPS = [Adamw()]
