"""Names against shell-style patterns."""

import re
from collections.abc import Sequence
from fnmatch import translate
from functools import lru_cache


def matches(name: str, globs: Sequence[str]) -> bool:
    return bool(globs) and _pattern(tuple(globs)).match(name) is not None


@lru_cache(maxsize=256)
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    """One pattern for all, as a list of known failures can hold hundreds of names."""
    return re.compile("|".join(map(translate, globs)))
