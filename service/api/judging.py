"""What the judging routes share: their parameters, their bodies, and their responses."""

import shlex
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from pydantic import Field

from ..engine.custom.uploads import Bundle
from ..engine.options import RunOptions
from ..engine.tensors.bundle import MEDIA_TYPES
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..workers.dispatch import Dispatcher
from ..workers.metrics import RESULTS
from .disconnects import while_connected
from .routing import json_response, query_values, settings_of
from .spool import held_or_spooled_body

GATED: dict[int | str, dict[str, Any]] = {
    409: {"model": Result, "description": "With `gate=true`: any status but `passed`."}
}
BINARY_BUNDLES = {
    MEDIA_TYPES[name]: {"schema": {"type": "string", "format": "binary"}} for name in ("safetensors", "npz")
}


class JudgingQuery(Policy):
    gate: bool = Field(False, description="Respond with 409 unless the check passed, for `curl --fail-with-body`.")


class RunQuery(JudgingQuery, RunOptions):
    pass


def dispatcher_of(request: Request) -> Dispatcher:
    dispatcher: Dispatcher = request.app.state.dispatcher
    return dispatcher


async def verify_body(request: Request, verify: Callable[[Bundle], Coroutine[Any, Any, Result]]) -> Result:
    """Receives the body as a bundle, and gives the Result of `verify` on it, unless the client leaves before."""
    async with held_or_spooled_body(request, "max_bundle_bytes") as body:
        return await while_connected(request, verify(Bundle(body, dispatcher_of(request).limits)))


def result_response(request: Request, query: JudgingQuery, result: Result, body_file: str | None = None) -> Response:
    """Gives the response for a Result, with a curl line that reproduces it. There `body_file` stands for the body."""
    RESULTS.labels(result.backend, result.status).inc()
    result.reproduce = _curl_line(request, query, result, body_file)
    return json_response(result, HTTPStatus.CONFLICT if query.gate and result.status != "passed" else HTTPStatus.OK)


def _curl_line(request: Request, query: JudgingQuery, result: Result, body_file: str | None) -> str:
    parameters = {name: value for name, value in query_values(request).items() if name != "gate"}
    if isinstance(query, RunQuery):
        # Spelt out, since another server may have other defaults.
        parameters |= {"backend": result.backend, "seed": str(result.seed)}
        parameters |= {"device": result.device} if result.device else {}
    url = f"{str(request.base_url).rstrip('/')}{quote(request.scope['path'])}?{urlencode(parameters, safe=':,')}"
    token = ' -H "Authorization: Bearer $BF16CHECK_TOKEN"' if settings_of(request).token else ""
    method = f"--data-binary @{body_file}" if body_file else "-X POST"
    return f"curl {method}{token} {shlex.quote(url.rstrip('?'))}"
