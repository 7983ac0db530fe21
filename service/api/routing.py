"""What all routes share: strict query parameters, bounded bodies and strict JSON responses.

FastAPI's own parameter and body parsing ignores unknown and repeated names, refuses `curl -d`, and echoes its input.
So a route reads its query with `read_query` and publishes it with `openapi_extra=describe(...)`.
"""

from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from ..errors import InvalidInput, TooLarge, quote, unknown
from ..models import RequestModel
from ..settings import Settings
from .problems import PROBLEM_RESPONSES

Query = TypeVar("Query", bound=RequestModel)


class _StrictRoute(APIRoute):
    """Refuses any query on a route that describes none. The others refuse unknown names in `read_query`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if (self.openapi_extra or {}).get("parameters"):
            return handle

        async def handle_without_query(request: Request) -> Response:
            if request.scope["query_string"] and request.query_params:
                raise InvalidInput(unknown("query parameter", next(iter(request.query_params)), ()))
            return await handle(request)

        return handle_without_query


def new_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_StrictRoute, responses=PROBLEM_RESPONSES)


def settings_of(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


def query_values(request: Request) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, value in request.query_params.multi_items():
        if name in values:
            raise InvalidInput(f"Query parameter {quote(name)} is given twice. Give it once.")
        values[name] = value
    return values


def parse_query(values: dict[str, str], model: type[Query]) -> Query:
    return model.parse(values, "query parameter")


def read_query(request: Request, model: type[Query]) -> Query:
    return parse_query(query_values(request), model)


def describe(query: type[RequestModel], body: dict[str, Any] | None = None) -> dict[str, Any]:
    """The `openapi_extra` of a route. `body` maps media types to OpenAPI media type objects."""
    schema = inline_schema(query)
    parameters = [
        {"name": name, "in": "query", "required": name in schema.get("required", ()), **_query_parameter(field)}
        for name, field in schema["properties"].items()
    ]
    return {"parameters": parameters} | ({"requestBody": {"required": True, "content": body}} if body else {})


def _query_parameter(field: dict[str, Any]) -> dict[str, Any]:
    # A query cannot hold a null: an optional parameter is left out.
    choices = [choice for choice in field.get("anyOf", ()) if choice != {"type": "null"}]
    schema = {key: value for key, value in field.items() if key not in ("anyOf", "description") and value is not None}
    if choices:
        schema |= choices[0] if len(choices) == 1 else {"anyOf": choices}
    return {"description": field.get("description", ""), "schema": schema}


def inline_schema(model: type[BaseModel]) -> dict[str, Any]:
    """A model's JSON Schema without `$defs`, which would not resolve inside the OpenAPI document."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        target = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
        return {key: inline(value) for key, value in (target | node).items() if key != "$ref"}

    inlined: dict[str, Any] = inline(schema)
    return inlined


async def stream_body(request: Request, setting: str) -> AsyncIterator[bytes]:
    """The body's chunks, refused as soon as it is known to pass the limit that `setting` names."""
    limit: int = getattr(settings_of(request), setting)
    refusal = TooLarge(f"The body is larger than BF16CHECK_{setting.upper()} ({limit} bytes).")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    received = 0
    async for chunk in request.stream():
        received += len(chunk)
        if received > limit:
            raise refusal
        yield chunk


async def read_body(request: Request, setting: str) -> bytes:
    return b"".join([chunk async for chunk in stream_body(request, setting)])


def json_response(model: BaseModel, status: int = 200) -> Response:
    """Gives a response that holds the model, serialised once. The route states its type with `response_model`."""
    return Response(model.model_dump_json(), status, media_type="application/json")
