"""From bytes to text."""

import logging

# The library takes an empty file for a damaged one, and would say so on standard error.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def decode_text(data: bytes) -> str:
    """Takes a file's bytes, and gives its text: as its byte order mark says, or else in the first encoding that fits.

    Any bytes fit Latin-1, so nothing is guessed from statistics, which on short rows of numbers go wrong.
    """
    from bs4.dammit import UnicodeDammit  # Slow to import, and most processes read no text.

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
