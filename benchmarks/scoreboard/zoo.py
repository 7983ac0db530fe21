"""What the scoreboard knows of a kernel."""

from dataclasses import dataclass

from bf16check.engine.cases.case import Case
from bf16check.engine.tensors.specs import Direction
from bf16check.engine.verdict.policy import Policy

from .kernels import Run

DTYPES = ("bfloat16", "float16", "float32")


@dataclass(frozen=True, kw_only=True)
class Specimen:
    name: str
    op: str
    description: str
    run: Run
    dtypes: tuple[str, ...] = DTYPES
    directions: tuple[Direction, ...] = ("forward", "grad")
    causes: tuple[str, ...] = ()
    """A fault's right findings. Empty where no kind fits."""
    policy: Policy = Policy()  # noqa: RUF009 (it is frozen)
    store_width: int = 1
    """It stores whole vectors of this many elements, even past the end of an output."""

    garbles: str | None = None
    """A glob of checks on which a correct kernel's roundings may take it far from the reference, and so get no pass."""

    def overrun(self, case: Case) -> tuple[str, ...]:
        return tuple(slot for slot, spec in case.outputs.items() if spec.size % self.store_width)


def fault(name: str, causes: str | None, description: str, run: Run, **fields) -> Specimen:
    """`name` reads like a check's, `op.fault[.dtype][.grad]`. Spaces part the `causes`."""
    op, _, *suffixes = name.split(".")
    return Specimen(
        name=name,
        op=op,
        description=description,
        run=run,
        dtypes=(next((each for each in suffixes if each in DTYPES), "bfloat16"),),
        directions=("grad" if "grad" in suffixes else "forward",),
        causes=tuple((causes or "").split()),
        **fields,
    )


def faults(names: str, causes: str | None, description: str, run: Run, **fields) -> list[Specimen]:
    """One fault in several ops."""
    return [fault(name, causes, description, run, **fields) for name in names.split()]
