"""Titles, headers and comments: which lines may be skipped, and how the caller is told."""

import re

from ....errors import quote

_MOST_QUOTED = 5

NUMBER = r"[+-]?(?:0x[0-9a-f]++|(?:\d|\.\d)[\d.]*+(?:e[+-]?\d++)?|nan|inf(?:inity)?)"
_SPREADSHEET_ERROR = r"#(?:N/A|[A-Z/0]{3,8}[!?])"
_COMMENT = re.compile(rf"\s*+(?!{_SPREADSHEET_ERROR})(?:#|//|```|>>>|In \[\d+\]:)")
_DATE_OR_TIME = r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?:T\S*)?$|\d{1,2}:\d\d"
# Also what was meant as a value: a damaged number, an amount of money, the marks of a gap.
_VALUE = re.compile(
    rf"(?!{_DATE_OR_TIME})[-+$€£(\[]{{0,3}}\.?\d\S*+|{NUMBER}|{_SPREADSHEET_ERROR}|n/?a|<na>|null|none|\.\.\.",
    re.IGNORECASE,
)


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def holds_a_value(cells: list[str]) -> bool:
    return any(map(_VALUE.fullmatch, cells))


def is_heading(cells: list[str], table_width: int) -> bool:
    """Whether a line above the numbers is a title or a header, rather than a damaged first row."""
    are_values = [_VALUE.fullmatch(cell) is not None for cell in cells if cell]
    values, words = are_values.count(True), are_values.count(False)
    if values == 0 or words > values:
        return True
    # "Layer 3" is a title, but "about 0.3" and a label before a row's worth of cells are not.
    has_fraction = any("." in cell and _VALUE.fullmatch(cell) for cell in cells)
    return words == values and not (are_values[0] or has_fraction or len(are_values) == table_width)


def skip_warnings(skipped: list[tuple[int, str]]) -> list[str]:
    """Takes the number and the text of each skipped line, and gives the warnings."""
    warnings = [f"Skipped line {number}: {quote(line)}." for number, line in skipped[:_MOST_QUOTED]]
    if rest := skipped[_MOST_QUOTED:]:
        warnings.append(f"Skipped {len(rest)} more such lines, from line {rest[0][0]} to line {rest[-1][0]}.")
    return warnings
