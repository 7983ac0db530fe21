"""What `Client.check` could not test, and the warning that says so."""

import sys
import warnings
from dataclasses import dataclass


class UntestedWarning(UserWarning):
    """`Client.check` skipped checks, or ran them without an optional input.

    A filter that turns all warnings into errors only shows this one. A filter that names this class raises it.
    """


@dataclass(frozen=True)
class Gap:
    """One reason for which checks were skipped, or run without an input."""

    name: str
    """The attribute, slot or exception behind it, as `acknowledge` takes it."""
    reason: str
    remedy: str
    skips: bool = True
    """False where the checks ran without the slot."""

    def describe(self, checks: int) -> str:
        outcome = "skipped" if self.skips else f"ran without {self.name}"
        return f"{checks} {outcome}: {self.reason.rstrip('.')}. {self.remedy}"


class Skip(Exception):
    """A check cannot be run on this function."""

    def __init__(self, name: str, reason: str, remedy: str) -> None:
        super().__init__(reason)
        self.gap = Gap(name, reason, remedy)


def warn_of_untested(message: str, stacklevel: int, may_raise: bool) -> None:
    """Issues an `UntestedWarning` for the frame that `stacklevel` names, counted as by `warnings.warn`."""
    try:
        warnings.warn(message, UntestedWarning, stacklevel=stacklevel + 1)
    except UntestedWarning:
        if may_raise and _is_made_an_error_by_name():
            raise
        # Suites with `filterwarnings = error` passed before this warning existed, and must go on passing.
        frame = sys._getframe(stacklevel)
        warnings.showwarning(UntestedWarning(message), UntestedWarning, frame.f_code.co_filename, frame.f_lineno)


def _is_made_an_error_by_name() -> bool:
    return any(action == "error" and category is UntestedWarning for action, _, category, _, _ in warnings.filters)
