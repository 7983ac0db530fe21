"""The named checks: every recipe of every op, in each of its dtypes and directions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import Any, get_args

from pydantic import Field

from ...errors import InvalidInput, NotFound, unknown
from ...globs import matches
from ...models import RequestModel, ResponseModel
from ..floats.formats import CASE_DTYPES, CaseDtype
from ..ops import OPS, find_op
from ..ops.base import Op
from ..ops.recipes.generators import Data, uniform
from ..ops.recipes.recipe import SUITES, Recipe, Suite
from ..ops.spaces.space import Outline
from ..tensors.layouts import Layout, lay_out
from ..tensors.periods import repeated_inputs
from ..tensors.specs import Direction, TensorSpec
from .batches import batched_slots
from .case import Case, Signature
from .generated import generated_recipes, huge_recipes
from .memory import layouts_of
from .outlines import recipe_of
from .own_shapes import designed_outlines, read_outlines
from .signatures import differentiable, input_slot, sign, slot_dtypes, upstream_slots
from .spelling import LONGEST_NAME, is_spelt_out, read_spelling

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
    period: "CheckInfo | None" = Field(None, description="The check whose inputs these repeat along the first axis.")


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
        if is_spelt_out(self.recipe.name):
            return ()
        return SUITES[SUITES.index(self.recipe.suite) :] if self.recipe.suite in SUITES else (self.recipe.suite,)

    @property
    def is_generated(self) -> bool:
        """Whether it is listed, and follows from its op's space."""
        return bool(self.suites) and self.name not in _own_checks(self.op.name)

    @property
    def is_huge(self) -> bool:
        return self.recipe.suite == "huge"

    @cached_property
    def period(self) -> "Check | None":
        """Gives the small check whose inputs this one's repeat."""
        return Check(self.op, self.recipe.period, self.dtype, self.direction) if self.recipe.period else None

    @cached_property
    def signature(self) -> Signature:
        specs = {
            name: TensorSpec(dtype=data.dtype or slot_dtypes(slot, self.dtype)[0], shape=data.shape)
            for name, data in self.recipe.inputs.items()
            for slot in [input_slot(self.op, name) or self.op.inputs[0]]
        }
        grad = (self.recipe.grad or differentiable(self.op, specs)) if self.direction == "grad" else None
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
            period=self.period and self.period.info,
        )

    def case(self, seed: int = 0) -> Case:
        """Takes a seed, and gives the case with its inputs generated."""
        if self.period:
            period = self.period.case(seed)
            tensors = repeated_inputs(period.tensors, self.signature.inputs)
            return Case(**vars(self.signature), tensors=tensors, period=period)
        upstream = dict.fromkeys(upstream_slots(self.op), self.recipe.upstream or RANDOM_UPSTREAM)
        sources = {**self.recipe.inputs, **upstream}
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
def _own_checks(op: str) -> Mapping[str, Check]:
    return {check.name: check for check in checks_of(OPS[op])}


@cache
def _derived_checks(op: str, dtype: str, direction: Direction, are_huge: bool) -> Mapping[str, Check]:
    """Gives those that follow from the op's space. There are thousands, so each group is made when it is asked for."""
    if direction == "grad" and not OPS[op].has_gradient:
        return {}
    recipes = (huge_recipes if are_huge else generated_recipes)(op, dtype, direction)
    return {check.name: check for recipe in recipes for check in [Check(OPS[op], recipe, dtype, direction)]}


def check_of(op: Op[Any], outline: Outline, dtype: str, direction: Direction, stem: str | None = None) -> Check:
    """Takes an outline, and gives the check whose name spells it out. Raises InvalidInput if the op has none."""
    check = Check(op, recipe_of(op, outline, dtype, direction, stem), dtype, direction)
    if check.info.dtype != check.signature.dtype:
        raise InvalidInput(f"The name says {dtype}, but its tensors make a case in {check.signature.dtype}.")
    return check


@lru_cache(maxsize=256)
def find_check(name: str) -> Check:
    """Takes the name of a listed check, or one that spells a case out, and gives the check."""
    op, stem, dtype, direction = split_name(name)
    if op not in OPS:
        raise NotFound(OPS.failure(op) or unknown("check", name, _basic_checks()) + " GET /v1/checks lists them.")
    if is_spelt_out(stem):
        return check_of(OPS[op], read_spelling(OPS[op], stem), dtype, direction, stem)
    found = _own_checks(op).get(name) or _derived_checks(op, dtype, direction, stem.endswith("huge")).get(name)
    if not found:
        siblings = [*_own_checks(op), *_derived_checks(op, dtype, direction, False)]
        raise NotFound(unknown("check", name, siblings) + " GET /v1/checks lists them.")
    return found


def _basic_checks() -> list[str]:
    """Gives the names to suggest for one of an unknown op. Comparing with all would take seconds."""
    return [name for op in OPS for name in _own_checks(op)]


def split_name(name: str) -> tuple[str, str, str, Direction]:
    """Takes a check's name, and gives its op, its recipe's name, its dtype and its direction."""
    op, _, rest = name.partition(".")
    direction: Direction = "grad" if rest.endswith(".grad") else "forward"
    stem, _, ending = rest.removesuffix(".grad").rpartition(".")
    is_dtype = ending in CASE_DTYPES[1:]
    return op, stem if is_dtype else rest.removesuffix(".grad"), ending if is_dtype else CASE_DTYPES[0], direction


def _listed_checks(op: str, suite: Suite | None, dtype: str | None, direction: Direction | None) -> Iterator[Check]:
    if suite != "huge":
        yield from _own_checks(op).values()
    for each in product([dtype] if dtype else CASE_DTYPES, [direction] if direction else get_args(Direction)):
        yield from _derived_checks(op, *each, suite == "huge").values() if suite != "smoke" else ()


def select_checks(
    op: str | None = None,
    suite: Suite | None = None,
    dtype: str | None = None,
    direction: Direction | None = None,
    globs: Sequence[str] = (),
) -> list[Check]:
    """Gives the checks that pass every filter that is set.

    A huge check is given only for its suite or its whole name, and one that spells a case out only for the latter.
    """
    ops = [name for name in ([find_op(op).name] if op is not None else OPS) if _may_match(name, globs)]
    listed = [check for name in ops for check in _listed_checks(name, suite, dtype, direction)]
    unlisted = [check for name in globs for check in _unlisted_check(name) if check.op.name in ops]
    chosen = [check for check in listed if not globs or matches(check.name, globs)] + unlisted
    return [
        check
        for check in {check.name: check for check in chosen}.values()
        if suite in (None, *check.suites) and dtype in (None, check.dtype) and direction in (None, check.direction)
    ]


def _may_match(op: str, globs: Sequence[str]) -> bool:
    """Says whether a glob can match a check of this op, by what comes before its first wildcard."""
    starts = [re.split(r"[*?\[]", glob, maxsplit=1)[0] for glob in globs]
    return not globs or any(f"{op}.".startswith(start) or start.startswith(f"{op}.") for start in starts)


def _unlisted_check(name: str) -> list[Check]:
    op, stem, dtype, direction = split_name(name)
    if is_spelt_out(name):
        return [find_check(name)]
    huge = _derived_checks(op, dtype, direction, True) if op in OPS and stem.endswith("huge") else {}
    return [huge[name]] if name in huge else []


class CheckQuery(RequestModel):
    """Filters on the named checks."""

    op: str | None = Field(None, examples=["softmax"])
    suite: Suite | None = Field(None, description="Each suite up to `full` holds the one before.")
    dtype: CaseDtype | None = None
    direction: Direction | None = None
    select: str | None = Field(
        None, max_length=LONGEST_NAME, description="Globs over names, with commas between.", examples=["*.basic"]
    )
    shapes: str | None = Field(
        None,
        max_length=4000,  # So that even percent-encoded it fits the 64 KiB that uvicorn allows a request's line.
        description="With `op`: its designed inputs at these shapes, such as `8x4096,1x64` or `X=8x64~Y=64x32`.",
    )

    def listing(self) -> CheckList:
        globs = () if self.select is None else [glob.strip() for glob in self.select.split(",")]
        if self.shapes is None:
            checks = select_checks(self.op, self.suite, self.dtype, self.direction, globs)
        else:
            checks = [check for check in self._at_own_shapes(self.shapes) if not globs or matches(check.name, globs)]
        return CheckList(checks=[check.info for check in checks])

    def _at_own_shapes(self, shapes: str) -> Iterator[Check]:
        if self.op is None or self.suite:
            raise InvalidInput("`shapes` needs an `op`, and takes the place of `suite`.")
        op = find_op(self.op)
        directions: tuple[Direction, ...] = get_args(Direction) if op.has_gradient else ("forward",)
        for outline, dtype, direction in product(
            read_outlines(op, shapes), [self.dtype] if self.dtype else CASE_DTYPES, directions
        ):
            if self.direction in (None, direction):
                outlines = designed_outlines(op, outline, direction)
                yield from (check_of(op, each, dtype, direction) for each in outlines)
