"""How one number is written, and why a cell is none."""

import re

from ....errors import quote
from ..numbers import HEX_PATTERN, missing_hex_prefix

# These patterns ignore case, and all but NUMBER leave out the sign.
HEX_FLOAT = r"0x(?=\.?[0-9a-f])[0-9a-f]*+(?:\.[0-9a-f]*+(?:p[+-]?\d++)?|p[+-]?\d++)"
FLOAT_LITERAL = rf"(?:(?:\d++\.\d*+|\.\d++)(?:e[+-]?\d++)?|\d++e[+-]\d++|{HEX_FLOAT})f"
"""C's float. Without a point or a signed exponent, as in 3f or 1e5f, it may as well be hex."""
NUMBER = rf"[+-]?(?:{FLOAT_LITERAL}|{HEX_FLOAT}|0x[0-9a-f]++|(?:\d|\.\d)[\d.]*+(?:e[+-]?\d++)?|nan|inf(?:inity)?)"

NEGATIVE_MEND = "Write a negative one with a minus in front."


def no_number(text: str) -> str:
    """Takes a cell that is no number, and gives the cause and the mend."""
    if not text:
        return "a cell is empty. Fill it in, or write NaN."
    if "..." in text:
        return (
            "'...' stands for numbers that were left out of the printout. "
            "Save the array with np.save or the data frame with to_csv, or print with threshold=sys.maxsize."
        )
    if HEX_PATTERN.fullmatch(text):
        return f"the bit pattern {quote(text)} stands among decimal numbers. Give all as bits, or none."
    if re.search(r"\d", text) and (cause := missing_hex_prefix(text)) and len(text) in (4, 8, 16):
        return cause
    if re.fullmatch(r"\([\d.,]++\)|[\d.,]++-", text):
        return f"{quote(text)} is no number. {NEGATIVE_MEND}"
    if re.fullmatch(r"[+-]?[\d.]++/[\d.]++", text):
        return f"{quote(text)} is no number. Write a fraction as a decimal."
    if re.search(r"\d[\s;,]++[-+.]?\d", text):
        return f"{quote(text)} is not one number. Use one separator throughout; decimal commas need semicolons."
    return f"{quote(text)} is no number. Remove labels and units, write NaN for a gap, and start a note with '#'."
