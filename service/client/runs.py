"""What is done with runs in the same way wherever they are: following one, and comparing two."""

import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field, ValidationError

from ..errors import InvalidInput, NotFound, explain, quote
from ..models import RequestModel
from ..runs.analysis.comparison import RunComparison, compare
from ..runs.models import Run, RunStatus
from ..runs.outcomes import Outcome
from .interface import Service
from .reading import read_parsed

_FIRST_POLL_SECONDS = 0.05
_POLL_SECONDS = 0.25


class RunFilter(RequestModel):
    """Which runs to list, and how many at most."""

    status: RunStatus | None = None
    label: str | None = Field(None, min_length=1)
    limit: int = Field(50, ge=1, le=10**9)


def follow(service: Service, run_id: str) -> Iterator[Run]:
    """Gives the run a few times a second. The last one given has finished, and it alone holds the results."""
    run = service.get_run(run_id, "none")
    pause = _FIRST_POLL_SECONDS
    while not run.is_finished:
        yield run
        time.sleep(pause)
        pause = min(2 * pause, _POLL_SECONDS)
        run = service.get_run(run.id, "none")  # By its own id, since `latest` can come to mean another run.
    yield service.get_run(run.id, "all")


def compare_runs(service: Service, run: str | Path | Run, baseline: str | Path | Run) -> RunComparison:
    """Takes two runs, each as an id, a JSON file or a Run, and gives what has changed since the baseline."""
    if isinstance(run, str) and isinstance(baseline, str):
        return service.compare_runs(run, baseline)
    return compare_results(_with_results(service, run), _with_results(service, baseline))


def compare_results(run: Run, baseline: Run) -> RunComparison:
    """Compares two runs that hold all their results."""
    now = [Outcome.of(result) for result in run.results]
    then = [Outcome.of(result) for result in baseline.results]
    return compare(run, now, baseline, then)


def _with_results(service: Service, run: str | Path | Run) -> Run:
    if isinstance(run, Path):
        return _read_run_file(run)
    if isinstance(run, str):
        return service.get_run(run, "all")
    if run.is_finished and len(run.results) == run.progress.done:
        return run
    return service.get_run(run.id, "all")


def _read_run_file(path: Path) -> Run:
    from ..engine.tensors.json import parse_json  # It loads the numerics, which following a run does not need.

    mend = "Save one with `bf16check run --json`, or from GET /v1/runs/{id}."
    try:
        run = read_parsed(Run, parse_json(path.read_bytes()))
    except OSError as error:
        raise NotFound(f"Cannot read {quote(path)}: {error.strerror}.") from None
    except InvalidInput as error:
        raise InvalidInput(f"{quote(path)} holds no run. {error} {mend}") from None
    except ValidationError as error:
        raise InvalidInput(f"{quote(path)} holds no run. {explain(error, 'field', Run.model_fields)} {mend}") from None
    if len(run.results) != run.progress.done:
        raise InvalidInput(f"{quote(path)} holds {len(run.results)} of its run's {run.progress.done} results. {mend}")
    return run
