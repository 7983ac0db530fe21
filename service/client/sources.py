"""Where a client's work is done: in this process, or by a server. Both answer the same questions."""

import io
import json
from collections.abc import Mapping
from typing import Any, Protocol
from urllib.parse import quote

import numpy as np

from ..engine.cases.catalog import CheckInfo, CheckList, CheckQuery, find_check
from ..engine.custom.uploads import Upload, sort_slots, verify_case, verify_check
from ..engine.floats.formats import Array
from ..engine.ops import find_op
from ..engine.options import RunOptions
from ..engine.tensors.bundle import read_bundle, write_bundle
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..settings import load_settings
from ..workers.dispatch import limits_of
from ..workers.tasks import run_named
from .connection import Connection


class Source(Protocol):
    def checks(self, query: CheckQuery) -> list[CheckInfo]: ...
    def inputs(self, check: str, seed: int) -> Mapping[str, Array]: ...
    def run(self, check: str, options: RunOptions) -> Result: ...
    def verify(self, check: str, outputs: Mapping[str, Array], seed: int, policy: Policy) -> Result: ...
    def verify_op(self, op: str, tensors: Mapping[str, Array], attrs: Mapping[str, Any], policy: Policy) -> Result: ...
    def close(self) -> None: ...


class InProcess:
    def __init__(self) -> None:
        self._settings = load_settings()

    def checks(self, query: CheckQuery) -> list[CheckInfo]:
        return query.listing().checks

    def inputs(self, check: str, seed: int) -> Mapping[str, Array]:
        return find_check(check).case(seed).tensors

    def run(self, check: str, options: RunOptions) -> Result:
        backend = self._settings.backends[0] if options.backend is None else options.backend
        return run_named(check, options.model_copy(update={"backend": backend}))

    def verify(self, check: str, outputs: Mapping[str, Array], seed: int, policy: Policy) -> Result:
        return verify_check(find_check(check), outputs, seed, policy)

    def verify_op(self, op: str, tensors: Mapping[str, Array], attrs: Mapping[str, Any], policy: Policy) -> Result:
        found = find_op(op)
        return verify_case(found, Upload(**sort_slots(found, tensors)), policy, limits_of(self._settings), attrs)

    def close(self) -> None:
        pass


class Remote:
    def __init__(self, url: str, token: str | None) -> None:
        self._connection = Connection(url, token)

    def checks(self, query: CheckQuery) -> list[CheckInfo]:
        return self._connection.ask(CheckList, "GET", "/v1/checks", query.model_dump()).checks

    def inputs(self, check: str, seed: int) -> Mapping[str, Array]:
        bundle = self._connection.request("GET", route("checks", check, "inputs"), {"seed": seed})
        return read_bundle(bundle, lambda _: "bfloat16", len(bundle))

    def run(self, check: str, options: RunOptions) -> Result:
        return self._connection.ask(Result, "POST", route("checks", check, "run"), options.model_dump())

    def verify(self, check: str, outputs: Mapping[str, Array], seed: int, policy: Policy) -> Result:
        return self._upload(route("checks", check, "verify"), {"seed": seed, **policy.model_dump()}, outputs)

    def verify_op(self, op: str, tensors: Mapping[str, Array], attrs: Mapping[str, Any], policy: Policy) -> Result:
        return self._upload(
            route("ops", op, "verify"),
            {"attrs": json.dumps(attrs, default=lambda value: np.asarray(value).tolist()), **policy.model_dump()},
            tensors,
        )

    def _upload(self, path: str, query: dict[str, Any], tensors: Mapping[str, Array]) -> Result:
        # httpx sends a file object several times faster than one large `bytes`.
        return self._connection.ask(Result, "POST", path, query, io.BytesIO(write_bundle(tensors, "safetensors")))

    def close(self) -> None:
        self._connection.close()


def route(collection: str, name: str, action: str) -> str:
    return f"/v1/{collection}/{quote(name, safe='')}/{action}"
