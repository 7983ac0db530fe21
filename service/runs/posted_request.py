"""What a caller posts as a run: Results that have been judged already, and where they were computed."""

from collections import Counter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, StringConstraints, model_validator
from pydantic_core import from_json

from ..engine.devices.models import Cuda, Cudnn, Support
from ..engine.options import DeviceId, Seed
from ..engine.verdict.policy import Requirement, grade_rank
from ..engine.verdict.result import EXTERNAL, Result
from ..errors import quote
from ..models import RequestModel, ResponseModel
from .labels import Labels
from .request import Name, Several

LONGEST_TEXT = 1000
"""Of a check's name, a problem or a warning."""
MOST_SENTENCES = 20
_MOST_BACKENDS = 100
_LARGEST_PART = 2**20
"""In bytes of JSON, of one result or of the host. Pages and reports show each whole."""


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it holds a line break or another character that cannot be printed")
    return text


def _require_storable(part: BaseModel) -> None:
    """Refuses what the history could store and not read back."""
    try:
        json = part.model_dump_json()
        from_json(f"[[[[{json}]]]]")  # As deep as a response holds it.
    except ValueError:
        raise ValueError("it holds text that is not valid Unicode, or values nested too deeply") from None
    if len(json.encode()) > _LARGEST_PART:
        raise ValueError(f"it has more than {_LARGEST_PART} bytes as JSON")


Word = Annotated[Name, AfterValidator(_printable)]
Text = Annotated[str, StringConstraints(min_length=1, max_length=LONGEST_TEXT)]
Sentences = Annotated[list[Text], Field(max_length=MOST_SENTENCES, fail_fast=True)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class PostedResult(Result):
    """A Result, of which only `op` and `status` are needed. It ignores fields that it does not know."""

    check: Annotated[Text, AfterValidator(_printable)] | None = Field(
        None, description="Its name in the run, by which a baseline finds it. By default its `op`."
    )
    op: Word = Field(description="Any name. The run's matrix has a row for each.")
    dtype: Word | None = None
    backend: str = Field(EXTERNAL, pattern=r"^[A-Za-z0-9_.+-]{1,100}$")
    device: DeviceId | None = None
    seed: Seed = 0
    require: Requirement = "staged"
    kernel_seconds: Seconds | None = None
    tensors: Any = Field(None, exclude=True, description="They are not stored.")
    known_failure: bool = Field(False, description="It may fail without failing the run.")
    seconds: Seconds = 0

    @property
    def name(self) -> str:
        return self.check or self.op

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not all(finding.cause for finding in self.findings):
            raise ValueError("a finding's `cause` is empty")
        for output in self.outputs:
            counts = (output.elements, output.outside, output.unjudged, output.unproven, *output.ulp_histogram.values())
            if min(counts) < 0 or not 0 <= output.correctly_rounded <= 1:
                raise ValueError("an output has a negative count, or a `correctly_rounded` that is not from 0 to 1")
        if self.status == "passed":
            grades = filter(None, [self.grade, *(output.grade for output in self.outputs)])
            if any(grade_rank(grade) > grade_rank(self.require) for grade in grades):
                raise ValueError(f"it says `passed`, but has a grade that is worse than the required `{self.require}`")
            if any(output.outside for output in self.outputs) or any(finding.fails for finding in self.findings):
                raise ValueError("it says `passed`, but has elements `outside` or a finding that `fails`")
        _require_storable(self)
        return self


class PostedDevice(ResponseModel):
    """It ignores fields that it does not know, so a device of GET /v1/devices will do."""

    id: DeviceId
    name: Word
    memory_total: int | None = Field(None, ge=0, description="Bytes.")
    bf16: Support = "unknown"
    fp16: Support = "unknown"
    features: list[Word] = Field([], max_length=100, description="Whatever else can change its results.")


class PostedHost(RequestModel):
    """The machine that computed the outputs. A comparison with a baseline lists what has changed in it."""

    name: Word = "unknown"
    version: Word | None = Field(None, description="Of bf16check.")
    python: Word | None = None
    threads: int | None = Field(None, ge=1, description="That a CPU kernel may use.")
    devices: list[PostedDevice] = Field([], max_length=1000, fail_fast=True)
    cuda: Cuda = Field(default_factory=Cuda)
    cudnn: Cudnn = Field(default_factory=Cudnn)
    libraries: dict[Word, Word] = Field({}, max_length=100, description="Versions, by the library's name.")

    @model_validator(mode="after")
    def _is_storable(self) -> Self:
        _require_storable(self)
        return self


class PostedRequest(RequestModel):
    results: list[PostedResult] = Field(fail_fast=True)
    source: Word = Field("an unnamed caller", description="What sends them, such as `pytest`.")
    host: PostedHost = Field(default_factory=PostedHost)
    seed: Seed = 0
    known_failures: Several[Name] = Field([], description="Globs over `check` or `backend:check`, which may fail.")
    labels: Labels = Field({}, description="Text to find the run by. A list of `name=value` works too.")
    problems: Sentences = Field([], description="Why results are missing, such as a crash. The run then cannot pass.")
    warnings: Sentences = Field([])

    @property
    def backends(self) -> list[str]:
        return list(dict.fromkeys(result.backend for result in self.results))

    @model_validator(mode="after")
    def _has_distinct_results(self) -> Self:
        """A comparison pairs results by name and place, so one would hide another of the same."""
        for (name, _, _), times in Counter((each.name, each.backend, each.device) for each in self.results).items():
            if times > 1:
                raise ValueError(
                    f"{times} results on one backend and device are named {quote(name)}. Give each its own `check`"
                )
        if len(self.backends) > _MOST_BACKENDS:
            raise ValueError(f"The results name {len(self.backends)} backends, and a run may have {_MOST_BACKENDS}")
        return self
