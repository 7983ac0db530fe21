"""Every error as RFC 9457 `application/problem+json`."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..errors import Bf16CheckError, Busy, Unavailable, quote, unknown
from ..models import ResponseModel

MEDIA_TYPE = "application/problem+json"


class Problem(ResponseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


_CONTENT = {MEDIA_TYPE: {"schema": Problem.model_json_schema(mode="serialization")}}
PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request was refused. `detail` names the cause and the mend.", "content": _CONTENT},
    "5XX": {
        "description": "A lost worker or a stopping server (503), or a full disk (507).",
        "content": _CONTENT,
    },
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def install_problem_handlers(app: FastAPI) -> None:
    @app.exception_handler(Bf16CheckError)
    async def refused(_: Request, error: Bf16CheckError) -> Response:
        is_passing = isinstance(error, Busy | Unavailable)
        return problem(error.status, str(error), {"Retry-After": "1"} if is_passing else None)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        path = request.scope["path"]
        detail = error.detail
        if error.status_code == HTTPStatus.NOT_FOUND:
            detail = unknown("route", path, app.openapi()["paths"])
        elif error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
            detail = f"{quote(path)} does not take {request.method}. Use {(error.headers or {}).get('Allow')}."
        return problem(error.status_code, detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def abandoned(_: Request, __: ClientDisconnect) -> Response:
        return problem(HTTPStatus.BAD_REQUEST, "The connection closed before the request was answered.")

    @app.exception_handler(Exception)
    async def crashed(_: Request, error: Exception) -> Response:
        return problem(500, f"A fault in bf16check ({type(error).__name__}). The server's log has the trace.")
