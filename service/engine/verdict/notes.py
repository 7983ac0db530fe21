"""What a report says of many results beyond their statuses, since a pass would otherwise hide it."""

from collections.abc import Sequence

from .result import Result
from .unjudged import ElementCounts

_LAYOUT_UNTESTED = "A layout was not tested"
_NAMES_SHOWN = 5
_UNSTEADY = {"nondeterministic": "Bits differ between runs", "batch_variant": "Bits depend on the batch"}


def untested_layout(slot: str, layout: str, reason: str) -> str:
    """Gives the warning of a Result whose kernel did not get a tensor as the check lays it out."""
    return f"{_LAYOUT_UNTESTED}: {slot} should be {layout}, and {reason}."


def notes_on(results: Sequence[Result]) -> list[str]:
    notes = ElementCounts.of(results).sentences()
    for cause, words in _UNSTEADY.items():
        showing = [result for result in results if any(finding.cause == cause for finding in result.findings)]
        if names := list(dict.fromkeys(result.check or result.op for result in showing)):
            more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
            notes.append(f"{words} ({cause}): {', '.join(names[:_NAMES_SHOWN])}{more}.")
    if count := sum(any(each.startswith(_LAYOUT_UNTESTED) for each in result.warnings) for result in results):
        notes.append(f"Layouts not tested: {count} checks ran with a dense tensor in place of the one that they state.")
    return notes
