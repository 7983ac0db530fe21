"""Mistakes in adamw."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....floats.rounding import round_nearest_even, round_toward_zero
from ....intervals.formula import Operands
from ....intervals.functions import sqrt
from ....intervals.interval import Interval
from ....ops.adamw import Adamw, AdamwAttributes, Step
from ..evidence import Evidence
from .mistake import HALVES, Mistake, rounded_to


class _DecayInTheGradient(Step):
    @cached_property
    def grad(self) -> Interval:
        return super().grad + self.tensor("Param") * self.attrs.weight_decay

    @property
    def param(self) -> Interval:
        return self.tensor("Param") - self.update


class _DecayWithoutTheRate(Step):
    @property
    def decay(self) -> Interval:
        return self.constant(self.attrs.weight_decay)


class _DecayAfterTheUpdate(Step):
    @property
    def param(self) -> Interval:
        return (self.tensor("Param") - self.update) * (1 - self.decay)


class _EpsBeforeTheCorrection(Step):
    def denominator(self, squares: Interval, correction: Interval) -> Interval:
        return (sqrt(squares) + self.attrs.eps) / sqrt(correction)


class _EpsInsideTheRoot(Step):
    def denominator(self, squares: Interval, correction: Interval) -> Interval:
        return sqrt(squares / correction + self.attrs.eps)


_STEPS: dict[str, type[Step]] = {
    "Adam with the decay added to the gradient, and not AdamW": _DecayInTheGradient,
    "a weight decay that is not multiplied by the rate": _DecayWithoutTheRate,
    "a decay of the updated weight, and not of the old one": _DecayAfterTheUpdate,
    "an eps that is added before the bias correction": _EpsBeforeTheCorrection,
    "an eps inside the root": _EpsInsideTheRoot,
}


@dataclass(frozen=True)
class _Stepping(Adamw):
    kind: type[Step]

    def step(self, x: Operands, attrs: AdamwAttributes) -> Step:
        return self.kind(x, attrs)


def mistakes(e: Evidence) -> Iterator[Mistake]:
    factor = 1 - e.case.attrs.lr * e.case.attrs.weight_decay
    if factor < 1 == rounded_to(factor, e.formula.case_format):
        phrase = f"a step with no weight decay. Its factor {factor:.9g} is 1 in {e.case.dtype}"
        yield Mistake(phrase, "unwritten", "lost_update", attrs={"weight_decay": 0})
    yield Mistake("a step with no weight decay", attrs={"weight_decay": 0})
    for phrase, kind in _STEPS.items():
        yield Mistake(phrase, op=_Stepping(kind))
    for target in HALVES:
        for verb, rounding in (("rounded", round_nearest_even), ("truncated", round_toward_zero)):
            for name in ("betas", "lr"):
                narrowed = rounding(np.asarray(getattr(e.case.attrs, name)), target).astype(np.float64).tolist()
                phrase = f"{name} {verb} to {target.name}, which makes {narrowed}. Pass hyperparameters in float32"
                yield Mistake(phrase, "float16_intermediate", "narrow_intermediate", attrs={name: narrowed})
