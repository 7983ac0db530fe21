"""Telling "cuDNN has no engine for this" from "cuDNN is broken". Its frontend raises the same error for both."""

import ctypes
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ....errors import BackendFault
from ...devices.cudnn import load_cudnn

# These are named NOT_SUPPORTED too, but speak of the installation and not of the case.
INSTALLATION_FAULTS = (
    "CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER",
    "CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART",
    "CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING",
    "CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE",
)
ERRORS_AND_WARNINGS = 0b110

# A sound engine may say these of a graph that is not of its kind.
_ALSO_REFUSALS = ("CUDNN_STATUS_BAD_PARAM", "CUDNN_STATUS_INTERNAL_ERROR_UNEXPECTED_VALUE")
_IN_A_TRACE = re.compile(r"(CUDNN_STATUS_\w+); Reason: ([^\n]+)")
_OF_A_CALL = re.compile(r"^(.*?)(?:,? and code| ?cudnn_status): (CUDNN_STATUS_\w+)", re.MULTILINE)
_LONGEST_TEXT = 300
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


class CudnnFailed(BackendFault):
    """A call of cuDNN failed for another reason than a lack of support."""


def means_unsupported(status: str) -> bool:
    return status.startswith("CUDNN_STATUS_NOT_SUPPORTED") and status not in INSTALLATION_FAULTS


def breakages(refusals: Sequence[str]) -> str | None:
    """Takes what cuDNN said of its engines, and gives each status that is no mere refusal, with its first reason."""
    text, found = "\n".join(refusals), dict[str, str]()
    traced = [each for each in _IN_A_TRACE.findall(text) if not each[0].startswith(_ALSO_REFUSALS)]
    for status, reason in [*traced, *((status, call) for call, status in _OF_A_CALL.findall(text))]:
        if not means_unsupported(status):
            found.setdefault(status, reason.strip()[:_LONGEST_TEXT])
    return "; ".join(f"{status} ({reason})" for status, reason in found.items()) or None


def causes(refusals: Sequence[str]) -> str:
    """Takes the same, and gives the first three reasons.

    cuDNN lists each engine's settings as JSON, then a trace that starts with its reason.
    """
    reasons = re.findall(r"};?\s*\w+: \w+; Reason: ([^\n]+)", "\n".join(refusals)) or refusals
    distinct = dict.fromkeys(" ".join(reason.split()) for reason in reasons)
    listed = "; ".join(list(distinct)[:3]).replace("Deselecting execution plan", "a plan is inexact")
    return listed[:_LONGEST_TEXT]


@contextmanager
def logged_warnings() -> Iterator[list[str]]:
    """Gives a list that gathers cuDNN's warnings and errors, in place of its own log."""
    library, entries = load_cudnn(), []

    @_Callback  # type: ignore[untyped-decorator]
    def gather(_severity: int, _data: int, _call: int, address: int) -> None:
        lines = []
        while line := ctypes.string_at(address):  # Each line ends in a zero byte, and an empty one ends the entry.
            lines.append(line.decode(errors="replace"))
            address += len(line) + 1
        entries.append("\n".join(lines))

    before = ctypes.c_uint(), ctypes.c_void_p(), ctypes.c_void_p()
    library.cudnnGetCallback(*map(ctypes.byref, before))
    library.cudnnSetCallback(ERRORS_AND_WARNINGS, None, gather)
    try:
        yield entries
    finally:
        library.cudnnSetCallback(*before)
