"""The named checks: every recipe of every op, in each of its dtypes and directions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from pydantic import Field

from ...errors import NotFound, unknown
from ...globs import matches
from ...models import RequestModel, ResponseModel
from ..floats.formats import CaseDtype
from ..ops import OPS, find_op
from ..ops.base import Op
from ..ops.recipes.generators import Data, uniform
from ..ops.recipes.recipe import SUITES, Recipe, Suite
from ..tensors.layouts import Layout, lay_out
from ..tensors.specs import Direction, TensorSpec
from .batches import batched_slots
from .case import Case, Signature
from .memory import layouts_of
from .signatures import differentiable, input_slot, sign, slot_dtypes, upstream_slot

RANDOM_UPSTREAM = uniform((), -1, 1)


class CheckInfo(ResponseModel):
    name: str
    op: str
    dtype: str
    direction: Direction
    description: str
    suites: list[Suite]
    attrs: dict[str, Any]
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    transposed: list[str] = Field(description="Inputs to hold in Fortran order, if the kernel takes strides.")
    layouts: dict[str, Layout] | None = Field(None, description="How each tensor lies in memory, if that is stated.")
    batches: list[int] = Field([], description="Slices of so many leading rows should give the same bits alone.")
    batched: list[str] = Field([], description="The inputs and outputs that are cut into those slices.")


class CheckList(ResponseModel):
    checks: list[CheckInfo]


@dataclass(frozen=True)
class Check:
    op: Op[Any]
    recipe: Recipe
    dtype: str
    direction: Direction

    @cached_property
    def name(self) -> str:
        dtype = "" if self.dtype == "bfloat16" else f".{self.dtype}"
        return f"{self.op.name}.{self.recipe.name}{dtype}{'.grad' if self.direction == 'grad' else ''}"

    @property
    def suites(self) -> tuple[Suite, ...]:
        return SUITES[SUITES.index(self.recipe.suite) :]

    @cached_property
    def signature(self) -> Signature:
        specs = {
            name: TensorSpec(dtype=data.dtype or slot_dtypes(slot, self.dtype)[0], shape=data.shape)
            for name, data in self.recipe.inputs.items()
            for slot in [input_slot(self.op, name) or self.op.inputs[0]]
        }
        grad = (self.recipe.grad or differentiable(specs)) if self.direction == "grad" else None
        return sign(self.op, self.op.attributes.parse(self.recipe.attrs, "attribute"), specs, self.dtype, grad)

    @cached_property
    def info(self) -> CheckInfo:
        return CheckInfo(
            name=self.name,
            op=self.op.name,
            dtype=self.dtype,
            direction=self.direction,
            description=self.recipe.description,
            suites=list(self.suites),
            attrs=self.signature.attrs.model_dump(),
            inputs=dict(self.signature.inputs),
            outputs=dict(self.signature.outputs),
            transposed=[name for name, data in self.recipe.inputs.items() if data.is_transposed],
            layouts=layouts_of(self.recipe, self.signature),
            batches=list(self.recipe.batches),
            batched=batched_slots(self.signature) if self.recipe.batches else [],
        )

    def case(self, seed: int = 0) -> Case:
        """Takes a seed, and gives the case with its inputs generated."""
        sources = {**self.recipe.inputs, upstream_slot(self.op): self.recipe.upstream or RANDOM_UPSTREAM}
        layouts = layouts_of(self.recipe, self.signature)
        return fill(self.signature, sources, f"{self.name}/{seed}", layouts, self.recipe.batches)


def fill(
    signature: Signature,
    sources: Mapping[str, Any],
    key: str,
    layouts: Mapping[str, Layout] | None = None,
    batches: tuple[int, ...] = (),
) -> Case:
    """Takes a signature and, by slot, arrays or Data to generate under `key`, and gives the case."""
    tensors = {}
    for name, spec in signature.inputs.items():
        source = sources[name]
        is_generated = isinstance(source, Data)
        array = source.generate(f"{key}/{name}", spec.shape, spec.dtype, signature.dtype) if is_generated else source
        tensors[name] = array.view() if layouts is None else lay_out(array, layouts[name])
        tensors[name].flags.writeable = False
    OPS[signature.op].check_values(tensors, signature.attrs)
    return Case(**vars(signature), tensors=tensors, layouts=layouts, batches=batches)


def checks_of(op: Op[Any]) -> Iterator[Check]:
    for recipe in op.recipes():
        for dtype in recipe.dtypes:
            for direction in recipe.directions:
                if direction == "forward" or op.has_gradient:
                    yield Check(op, recipe, dtype, direction)


@cache
def all_checks() -> Mapping[str, Check]:
    return {check.name: check for op in OPS.values() for check in checks_of(op)}


def find_check(name: str) -> Check:
    checks = all_checks()
    if name not in checks:
        if failure := OPS.failure(name.partition(".")[0]):
            raise NotFound(failure)
        # Comparing with thousands of names is slow, and a known op narrows them to dozens.
        siblings = [each for each in checks if each.startswith(name.partition(".")[0] + ".")]
        raise NotFound(unknown("check", name, siblings or checks) + " GET /v1/checks lists them.")
    return checks[name]


def select_checks(
    op: str | None = None,
    suite: Suite | None = None,
    dtype: str | None = None,
    direction: Direction | None = None,
    globs: Sequence[str] = (),
) -> list[Check]:
    """Gives the named checks that pass every filter that is set."""
    wanted = None if op is None else find_op(op)
    return [
        check
        for check in all_checks().values()
        if wanted in (None, check.op)
        and suite in (None, *check.suites)
        and dtype in (None, check.dtype)
        and direction in (None, check.direction)
        and (not globs or matches(check.name, globs))
    ]


class CheckQuery(RequestModel):
    """Filters on the named checks."""

    op: str | None = Field(None, examples=["softmax"])
    suite: Suite | None = Field(None, description="Each suite holds the one before.")
    dtype: CaseDtype | None = None
    direction: Direction | None = None
    select: str | None = Field(
        None, max_length=1000, description="Globs over names, with commas between.", examples=["*.basic"]
    )

    def listing(self) -> CheckList:
        globs = () if self.select is None else [glob.strip() for glob in self.select.split(",")]
        checks = select_checks(self.op, self.suite, self.dtype, self.direction, globs)
        return CheckList(checks=[check.info for check in checks])
