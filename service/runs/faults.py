"""Whatever stopped a run or a job, as a sentence for its `reason`."""

import logging

from ..errors import Bf16CheckError

_log = logging.getLogger(__name__)


def describe_error(error: BaseException) -> str:
    """Gives the message of an expected error. Any other is logged, and only its type is told."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, Bf16CheckError):
        return str(error)
    _log.error("A fault in bf16check", exc_info=error)
    return f"A fault in bf16check ({type(error).__name__}). The log has the trace."
