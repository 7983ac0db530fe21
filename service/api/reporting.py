"""How the routes that give a run wait for it, and respond with it."""

import asyncio
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, Literal

from fastapi import Request, Response
from pydantic import BaseModel, Field

from ..errors import InvalidInput
from ..models import RequestModel
from ..runs.history import Which
from ..runs.models import Run
from ..runs.reports.junit import junit
from ..runs.reports.markdown import run_markdown
from ..runs.runner import Runner
from .routing import describe, inline_schema

MEDIA_TYPES = {"json": "application/json", "junit": "application/xml", "markdown": "text/markdown"}
_LONGEST_KEY = 255


class ReportQuery(RequestModel):
    wait: bool = Field(False, description="Respond when the run has finished.")
    gate: bool = Field(False, description="Wait, and respond with 409 unless it passed, for `curl --fail-with-body`.")
    output: Literal["json", "junit", "markdown"] = "json"
    results: Which = Field("all", description="Which ones the JSON holds. `problems` leaves out passes and skips.")

    @property
    def waits(self) -> bool:
        return self.wait or self.gate


def reported(model: type[BaseModel], outputs: Sequence[str], meanings: dict[int, str]) -> dict[int | str, Any]:
    """The `responses` of a route that gives `model` as JSON, or as one of the other `outputs`."""
    content = {MEDIA_TYPES[output]: {"schema": {"type": "string"}} for output in outputs}
    return {status: {"model": model, "description": text, "content": content} for status, text in meanings.items()}


def describe_new_run(body: type[BaseModel], example: object) -> dict[str, Any]:
    """The `openapi_extra` of a route that makes a run of its body."""
    extra = describe(ReportQuery, {"application/json": {"schema": inline_schema(body), "example": example}})
    extra["parameters"].append(
        {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "Makes a retry safe: the same key gives the same run.",
            "schema": {"type": "string", "minLength": 1, "maxLength": _LONGEST_KEY},
        }
    )
    return extra


def idempotency_key(request: Request) -> str | None:
    key = request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= _LONGEST_KEY:
        raise InvalidInput(f"An Idempotency-Key has 1 to {_LONGEST_KEY} characters.")
    return key


async def runner_of(request: Request) -> Runner:
    runner: Runner = await request.app.state.lifecycle.runner()
    return runner


async def run_response(runner: Runner, run_id: str, query: ReportQuery, status: int = HTTPStatus.OK) -> Response:
    if query.waits:
        await runner.wait(run_id)
    run, results = await runner.read(runner.history.run, run_id, query.results if query.output == "json" else "all")
    content = await asyncio.to_thread(_render, run, results, query.output)
    is_gated = query.gate and run.status != "passed"
    return Response(content, HTTPStatus.CONFLICT if is_gated else status, media_type=MEDIA_TYPES[query.output])


def spliced(model: BaseModel, results: Sequence[str]) -> str:
    """The model's JSON, with results that are JSON already."""
    return f'{model.model_dump_json(exclude={"results"})[:-1]},"results":[{",".join(results)}]}}'


def _render(run: Run, results: list[str], output: str) -> str | bytes:
    if output == "json":
        return spliced(run, results)
    whole = run.with_results(results)
    return junit(whole) if output == "junit" else run_markdown(whole)
