"""The work of `Client.post_run`: the request, with this process as its host."""

import os
import platform
import socket
import sys
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from ..engine.devices.cpu import probe_cpu
from ..engine.devices.ids import card_id
from ..engine.verdict.result import Result
from ..errors import InvalidInput
from ..runs.posted_request import LONGEST_TEXT, MOST_SENTENCES, PostedRequest
from ..settings import usable_cores
from ..version import __version__
from .report import Report

Results = Report | Iterable[Result | Mapping[str, Any]]

_LIBRARIES = ("numpy", "ml_dtypes", "torch", "triton", "cupy", "paddle", "jax")


def posted_request(results: Results, fields: Mapping[str, Any]) -> PostedRequest:
    """Takes the arguments of `Client.post_run`, and gives the validated request."""
    defaults = {"source": "Python", "host": this_host()}
    if isinstance(results, Report):
        of_report = results.as_run()
        merged = {**defaults, **of_report, **fields, "results": of_report["results"]}
        if "warnings" in of_report and "warnings" in fields:
            own = PostedRequest.parse({"results": [], "warnings": fields["warnings"]}, "keyword").warnings
            merged["warnings"] = _within_limit([*own, *of_report["warnings"]])
        return PostedRequest.parse(merged, "keyword")
    if isinstance(results, Result | Mapping | str) or not isinstance(results, Iterable):
        raise InvalidInput(f"Results are given as a list or as a Report, not as {type(results).__name__}.")
    values = [each.model_dump(warnings=False) if isinstance(each, Result) else each for each in results]
    return PostedRequest.parse({**defaults, **fields, "results": values}, "keyword")


def _within_limit(sentences: list[str]) -> list[str]:
    """Joins the shortest neighbours until a run can hold them all. What cannot be joined is left to be refused."""
    while len(sentences) > MOST_SENTENCES:
        joined = [" ".join(pair) for pair in pairwise(sentences)]
        shortest = min(joined, key=len)
        if len(shortest) > LONGEST_TEXT:
            break
        position = joined.index(shortest)
        sentences = [*sentences[:position], shortest, *sentences[position + 2 :]]
    return sentences


def this_host() -> dict[str, Any]:
    """Gives the `host` of a posted run: this machine, with the libraries and the cards that this process has loaded.

    It imports no library and wakes no card.
    """
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    devices = [probe_cpu().model_dump()]
    host = {
        "name": os.environ.get("BF16CHECK_NAME") or socket.gethostname(),
        "version": __version__,
        "python": platform.python_version(),
        "threads": usable_cores(),
        "devices": devices,
        "libraries": {name: str(version) for name, version in versions.items() if version},
    }
    if versions["torch"]:
        torch = sys.modules["torch"]
        host["threads"] = torch.get_num_threads()
        if torch.cuda.is_initialized():
            host |= {"devices": devices + _cards(torch), "cuda": {"runtime_version": torch.version.cuda}}
    return host


def _cards(torch: Any) -> list[dict[str, Any]]:
    cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    return [{"id": card_id(i), "name": card.name, "memory_total": card.total_memory} for i, card in enumerate(cards)]
