"""What a caller asks of a run."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints

from ..engine.names import CaseDtype, Direction, Suite
from ..engine.options import DeviceId, Repeat, Seed
from ..engine.verdict.policy import Policy
from ..globs import matches
from ..settings import split_commas
from .labels import Labels

T = TypeVar("T")


def _as_list(value: object) -> object:
    """Gives `["a", "b"]` for that list, for `"a,b"` and for `["a,b"]`. An empty string stays, to be refused."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return value
    return [part for item in items for part in split_commas(item) or [""]]


def _without_repeats(items: list[T]) -> list[T]:
    return list(dict.fromkeys(items))


Name = Annotated[str, StringConstraints(min_length=1, max_length=1000)]
Several = Annotated[list[T], Field(max_length=1000), BeforeValidator(_as_list), AfterValidator(_without_repeats)]


class RunRequest(Policy):
    suite: Suite | None = Field(None, description="By default `smoke`. Each suite up to `full` holds the one before.")
    select: Several[Name] = Field([], description="Globs over all checks, in place of `suite`.")
    search_seconds: float | None = Field(
        None,
        gt=0,
        le=86_400,
        description="Makes the run a search, which draws cases for about so long on each device. `select`, `exclude` "
        "and `known_failures` then match names such as `softmax.search.float16.grad`.",
    )
    exclude: Several[Name] = Field([], description="Globs of checks to leave out.")
    dtype: CaseDtype | None = None
    direction: Direction | None = None
    backends: Several[Name] = Field([], description="By default those of BF16CHECK_BACKENDS.")
    devices: Several[DeviceId] = Field([], description="By default every device that a backend supports.")
    hosts: Several[Name] = Field([], description="Globs over host names. By default all.")
    seed: Seed = 0
    repeat: Repeat = 1
    known_failures: Several[Name] = Field(
        [], description="Globs of checks that may fail. `torch:softmax.*` holds for one backend."
    )
    allow_known_faults: bool = Field(False, description="A result with `known_faults` is a known failure.")
    allow_edge_failures: bool = Field(False, description="A result with `edge_only` is a known failure.")
    labels: Labels = Field({}, description="Text to find the run by. A list of `name=value` works too.")

    def expects_failure(self, check: str, backend: str) -> bool:
        return matches(f"{backend}:{check}", [glob if ":" in glob else f"*:{glob}" for glob in self.known_failures])


class AcceptedRequest(RunRequest):
    """A request with its defaults filled in. As part of an answer, it ignores fields that it does not know."""

    model_config = ConfigDict(extra="ignore")

    default_backends: bool = Field(False, description="`backends` are the server's: the caller named none.")
