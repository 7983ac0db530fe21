"""The interface over HTTP. It needs no op, check or backend to be known here, so it works with a server's plugins."""

from __future__ import annotations

import json
import secrets
import time
import urllib.parse
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..errors import Busy, InvalidInput, NotFound, Unavailable, quote
from .connection import Connection
from .interface import Notify, OnProgress, TypedNumbers
from .reading import Model

# A method imports its models when it is called, so that a command loads only what its own request needs.
if TYPE_CHECKING:
    from ..conversion.options import Options
    from ..engine.cases.catalog import CheckInfo, CheckQuery
    from ..engine.devices.models import Inventory
    from ..engine.floats.formats import Array
    from ..engine.graphs.graph import Graph
    from ..engine.options import RunOptions
    from ..engine.verdict.policy import Policy
    from ..engine.verdict.result import Result
    from ..runs.analysis.comparison import RunComparison
    from ..runs.history import Which
    from ..runs.models import Run, RunSummary
    from ..runs.posted_request import PostedRequest
    from ..runs.request import RunRequest
    from .op_declaration import OpDeclaration
    from .runs import RunFilter

_RESPONSE_SECONDS = 60
"""For the routes of runs, which never wait for a kernel."""
_RETRY_SECONDS = 120
_FIRST_CONTACT_SECONDS = 15
"""A server that has never responded is more likely a wrong address than a restart."""
_PAUSE_SECONDS = 1
_LARGEST_PAGE = 500
_LONGEST_QUERY = 16_000
_UPLOAD_CHUNK_BYTES = 2**18


class RemoteService:
    def __init__(self, url: str, token: str | None, retry_seconds: float | None, notify: Notify) -> None:
        self._connection = Connection(url, token)
        self._retry_seconds, self._notify = retry_seconds, notify

    def checks(self, query: CheckQuery) -> list[CheckInfo]:
        from ..engine.cases.catalog import CheckList

        return self._connection.fetch(CheckList, "GET", _path("checks"), params=query.model_dump()).checks

    def op(self, name: str) -> OpDeclaration:
        from ..engine.ops.info import OpInfo
        from .op_declaration import OpDeclaration

        return OpDeclaration.from_server(self._connection.fetch(OpInfo, "GET", _path("ops", name)))

    def inputs(self, check: str, seed: int) -> Mapping[str, Array]:
        from ..engine.tensors.bundle import read_bundle

        bundle = self._connection.request("GET", _path("checks", check, "inputs"), params={"seed": seed})
        return read_bundle(bundle, lambda _: "bfloat16", len(bundle))

    def run(self, check: str, options: RunOptions) -> Result:
        return self._result(_path("checks", check, "run"), _query(options))

    def verify(self, check: str, outputs: Mapping[str, Array], seed: int, policy: Policy) -> Result:
        query = {"seed": seed, **_query(policy)}
        return self._result(_path("checks", check, "verify"), query, **_bundle(outputs))

    def verify_file(self, check: str, bundle: Path, seed: int, policy: Policy) -> Result:
        with bundle.open("rb") as file:
            return self._result(_path("checks", check, "verify"), {"seed": seed, **_query(policy)}, content=file)

    def verify_op(self, op: str, tensors: Mapping[str, Array], attrs: Mapping[str, Any], policy: Policy) -> Result:
        query = {"attrs": json.dumps(attrs, default=_as_plain_value), **_query(policy)}
        return self._result(_path("ops", op, "verify"), query, **_bundle(tensors))

    def verify_op_file(
        self, op: str, bundle: Path, attrs: Mapping[str, str], dtype: str | None, policy: Policy
    ) -> Result:
        query = {f"attr.{name}": text for name, text in attrs.items()} | {"dtype": dtype} | _query(policy)
        with bundle.open("rb") as file:
            return self._result(_path("ops", op, "verify"), query, content=file)

    def verify_graph(self, graph: Graph, tensors: Mapping[str, Array], policy: Policy) -> Result:
        from ..engine.graphs.bundles import with_graph

        return self._result(_path("graphs", "verify"), _query(policy), **_bundle(with_graph(graph, tensors)))

    def verify_graph_file(self, bundle: Path, policy: Policy) -> Result:
        with bundle.open("rb") as file:
            return self._result(_path("graphs", "verify"), _query(policy), content=file)

    def start_run(self, request: RunRequest) -> Run:
        return self._new_run(_path("runs"), request.model_dump_json(exclude_defaults=True))

    def post_run(self, request: PostedRequest) -> Run:
        return self._new_run(_path("runs", "posted"), request.model_dump_json())

    def get_run(self, run_id: str, which: Which) -> Run:
        from ..runs.models import Run

        return self._with_retries(Run, "GET", _path("runs", run_id), params={"results": which})

    def cancel_run(self, run_id: str) -> Run:
        from ..runs.models import Run

        return self._with_retries(Run, "POST", _path("runs", run_id, "cancel"))

    def list_runs(self, wanted: RunFilter) -> list[RunSummary]:
        from ..runs.models import RunList

        runs: list[RunSummary] = []
        cursor = None
        while missing := wanted.limit - len(runs):
            query = wanted.model_dump() | {"limit": min(missing, _LARGEST_PAGE), "cursor": cursor}
            page = self._with_retries(RunList, "GET", _path("runs"), params=query)
            runs += page.runs[:missing]
            cursor = page.next
            if cursor is None:
                break
        return runs

    def compare_runs(self, run_id: str, baseline_id: str) -> RunComparison:
        from ..runs.analysis.comparison import RunComparison

        return self._with_retries(RunComparison, "GET", _path("runs", run_id, "compare", baseline_id))

    def devices(self) -> Inventory:
        from ..engine.devices.models import Inventory

        return self._connection.fetch(Inventory, "GET", _path("devices"))

    def convert(
        self,
        original: Path | TypedNumbers,
        options: Options,
        target: IO[bytes],
        on_progress: OnProgress | None = None,
        scratch: Path | None = None,
    ) -> list[str]:
        from ..conversion.options import WARNINGS_HEADER

        on_progress = on_progress or (lambda *_: None)
        query = options.model_dump(by_alias=True, exclude_defaults=True)
        if options.shape is not None:
            query["shape"] = ",".join(map(str, options.shape))
        with ExitStack() as resources:
            if isinstance(original, Path):
                size = original.stat().st_size
                chunks = _upload_chunks(resources.enter_context(original.open("rb")), size, on_progress)
                headers = {"Content-Length": str(size)}
                request = self._connection.stream("POST", _path("convert"), query, content=chunks, headers=headers)
            else:
                request = self._connection.stream("GET", _path("convert"), query | _numbers_query(original))
            response = resources.enter_context(request)
            total = int(response.headers.get("content-length", 0))
            for chunk in response.iter_bytes():
                target.write(chunk)
                on_progress("Receiving", response.num_bytes_downloaded, total)
        warnings: list[str] = json.loads(response.headers.get(WARNINGS_HEADER, "[]"))
        return warnings

    def close(self) -> None:
        self._connection.close()

    def _result(self, path: str, query: dict[str, Any], **body: Any) -> Result:
        from ..engine.verdict.result import Result

        return self._connection.fetch(Result, "POST", path, params=query, **body)

    def _new_run(self, path: str, body: str) -> Run:
        from ..runs.models import Run

        # With one key for all attempts, the server makes one run.
        headers = {"Idempotency-Key": secrets.token_hex(16)}
        return self._with_retries(Run, "POST", path, params={"results": "none"}, content=body, headers=headers)

    def _with_retries(self, model: type[Model], method: str, path: str, **request: Any) -> Model:
        """Makes a request that is safe to repeat, and rides out a server that restarts or is busy."""
        failing_since = None
        while True:
            try:
                return self._connection.fetch(model, method, path, timeout=_RESPONSE_SECONDS, **request)
            except (Busy, Unavailable) as error:
                limit = self._retry_limit()
                if failing_since is None:
                    failing_since = time.monotonic()
                    if limit:
                        self._notify(f"{str(error).rstrip('.')}. Retrying for {limit:g} s.")
                if time.monotonic() - failing_since >= limit:
                    raise
                time.sleep(min(_PAUSE_SECONDS, limit))

    def _retry_limit(self) -> float:
        if self._retry_seconds is not None:
            return self._retry_seconds
        return _RETRY_SECONDS if self._connection.has_responded else _FIRST_CONTACT_SECONDS


def _path(*segments: str) -> str:
    """Gives a route under /v1. A name that would lead to another route is refused: nothing has such a name."""
    for segment in segments:
        if segment in ("", ".", "..") or "/" in segment:
            raise NotFound(f"No check, op or run is named {quote(segment)}.")
    return "/v1/" + "/".join(urllib.parse.quote(segment, safe="") for segment in segments)


def _query(policy: Policy) -> dict[str, Any]:
    """Leaves out the default accumulator, as an earlier server refuses a parameter that it does not know."""
    return policy.model_dump(exclude={"accumulator"} if policy.accumulator == "float32" else None)


def _bundle(tensors: Mapping[str, Array]) -> dict[str, Any]:
    """Gives the arguments of a request whose body is a bundle, sent from the tensors' own memory."""
    from ..engine.tensors.lazy import Checkpoint, LazyTensor
    from ..engine.tensors.safetensors import write_safetensors

    size, chunks = write_safetensors(Checkpoint({slot: LazyTensor.of(array) for slot, array in tensors.items()}))
    # httpx copies what is left of a chunk after each partial send.
    step = _UPLOAD_CHUNK_BYTES
    content = (chunk[start : start + step] for chunk in chunks for start in range(0, len(chunk), step))
    return {"content": content, "headers": {"Content-Length": str(size)}}


def _as_plain_value(value: object) -> object:
    """Takes an attribute that JSON does not know, such as a NumPy scalar, and gives its Python value."""
    import numpy as np

    array = np.asarray(value)
    if array.dtype.hasobject:
        raise InvalidInput(f"An attribute is a number, a string, a boolean or a list, not {type(value).__name__}.")
    return array.tolist()


def _numbers_query(numbers: TypedNumbers) -> dict[str, str]:
    if len(numbers.text) > _LONGEST_QUERY:
        raise InvalidInput("These are too many numbers for a URL. Give them in a file or on standard input.")
    return {"bits" if numbers.are_bits else "values": numbers.text}


def _upload_chunks(file: IO[bytes], size: int, on_progress: OnProgress) -> Iterator[bytes]:
    while chunk := file.read(_UPLOAD_CHUNK_BYTES):
        yield chunk
        on_progress("Sending", file.tell(), size)
