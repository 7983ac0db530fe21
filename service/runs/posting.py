"""Makes a finished run of the Results that a caller has posted."""

from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from ..engine.devices.models import Accelerator, Cpu
from ..engine.tensors.json import parse_json
from ..engine.verdict.policy import SHORT_TERMS, Policy, grade_rank
from ..errors import InvalidInput, quote
from ..globs import matches
from .conclusion import conclude
from .models import Environment, HostEnvironment, Posted, Progress, Run, RunResult, new_run_id
from .outcomes import Record, count
from .posted_request import PostedHost, PostedRequest, PostedResult
from .request import AcceptedRequest


def read_posted_run(body: Path, most_results: int) -> tuple[Run, list[Record]]:
    """Like `posted_run`, for a request in a JSON file."""
    values = parse_json(body.read_bytes())
    if isinstance(values, dict) and isinstance(values.get("results"), list):
        _require_at_most(most_results, values["results"])
    return posted_run(PostedRequest.parse(values, "field"), most_results)


def posted_run(posted: PostedRequest, most_results: int) -> tuple[Run, list[Record]]:
    """Gives the run with its verdict, and apart from it the results, ready for the history."""
    _require_at_most(most_results, posted.results)
    records = [Record.of(_run_result(posted, index, result)) for index, result in enumerate(posted.results)]
    outcomes = [record.outcome for record in records]
    unmatched = [glob for glob in posted.known_failures if not any(_matches(each, [glob]) for each in posted.results)]
    digest = sha256(posted.model_dump_json().encode()).hexdigest()
    now = datetime.now(UTC)
    run = Run(
        id=new_run_id(now),
        status="running",
        warnings=[*posted.warnings, *(f"{quote(glob)} in `known_failures` matches no check." for glob in unmatched)],
        created_at=now,
        started_at=now,
        finished_at=now,
        labels=posted.labels,
        request=_request(posted),
        posted=Posted(source=posted.source, is_complete=not posted.problems, sha256=digest),
        counts=count(outcomes),
        progress=Progress(done=len(records), total=len(records)),
        environment=Environment(hosts=[_environment(posted.host)]),
    )
    return conclude(run, None, outcomes, posted.problems, cancelled=False), records


def _require_at_most(most_results: int, results: Sequence[object]) -> None:
    if len(results) > most_results:
        raise InvalidInput(
            f"These are {len(results)} results, more than BF16CHECK_MAX_RUN_RESULTS ({most_results}). "
            "Post them as several runs, or raise the limit."
        )


def _run_result(posted: PostedRequest, index: int, result: PostedResult) -> RunResult:
    is_known = result.known_failure or _matches(result, posted.known_failures)
    in_run = {"check": result.name, "index": index, "host": posted.host.name, "known_failure": is_known}
    return RunResult(**vars(result) | in_run | {"tensors": None})


def _matches(result: PostedResult, globs: Sequence[str]) -> bool:
    """A colon in a glob may end a backend's name, or be part of a check's, as in pytest's `file::test`."""
    for_a_backend = [glob for glob in globs if ":" in glob]
    return matches(result.name, globs) or matches(f"{result.backend}:{result.name}", for_a_backend)


def _request(posted: PostedRequest) -> AcceptedRequest:
    """Every run states a request. This one selects no check, and requires what the least demanding result did."""
    accumulators = {Policy().accumulator, *(result.accumulator for result in posted.results)}
    return AcceptedRequest(
        backends=posted.backends,
        seed=posted.seed,
        require=max((result.require for result in posted.results), key=grade_rank, default=Policy().require),
        accumulator=max(accumulators, key=SHORT_TERMS.__getitem__),
        known_failures=posted.known_failures,
        labels=posted.labels,
    )


def _environment(host: PostedHost) -> HostEnvironment:
    return HostEnvironment(
        name=host.name,
        # Released clients take no null in these three.
        version=host.version or "",
        python=host.python or "",
        threads=host.threads or 0,
        devices=[(Cpu if device.id == "cpu" else Accelerator)(**dict(device)) for device in host.devices],
        cuda=host.cuda,
        cudnn=host.cudnn,
        libraries=dict(host.libraries),
    )
