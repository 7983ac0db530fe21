"""Named checks: list them, run one, fetch its inputs, and have outputs judged."""

from typing import Annotated

from fastapi import Path, Request, Response
from fastapi.concurrency import run_in_threadpool

from ...engine.cases.catalog import CheckInfo, CheckList, CheckQuery, find_check
from ...engine.options import Seed
from ...engine.tensors.bundle import MEDIA_TYPES, BundleFormat
from ...engine.tensors.json import TENSOR_SCHEMA
from ...engine.verdict.result import Result
from ...errors import InvalidInput
from ...models import RequestModel
from ...workers import tasks
from ..disconnects import while_connected
from ..judging import BINARY_BUNDLES, GATED, JudgingQuery, RunQuery, dispatcher_of, result_response, verify_body
from ..routing import describe, json_response, new_router, read_body, read_query

router = new_router("checks")

Name = Annotated[str, Path(examples=["cast.from_bool", "softmax.basic"])]
_JSON_BUNDLE = {"schema": {"type": "object", "additionalProperties": TENSOR_SCHEMA}}


class InputsQuery(RequestModel):
    seed: Seed = 0
    output: BundleFormat = "safetensors"


class VerifyQuery(JudgingQuery):
    seed: Seed = 0


@router.get("/v1/checks", response_model=CheckList, openapi_extra=describe(CheckQuery))
def list_checks(request: Request) -> Response:
    """The named checks; without filters, all of them."""
    return json_response(read_query(request, CheckQuery).listing())


@router.get("/v1/checks/{name}", response_model=CheckInfo)
def show_check(name: Name) -> Response:
    """What a check takes and owes, and what it is there to catch."""
    return json_response(find_check(name).info)


@router.post("/v1/checks/{name}/run", response_model=Result, responses=GATED, openapi_extra=describe(RunQuery))
async def run_check(name: Name, request: Request) -> Response:
    """Runs a check on this machine. A failed check is HTTP 200 unless `gate` is true."""
    check, query = await run_in_threadpool(find_check, name), read_query(request, RunQuery)
    if (await read_body(request, "max_json_bytes")).strip() not in (b"", b"{}"):
        raise InvalidInput("This route takes no body. Give its options in the query, as in ?backend=cupy&seed=1.")
    result = await while_connected(request, dispatcher_of(request).run_check(check, query))
    return result_response(request, query, result)


@router.get(
    "/v1/checks/{name}/inputs",
    responses={200: {"content": {MEDIA_TYPES["json"]: _JSON_BUNDLE, **BINARY_BUNDLES}}},
    response_class=Response,
    openapi_extra=describe(InputsQuery),
)
async def check_inputs(name: Name, request: Request) -> Response:
    """A check's inputs as a bundle, for a kernel of the caller's own."""
    check, query = await run_in_threadpool(find_check, name), read_query(request, InputsQuery)
    dispatcher_of(request).limits.admit(check.signature)
    making = request.app.state.pool.call(tasks.make_inputs, check.name, query.seed, query.output)
    bundle = await while_connected(request, making)
    disposition = f'attachment; filename="{check.name}.{query.output}"'
    return Response(bundle, media_type=MEDIA_TYPES[query.output], headers={"Content-Disposition": disposition})


@router.post(
    "/v1/checks/{name}/verify",
    response_model=Result,
    responses=GATED,
    openapi_extra=describe(
        VerifyQuery, {MEDIA_TYPES["json"]: _JSON_BUNDLE | {"example": {"Out": [1, 0, 1]}}, **BINARY_BUNDLES}
    ),
)
async def verify_check(name: Name, request: Request) -> Response:
    """Judges a bundle of the outputs that the caller's kernel gave for this check's inputs.

    It may hold inputs too, as they are after the call. One that has changed gives the finding `input_overwritten`.
    """
    check, query = await run_in_threadpool(find_check, name), read_query(request, VerifyQuery)
    dispatcher = dispatcher_of(request)
    dispatcher.limits.admit(check.signature)
    result = await verify_body(request, lambda bundle: dispatcher.verify_check(check, bundle, query.seed, query.policy))
    return result_response(request, query, result, "outputs.safetensors")
