"""bf16check tells the truth about bfloat16 arithmetic. Only the names exported here are public.

PYTEST_DONT_REWRITE: without this word, pytest warns in a program that has imported a plugin's package before it.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import Bf16CheckError, Busy, InvalidInput, NotFound, TooLarge, Unavailable
from .released_paths import ReleasedPaths
from .version import __version__

if TYPE_CHECKING:
    from .client import Client
    from .client.report import CheckFailed, Report
    from .client.untested import UntestedWarning
    from .engine.verdict.result import Result
    from .runs.models import Run

__all__ = [
    "Bf16CheckError",
    "Busy",
    "CheckFailed",
    "Client",
    "InvalidInput",
    "NotFound",
    "Report",
    "Result",
    "Run",
    "TooLarge",
    "Unavailable",
    "UntestedWarning",
    "__version__",
]

sys.meta_path.insert(0, ReleasedPaths())

# Loaded on first use: every worker and probe imports this package, and needs none of them.
_MODULES = {
    "Client": ".client",
    "CheckFailed": ".client.report",
    "Report": ".client.report",
    "Result": ".engine.verdict.result",
    "Run": ".runs.models",
    "UntestedWarning": ".client.untested",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
