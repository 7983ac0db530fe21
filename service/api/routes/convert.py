import io
import json
import re
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from ...conversion.convert import Conversion, convert_file, convert_vector
from ...conversion.inputs import (
    ConversionInput,
    read_characters,
    read_typed,
    require_within,
    size_setting,
    sniffed_format,
)
from ...conversion.options import TEXT_FORMATS, WARNINGS_HEADER, Format, Options, OutputFormat
from ...conversion.responses import ConvertedArray, ConvertedCheckpoint, Reports
from ...conversion.streaming import StreamingConversion, UploadStream
from ...engine.floats.formats import WIDE_FORMATS
from ...engine.tensors.bundle import MEDIA_TYPES
from ...engine.tensors.disk import require_room, reserve
from ...engine.tensors.file_types import HEAD_BYTES
from ...engine.tensors.json import TENSOR_SCHEMA
from ...engine.tensors.safetensors import header_length
from ...engine.tensors.text import read_plain_list
from ...errors import InvalidInput
from ..disconnects import in_stoppable_thread, while_connected
from ..routing import describe, new_router, read_body, read_query, settings_of, stream_body
from ..spool import spool_folder, spooled_body
from ..streaming import FinishedFileResponse, hand_to_thread, peek

router = new_router("convert")

# Parsing holds the interpreter's lock, so where it happens depends on how much there is to parse.
_EVENT_LOOP_BYTES = 2**12
_THREAD_BYTES = 2**19

_PLAIN_QUERY = {"values", "to", "rounding", "seed"}
# A query spells a space as +, so the + of 1e+38 or 0x1p+3 arrives as a space.
_EXPONENT_WITHOUT_PLUS = re.compile(r"(?<![\w.])([\d.]++e|0x[\da-f.]++p) (?=\d)", re.IGNORECASE)

_BYTES = "application/octet-stream"
_MEDIA_TYPES: dict[OutputFormat, str] = {
    "json": "application/json",
    "report": "application/json",
    "text": "text/csv",
    "tsv": "text/tab-separated-values",
    "npy": _BYTES,
    "raw": _BYTES,
    "npz": MEDIA_TYPES["npz"],
    "safetensors": MEDIA_TYPES["safetensors"],
}
# JSON and text get no file name, so that a browser shows them.
_FILE_SUFFIXES: dict[OutputFormat, str] = {"npy": "npy", "npz": "npz", "safetensors": "safetensors", "raw": "bin"}
# text/plain is missing on purpose: browsers label any string so, JSON included.
_FORMATS: dict[str, Format] = {"application/json": "json", "text/csv": "text", "text/tab-separated-values": "text"}

_VALUES_EXAMPLE = "0.33333,1,-0"
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The converted array or file in the format that `output` names, or the report.",
        "content": {"text/csv": {"schema": {"type": "string"}}, _BYTES: _BINARY, MEDIA_TYPES["npz"]: _BINARY},
        "headers": {
            WARNINGS_HEADER: {
                "description": "The warnings as a JSON list, when there are any.",
                "schema": {"type": "string"},
            }
        },
    }
}


class NumbersQuery(Options):
    values: str | None = Field(
        None,
        description="Numbers with commas between them.",
        examples=[_VALUES_EXAMPLE],
        json_schema_extra={"example": _VALUES_EXAMPLE},  # Swagger UI fills in only this.
    )
    bits: str | None = Field(None, description="In place of `values`: bit patterns, such as `0x3eab,0x7f80`.")


@router.get(
    "/v1/convert", response_model=ConvertedArray | Reports, responses=_RESPONSES, openapi_extra=describe(NumbersQuery)
)
async def convert_query(request: Request) -> Response:
    """Converts the numbers in `values`, or the bit patterns in `bits`, and reports what that did to them."""
    query = read_query(request, NumbersQuery)
    if query.values is not None and query.bits is None:
        text = _EXPONENT_WITHOUT_PLUS.sub(r"\1+", query.values)
    elif query.bits is not None and query.values is None:
        text = query.bits
    else:
        raise InvalidInput(
            "Give exactly one of 'values' and 'bits', as in /v1/convert?values=0.33333,1. Or POST a file."
        )

    def convert() -> Response:
        is_plain = query.model_fields_set <= _PLAIN_QUERY and query.to in WIDE_FORMATS
        if is_plain and (values := read_plain_list(text)) is not None:
            return Response(convert_vector(values, query), media_type="application/json")
        return _convert_from_memory(request, read_typed(text, query.bits is not None, query), query)

    return convert() if len(text) <= _EVENT_LOOP_BYTES else await run_in_threadpool(convert)


@router.post(
    "/v1/convert",
    response_model=ConvertedArray | ConvertedCheckpoint | Reports,
    responses=_RESPONSES,
    openapi_extra=describe(
        Options,
        {
            "application/json": {"schema": TENSOR_SCHEMA, "example": [[0.33333, 1], [65536, "NaN"]]},
            "text/plain": {"schema": {"type": "string"}, "example": "x,y\n0.33333,1\n65536,NaN\n"},
            _BYTES: _BINARY,
        },
    ),
)
async def convert_body(request: Request) -> Response:
    """Converts the body: JSON, text, a `.npy`, `.npz` or safetensors file, or raw bytes."""
    options, settings = read_query(request, Options), settings_of(request)
    content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_form = content_type == "application/x-www-form-urlencoded"
    length = int(request.headers["content-length"]) if "content-length" in request.headers else None

    declared = options.format or _FORMATS.get(content_type)
    possible = [size_setting(declared)] if declared else ["max_file_bytes", "max_json_bytes"]
    # Before the first read, which would tell a waiting client to send it all.
    require_within(length or 0, settings, max(possible, key=lambda name: getattr(settings, name)), "The body")
    head, request = await peek(request, HEAD_BYTES)
    format = sniffed_format(head[:HEAD_BYTES], options) or declared
    options = options.model_copy(update={"format": format})

    is_text = format in (None, *TEXT_FORMATS)
    has_long_header = format == "safetensors" and header_length(head) > _THREAD_BYTES
    if is_text and length is not None and length <= _EVENT_LOOP_BYTES:
        source = read_characters(await read_body(request, size_setting(format)), options, is_form)
        return _convert_from_memory(request, source, options)
    if format in ("raw", "npy", "safetensors") and length and not has_long_header:
        head, request = await peek(request, _THREAD_BYTES + HEAD_BYTES)
        if response := await _convert_on_arrival(request, UploadStream(head, length), options):
            return response
    has_text = is_text or has_long_header or options.output in TEXT_FORMATS
    return await _convert_after_spooling(request, options, is_form, has_text)


async def _convert_after_spooling(request: Request, options: Options, is_form: bool, has_text: bool) -> Response:
    async with AsyncExitStack() as resources:
        body = await resources.enter_async_context(spooled_body(request, size_setting(options.format)))
        result = body.with_name("converted")
        convert = partial(convert_file, body, result, options, settings_of(request), is_form)
        needs_worker = has_text and body.stat().st_size > _THREAD_BYTES
        work = request.app.state.pool.call(convert) if needs_worker else in_stoppable_thread(convert)
        output, warnings = await while_connected(request, work)
        headers = _headers(options, output, warnings)
        return FinishedFileResponse(result, _MEDIA_TYPES[output], headers, resources.pop_all())


async def _convert_on_arrival(request: Request, body: UploadStream, options: Options) -> Response | None:
    """Converts while the body arrives, and stores only the result.

    Gives None, having read nothing, if this body cannot be converted that way.
    """
    async with AsyncExitStack() as resources:
        folder = await resources.enter_async_context(spool_folder(request))
        pending = await run_in_threadpool(StreamingConversion.start, body, options, settings_of(request), folder)
        if pending is None:
            return None
        require_room(folder, pending.size)
        chunks = stream_body(request, "max_file_bytes")
        await anext(chunks)  # The head, which `body` has.
        with (folder / "converted").open("wb") as target:
            await run_in_threadpool(reserve, target, pending.size)
            await hand_to_thread(chunks, partial(pending.advance, target))
            assert target.tell() == pending.size  # The reserved file has its full size however much was written.
        headers = _headers(options, pending.conversion.output, pending.conversion.warnings)
        return FinishedFileResponse(
            folder / "converted", _MEDIA_TYPES[pending.conversion.output], headers, resources.pop_all()
        )


def _convert_from_memory(request: Request, source: ConversionInput, options: Options) -> Response:
    conversion, body = Conversion(source, options, settings_of(request)), io.BytesIO()
    conversion.write(body)
    headers = _headers(options, conversion.output, conversion.warnings)
    return Response(body.getvalue(), 200, headers, _MEDIA_TYPES[conversion.output])


def _headers(options: Options, output: OutputFormat, warnings: list[str]) -> dict[str, str]:
    headers = {WARNINGS_HEADER: json.dumps(warnings)} if warnings else {}
    if output in _FILE_SUFFIXES:
        headers["Content-Disposition"] = f'attachment; filename="converted.{options.to}.{_FILE_SUFFIXES[output]}"'
    return headers
