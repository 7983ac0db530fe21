"""The formats of one case, by the role that each plays. How a tensor is stored is its own dtype's business."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..floats.formats import FLOAT32, FLOAT64, FloatFormat
from .precision import Precision


@dataclass(frozen=True)
class FormatRoles:
    stage: FloatFormat
    """What a `staged` kernel may round intermediates and constants to."""
    operand_stages: Mapping[str, FloatFormat] = field(default_factory=dict)
    """By slot, what it may round an input to before it uses it. The others are used as they are stored."""
    accumulator: FloatFormat = FLOAT32
    """What partial sums are kept in, at every grade from `single` to `staged`."""
    loose_accumulator: FloatFormat | None = None
    """What a `loose` kernel may keep them in. By default that is the stage."""

    def precision(self, grade: str, truncates: bool, short_terms: int = 0) -> Precision:
        """Gives the roundings that a kernel of this grade may make."""
        if grade == "exact":
            # The reference has rounding errors too, and they decide on which side of a tie it falls.
            return Precision(work=FLOAT64, truncates=truncates)
        accumulator = None if self.accumulator is FLOAT32 else self.accumulator
        single = Precision(accumulator=accumulator, truncates=truncates, short_terms=short_terms)
        if grade == "single":
            return single

        def unless_idle(narrow: FloatFormat) -> FloatFormat | None:
            """Gives the format, or None for float32 to nearest, which every step is rounded to anyway."""
            return narrow if narrow is not FLOAT32 or truncates else None

        staged = replace(single, stage=unless_idle(self.stage), operand_stages=self.operand_stages)
        if grade == "staged":
            return staged
        return replace(staged, accumulator=unless_idle(self.loose_accumulator or self.stage) or staged.accumulator)
