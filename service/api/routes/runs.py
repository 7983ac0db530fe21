"""Runs: start one, follow it, read its results, and hold it against another."""

import asyncio
import re
from http import HTTPStatus
from typing import Annotated, Literal, Self

from fastapi import Path, Request, Response
from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from ...engine.backends import require_known_kind
from ...engine.options import DeviceId
from ...engine.tensors.json import parse_json
from ...engine.verdict.result import Status
from ...errors import NotFound, TooLarge, quote
from ...models import RequestModel
from ...runs.analysis.comparison import RunComparison, compare
from ...runs.history import LATEST
from ...runs.history.filters import ResultFilter
from ...runs.models import Matrix, ModuleMatrix, ResultList, Run, RunList, RunResult, RunStatus
from ...runs.outcomes import matrix, module_matrix
from ...runs.reports.markdown import comparison_markdown
from ...runs.request import RunRequest
from ...runs.runner import Runner
from ..reporting import (
    MEDIA_TYPES,
    ReportQuery,
    describe_new_run,
    idempotency_key,
    reported,
    run_response,
    runner_of,
    spliced,
)
from ..routing import describe, json_response, new_router, read_body, read_query

router = new_router("runs")

RunId = Annotated[str, Path(alias="id", description="Or `latest`.", examples=[LATEST])]

_NUMBER = "^[0-9]{1,18}$"
_LARGEST_REQUEST = 2**20
_REPORTS = ("junit", "markdown")
_GATED = {409: "With `gate=true`: any status but `passed`."}
_START = describe_new_run(RunRequest, {"select": ["softmax.basic"]})


def _cursor(text: str) -> str:
    if not re.fullmatch(_NUMBER, text):
        raise ValueError("no page starts there")
    return text


Cursor = Annotated[
    Annotated[str, AfterValidator(_cursor), WithJsonSchema({"type": "string", "pattern": _NUMBER})] | None,
    Field(description="The `next` of the page before."),
]


class ListQuery(RequestModel):
    status: RunStatus | None = None
    label: str | None = Field(None, min_length=1, description="A label's name, or `name=value`.")
    label_text: str | None = Field(None, min_length=1, description="The same, or a label's value alone.")
    limit: int = Field(50, ge=1, le=500)
    cursor: Cursor = None


class ResultsQuery(RequestModel):
    op: str | None = None
    host: str | None = None
    backend: str | None = None
    device: DeviceId | None = None
    no_device: bool = Field(False, description="Only results without a device.")
    check: str | None = Field(None, description="A whole name.")
    select: str | None = Field(None, max_length=2000, description="A whole name, or globs with commas between.")
    module: str | None = Field(None, description="Of an audit's calls.")
    no_module: bool = Field(False, description="Only results without a module.")
    status: Status | None = None
    known_failure: bool | None = Field(None, description="With `status=failed`, false gives what fails the run.")
    problems: bool = Field(False, description="Leave out skips, and passes that were expected.")
    order: Literal["index", "worst_first"] = "index"
    limit: int = Field(100, ge=1, le=1000)
    cursor: Cursor = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.no_device and self.device) or (self.no_module and self.module):
            raise ValueError("`no_device` cannot go with `device`, nor `no_module` with `module`")
        return self

    @property
    def wanted(self) -> ResultFilter:
        compared = {"op", "host", "backend", "device", "check", "module", "status", "known_failure"}
        equal = self.model_dump(include=compared, exclude_none=True)
        if self.no_device:
            equal["device"] = None
        if self.no_module:
            equal["module"] = None
        return ResultFilter("problems" if self.problems else "all", equal, self.select, self.order == "worst_first")


class CompareQuery(RequestModel):
    gate: bool = Field(False, description="Respond with 409 unless the comparison's status is `passed`.")
    output: Literal["json", "markdown"] = "json"


@router.post(
    "/v1/runs",
    status_code=HTTPStatus.ACCEPTED,
    responses=reported(Run, _REPORTS, {202: "It is accepted and stored.", 200: "It has finished.", **_GATED}),
    openapi_extra=_START,
)
async def start_run(request: Request) -> Response:
    """Runs a suite or a selection of checks. With no body, it runs `smoke` on the default backends."""
    query, key = read_query(request, ReportQuery), idempotency_key(request)
    body = await read_body(request, "max_json_bytes")
    if len(body) > _LARGEST_REQUEST:
        raise TooLarge(f"A run's request may have {_LARGEST_REQUEST} bytes. Use globs in place of lists of names.")
    runner = await runner_of(request)
    run = await runner.submit(RunRequest.parse(parse_json(body) if body.strip() else {}, "field"), key)
    response = await run_response(runner, run.id, query, HTTPStatus.OK if query.waits else HTTPStatus.ACCEPTED)
    response.headers["Location"] = f"/v1/runs/{run.id}"
    return response


@router.get("/v1/runs", response_model=RunList, openapi_extra=describe(ListQuery))
async def list_runs(request: Request) -> Response:
    """The runs that match the filters, newest first and without their results."""
    query, runner = read_query(request, ListQuery), await runner_of(request)
    before = None if query.cursor is None else int(query.cursor)
    page = await asyncio.to_thread(
        runner.history.page, query.status, query.label, before, query.limit, query.label_text
    )
    return json_response(RunList(runs=[runner.current(run) for run in page.runs], next=page.next))


@router.get(
    "/v1/runs/{id}",
    responses=reported(Run, _REPORTS, {200: "The run as it stands.", **_GATED}),
    openapi_extra=describe(ReportQuery),
)
async def show_run(request: Request, run_id: RunId) -> Response:
    """A run as JSON, as JUnit XML or as Markdown."""
    query, runner = read_query(request, ReportQuery), await runner_of(request)
    return await run_response(runner, await _resolved(runner, run_id), query)


@router.post("/v1/runs/{id}/cancel", response_model=Run)
async def cancel_run(request: Request, run_id: RunId) -> Response:
    """Stops a run. Its finished results stay, and a run that has ended is left as it is."""
    runner = await runner_of(request)
    run_id = await _resolved(runner, run_id)
    await runner.cancel(run_id)
    return await run_response(runner, run_id, ReportQuery())


@router.get(
    "/v1/runs/{id}/compare/{baseline}",
    responses=reported(RunComparison, ["markdown"], {200: "What has changed.", **_GATED}),
    openapi_extra=describe(CompareQuery),
)
async def compare_runs(request: Request, run_id: RunId, baseline: Annotated[str, Path(examples=[LATEST])]) -> Response:
    """What has changed since the baseline, which is another run."""
    query, runner = read_query(request, CompareQuery), await runner_of(request)
    now, then = [await runner.read(runner.history.outcomes, each) for each in (run_id, baseline)]
    comparison = await asyncio.to_thread(compare, *now, *then)
    content = comparison.model_dump_json() if query.output == "json" else comparison_markdown(comparison)
    status = HTTPStatus.CONFLICT if query.gate and comparison.status != "passed" else HTTPStatus.OK
    return Response(content, status, media_type=MEDIA_TYPES[query.output])


@router.get("/v1/runs/{id}/matrix", response_model=Matrix)
async def show_matrix(request: Request, run_id: RunId) -> Response:
    """The counts and the worst grade of each op, on each host, backend and device."""
    history = (await runner_of(request)).history
    return await asyncio.to_thread(lambda: json_response(matrix(history.outcomes(run_id)[1])))


@router.get("/v1/runs/{id}/modules", response_model=ModuleMatrix)
async def show_modules(request: Request, run_id: RunId) -> Response:
    """Of an audit, the counts and the worst grade of each op in each module. Other runs have no cells."""
    history = (await runner_of(request)).history
    return await asyncio.to_thread(lambda: json_response(module_matrix(history.outcomes_by_module(run_id))))


@router.get("/v1/runs/{id}/results", response_model=ResultList, openapi_extra=describe(ResultsQuery))
async def list_results(request: Request, run_id: RunId) -> Response:
    """A run's results, filtered and by the page."""
    query, history = read_query(request, ResultsQuery), (await runner_of(request)).history
    after = -1 if query.cursor is None else int(query.cursor)
    rows = await asyncio.to_thread(history.results, run_id, query.wanted, after, query.limit + 1)
    if query.device and not rows:
        run, _ = await asyncio.to_thread(history.outcomes, run_id)
        require_known_kind(query.device, seen=[device.id for host in run.environment.hosts for device in host.devices])
    page = ResultList(results=[], next=str(rows[query.limit - 1][0]) if len(rows) > query.limit else None)
    return Response(spliced(page, [result for _, result in rows[: query.limit]]), media_type="application/json")


@router.get("/v1/runs/{id}/results/{index}", response_model=RunResult)
async def show_result(request: Request, run_id: RunId, index: Annotated[str, Path(examples=["0"])]) -> Response:
    """One result, by its `index`."""
    history = (await runner_of(request)).history
    position = int(index) if re.fullmatch(_NUMBER, index) else -1
    rows = await asyncio.to_thread(history.results, run_id, ResultFilter(equal={"index": position}), -1, 1)
    if not rows:
        raise NotFound(f"The run has no result {quote(index)}.")
    return Response(rows[0][1], media_type="application/json")


async def _resolved(runner: Runner, run_id: str) -> str:
    """Gives the id that `run_id` stands for, so that `latest` means one run throughout a request."""
    return (await runner.read(runner.history.run, run_id))[0].id if run_id == LATEST else run_id
