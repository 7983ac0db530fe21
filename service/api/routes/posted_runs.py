"""Runs whose Results the caller brings."""

from http import HTTPStatus

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from ...runs.models import Run
from ...runs.posted_request import PostedRequest
from ...runs.posting import read_posted_run
from ..reporting import ReportQuery, describe_new_run, idempotency_key, reported, run_response, runner_of
from ..routing import new_router, read_query, settings_of
from ..spool import spooled_body

router = new_router("runs")

# Parsing holds the interpreter's lock, so a worker process reads a larger body.
_THREAD_BYTES = 2**19
_MEANINGS = {201: "It is stored, with its verdict.", 409: "With `gate=true`: it is stored, and has not passed."}
_EXAMPLE = {
    "source": "ctest",
    "results": [{"check": "relu, 4 rows", "op": "relu", "status": "passed", "grade": "exact"}],
}


@router.post(
    "/v1/runs/posted",
    status_code=HTTPStatus.CREATED,
    responses=reported(Run, ("junit", "markdown"), _MEANINGS),
    openapi_extra=describe_new_run(PostedRequest, _EXAMPLE),
)
async def post_run(request: Request) -> Response:
    """Stores Results that have been judged already, here or elsewhere, as one finished run. It runs nothing."""
    query, key, runner = read_query(request, ReportQuery), idempotency_key(request), await runner_of(request)
    async with spooled_body(request, "max_json_bytes") as body:
        call = request.app.state.pool.call if body.stat().st_size > _THREAD_BYTES else run_in_threadpool
        run, records = await call(read_posted_run, body, settings_of(request).max_run_results)
    run = await runner.add_posted(run, records, key)
    response = await run_response(runner, run.id, query, HTTPStatus.CREATED)
    response.headers["Location"] = f"/v1/runs/{run.id}"
    return response
