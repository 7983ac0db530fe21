"""The exception tree. Every message names the cause and the mend, and is safe to show to the caller."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Every command imports this module, and `--version` has no use for pydantic.
    from pydantic import ValidationError

_LONGEST_QUOTE = 60
_MOST_LISTED = 12


class Bf16CheckError(Exception):
    """Base of everything that bf16check raises on purpose. `status` is its HTTP status."""

    status = 500


class InvalidInput(Bf16CheckError):
    status = 422


class NotFound(Bf16CheckError):
    status = 404


class TooLarge(Bf16CheckError):
    status = 413


class Busy(Bf16CheckError):
    status = 429


class Unavailable(Bf16CheckError):
    """The server is stopping or out of reach. The same request may work a little later."""

    status = 503


class BackendFault(Bf16CheckError):
    """A backend cannot do what it supports, and its process is unharmed. The check ends as `error`."""


def quote(value: object) -> str:
    """Takes a value of the caller's, and gives it in quotes for a message. A large input is cut short, never echoed."""
    text = str(value)
    return ascii(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Takes a name that does not exist, and gives a message with the nearest one that does."""
    by_lower_case = {each.lower(): each for each in known}
    message = f"Unknown {kind} {quote(name)}."
    is_short_list = len(by_lower_case) <= _MOST_LISTED
    cutoff = 0.6 if is_short_list else 0  # A long list is not shown, so any hint is better than none.
    nearest = get_close_matches(name[:_LONGEST_QUOTE].lower(), by_lower_case, n=1, cutoff=cutoff)
    if nearest:
        message += f" Did you mean '{by_lower_case[nearest[0]]}'?"
    if is_short_list:
        message += f" Known: {', '.join(by_lower_case.values()) or 'none'}."
    return message


def explain(error: "ValidationError", kind: str, known: Iterable[str]) -> str:
    """Gives pydantic's first complaint as one sentence. `kind` says what the fields are, such as "attribute"."""
    # A misspelt name also leaves a field missing, and the misspelling is what helps.
    first = min(error.errors(include_url=False), key=lambda each: each["type"] != "extra_forbidden")
    if first["type"] == "model_type" and not first["loc"]:
        return f"Expected a JSON object. Known {kind}s: {', '.join(known)}."
    path = ".".join(str(part) for part in first["loc"])
    if first["type"] == "extra_forbidden":
        return unknown(kind, path, known)
    reason = first["msg"].removeprefix("Value error, ").rstrip(".")
    if not path:
        return f"{reason}."
    given = first["input"]
    shown = f" (got {quote(given)})" if isinstance(given, str | int | float) else ""
    return f"{kind[0].upper()}{kind[1:]} {quote(path)}: {reason}{shown}."
