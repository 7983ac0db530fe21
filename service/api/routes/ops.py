"""Ops: list them, and run or judge a case of the caller's own."""

from typing import Annotated, Any

from fastapi import Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from ...engine.custom.optest import OpTest, prepare_test
from ...engine.custom.reading import attribute_from_text
from ...engine.custom.uploads import Upload
from ...engine.floats.formats import CaseDtype
from ...engine.ops import OPS, find_op
from ...engine.ops.base import Op, Slot
from ...engine.ops.info import OpInfo, OpList, SlotInfo
from ...engine.tensors.json import parse_json
from ...engine.verdict.result import Result
from ...errors import InvalidInput
from ..disconnects import while_connected
from ..judging import BINARY_BUNDLES, GATED, JudgingQuery, RunQuery, dispatcher_of, result_response, verify_body
from ..routing import (
    describe,
    inline_schema,
    json_response,
    new_router,
    parse_query,
    query_values,
    read_body,
    read_query,
)

router = new_router("ops")

Name = Annotated[str, Path(examples=["softmax"])]
_ATTRIBUTE_PREFIX = "attr."
# Parsing more than this would hold the GIL long enough to delay other responses.
_PARSED_HERE_BYTES = 2**18
_RUN_EXAMPLE = {"inputs": {"X": {"shape": [4, 8], "low": -2, "high": 2}}, "grad": ["X"]}
_VERIFY_EXAMPLE = {"inputs": {"X": [[0, 0, 0]]}, "outputs": {"Out": [[0.333984375, 0.333984375, 0.333984375]]}}


class OpTestQuery(RunQuery):
    return_outputs: bool = Field(False, description="Add the kernel's outputs, as `tensors`.")


class UploadQuery(JudgingQuery):
    attrs: str | None = Field(None, description="A JSON object. `attr.strides=2,2` works too.", examples=["{}"])
    dtype: CaseDtype | None = Field(None, description="By default that of the first input.")


def _info(op: Op[Any]) -> OpInfo:
    def slots(listed: tuple[Slot, ...]) -> list[SlotInfo]:
        return [SlotInfo(**vars(slot) | {"dtypes": list(slot.dtypes)}) for slot in listed]

    schema = {key: value for key, value in inline_schema(op.attributes).items() if key not in ("title", "description")}
    return OpInfo(
        name=op.name,
        summary=op.summary,
        inputs=slots(op.inputs),
        outputs=slots(op.outputs),
        attrs=schema,
        has_gradient=op.has_gradient,
    )


@router.get("/v1/ops", response_model=OpList)
def list_ops() -> Response:
    """Every op, with its slots and attributes."""
    return json_response(OpList(ops=[_info(op) for op in OPS.values()]))


@router.get("/v1/ops/{op}", response_model=OpInfo)
def show_op(op: Name) -> Response:
    """One op, with its slots and attributes."""
    return json_response(_info(find_op(op)))


@router.post(
    "/v1/ops/{op}/run",
    response_model=Result,
    responses=GATED,
    openapi_extra=describe(
        OpTestQuery, {"application/json": {"schema": inline_schema(OpTest), "example": _RUN_EXAMPLE}}
    ),
)
async def run_op(op: Name, request: Request) -> Response:
    """Runs the caller's own case on this machine: Paddle's OpTest over HTTP."""
    name, query, dispatcher = find_op(op).name, read_query(request, OpTestQuery), dispatcher_of(request)
    body = await read_body(request, "max_json_bytes")
    call = run_in_threadpool if len(body) <= _PARSED_HERE_BYTES else request.app.state.pool.call
    plan = await while_connected(request, call(prepare_test, name, body, dispatcher.limits, query.return_outputs))
    result = await while_connected(request, dispatcher.run_test(plan, query))
    return result_response(request, query, result, "case.json")


@router.post(
    "/v1/ops/{op}/verify",
    response_model=Result,
    responses=GATED,
    openapi_extra=describe(
        UploadQuery,
        {"application/json": {"schema": inline_schema(Upload), "example": _VERIFY_EXAMPLE}, **BINARY_BUNDLES},
    ),
)
async def verify_op(op: Name, request: Request) -> Response:
    """Judges the caller's own outputs for their own inputs, sent as one bundle or as JSON."""
    found, values, dispatcher = find_op(op), query_values(request), dispatcher_of(request)
    names = [name.removeprefix(_ATTRIBUTE_PREFIX) for name in values if name.startswith(_ATTRIBUTE_PREFIX)]
    dotted = {name: attribute_from_text(found, name, values.pop(_ATTRIBUTE_PREFIX + name)) for name in names}
    query = parse_query(values, UploadQuery)
    attrs = _parse_attrs("{}" if query.attrs is None else query.attrs)
    result = await verify_body(
        request, lambda bundle: dispatcher.verify_case(found.name, bundle, query.dtype, query.policy, attrs, dotted)
    )
    return result_response(request, query, result, "case.safetensors")


def _parse_attrs(text: str) -> dict[str, Any]:
    mend = "curl mangles braces unless given -g, so write attr.NAME=VALUE instead."
    try:
        attrs = parse_json(text.encode())
    except InvalidInput as cause:
        raise InvalidInput(f"Query parameter 'attrs': {cause} {mend}") from None
    if not isinstance(attrs, dict):
        raise InvalidInput(f"Query parameter 'attrs' must be a JSON object. {mend}")
    return attrs
