"""Graphs: judge a kernel's outputs against a reference that comes as data."""

from fastapi import Request, Response
from pydantic import ConfigDict

from ...engine.graphs.graph import Graph
from ...engine.verdict.result import Result
from ...models import RequestModel
from ..judging import BINARY_BUNDLES, GATED, JudgingQuery, dispatcher_of, result_response, verify_body
from ..routing import describe, inline_schema, new_router, read_query

router = new_router("graphs")

_EXAMPLE = {
    "graph": {
        "inputs": [{"name": "x", "dtype": "bfloat16", "shape": [2]}],
        "nodes": [{"name": "root", "op": "sqrt", "args": ["x"], "dtype": "bfloat16"}],
        "outputs": {"out": "root"},
    },
    "x": [2, 9],
    "out": [1.4140625, 3],
}


class GraphBundle(RequestModel):
    """A graph, and beside it a tensor for each of its inputs and outputs."""

    model_config = ConfigDict(extra="allow")

    graph: Graph


@router.post(
    "/v1/graphs/verify",
    response_model=Result,
    responses=GATED,
    openapi_extra=describe(
        JudgingQuery,
        {"application/json": {"schema": inline_schema(GraphBundle), "example": _EXAMPLE}, **BINARY_BUNDLES},
    ),
)
async def verify_graph(request: Request) -> Response:
    """Judges the caller's own outputs against their own reference, sent as one bundle. No code of theirs is run."""
    query, dispatcher = read_query(request, JudgingQuery), dispatcher_of(request)
    result = await verify_body(request, lambda bundle: dispatcher.verify_graph(bundle, query.policy))
    return result_response(request, query, result, "case.safetensors")
