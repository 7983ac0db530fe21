"""Phrases that a run's reasons and its reports share."""

from collections.abc import Sequence


def first_few(names: Sequence[str], shown: int = 4) -> str:
    """Gives a list such as "a, b, c and 4 more"."""
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
