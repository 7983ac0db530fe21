"""Arrays as Python, NumPy, PyTorch, JAX, TensorFlow and Paddle print them."""

import re
from dataclasses import dataclass, field

from ....errors import InvalidInput, quote
from ..lazy import MAX_DIMENSIONS, Shape, fitted_shape
from .cells import Cells, no_number
from .headings import NUMBER, is_comment, is_heading, skip_warnings

_CALL = r"(?:\w{1,20}\.)?(?:[Aa]rray|[Tt]ensor|matrix|b?float\d\d|u?int\d\d?)\("
_START = re.compile(
    rf"^[ \t]*+(?:Out\[\d+\]:[ \t]*+)?(?:[A-Za-z_][\w. ]{{0,60}}+[=:][ \t]*+)?"
    rf"(?={_CALL}|\[[\s\[]{{0,999}}+(?:['\"]?(?i:{NUMBER})(?![A-Za-z])|\]|\[|\.\.\.|{_CALL}))",
    re.MULTILINE,
)
_TOKEN = re.compile(
    r"(?P<keyword>dtype|shape|size|device|place|requires_grad|grad_fn|stop_gradient|weak_type)"
    r"=(?P<setting>\([\d, ]*+\)|\[[\d, ]*+\]|[^\s,()]++(?:\([\w:]*+\))?)"
    rf"|(?P<opening>\[|{_CALL})|(?P<closing>[\])])|(?P<comma>,)|(?P<newline>\n)|(?P<comment>(?:# |```).*)"
    r"|(?P<cell>[^\s,\[\])]++)"
)
_DTYPE = re.compile(r"\b(?:bfloat16|float(?:16|32|64)|u?int(?:8|16|32|64))\b")
_FOUR_DECIMALS = re.compile(r"\.\d{4}(?!\d)")


def find_printout(text: str) -> int | None:
    """Where the first bracket or call stands, past any title and `name =`."""
    found = _START.search(text) if "[" in text or "(" in text else None
    return found.end() if found else None


def read_printout(text: str, start: int) -> Cells:
    """Takes text with a printed array at `start`, and gives its cells.

    Several printouts of one shape, one below the other, are the rows of one array.
    """
    *above, _ = text[:start].split("\n")
    reader = _Reader(len(above) + 1, skipped=[(number, line) for number, line in enumerate(above, 1) if line.strip()])
    for number, line in reader.skipped:
        if not (is_comment(line) or is_heading(re.split(r"[\s,;]+", line), 0)):
            raise InvalidInput(f"Line {number}: {quote(line)} holds numbers outside the brackets.")
    try:
        cells = reader.read(text, start)
    except InvalidInput as error:
        raise InvalidInput(f"Line {reader.line}: {error}") from None
    cells.warnings += skip_warnings(reader.skipped)
    if "tensor(" in text and _FOUR_DECIMALS.search(text):
        cells.warnings.append("PyTorch prints four decimals, so these values were rounded already. Save the tensor.")
    return cells


@dataclass
class _Level:
    """An open bracket or call."""

    opening: str
    items: int = 0
    item_shape: Shape = ()
    after_comma: bool = False
    uses_commas: bool | None = None


@dataclass
class _Reader:
    line: int
    skipped: list[tuple[int, str]]
    cells: Cells = field(default_factory=Cells)
    levels: list[_Level] = field(default_factory=lambda: [_Level("")])
    printed_shape: list[int] | None = None
    dtypes: set[str | None] = field(default_factory=set)

    def read(self, text: str, start: int) -> Cells:
        self.cells.start_line(self.line)
        for token in _TOKEN.finditer(text.rstrip(), start):
            match token.lastgroup:
                case "cell":
                    self._cell(token[0])
                case "comma":
                    self._comma()
                case "opening":
                    self._open(token[0])
                case "closing":
                    self._close(token[0])
                case "setting":
                    self._keyword(token["keyword"], token["setting"])
                case "comment":
                    self.skipped.append((self.line, token[0]))
                case _:
                    self.line += 1
                    self.cells.start_line(self.line)
        return self._finish()

    def _cell(self, text: str) -> None:
        if "..." in text:
            raise InvalidInput(no_number(text))
        if len(self.levels) == 1:
            raise InvalidInput(f"{quote(text)} stands outside the brackets. Remove it, or start a note with '# '.")
        self._add(())
        self.cells.texts.append(text)

    def _comma(self) -> None:
        level = self.levels[-1]
        if level.opening == "[" and (level.after_comma or not level.items):
            raise InvalidInput(no_number(""))
        level.after_comma = True

    def _open(self, opening: str) -> None:
        if len(self.levels) > MAX_DIMENSIONS:
            raise InvalidInput(f"the array is nested too deeply. It has at most {MAX_DIMENSIONS} levels.")
        self.levels.append(_Level(opening))

    def _close(self, closing: str) -> None:
        level = self.levels.pop()
        if level.opening[-1:] + closing not in ("[]", "()"):
            raise InvalidInput(f"'{closing}' closes nothing. Is the start of the printout missing?")
        if closing == ")" and level.items != 1:
            raise InvalidInput(f"{quote(level.opening)} has to hold one array, and holds {level.items} things.")
        self._add(level.item_shape if closing == ")" else (level.items, *level.item_shape))

    def _add(self, shape: Shape) -> None:
        level = self.levels[-1]
        if level.items and level.opening[-1:] != "(":
            if shape != level.item_shape:
                raise InvalidInput(f"the array is ragged: shape {list(shape)} follows shape {list(level.item_shape)}.")
            if level.uses_commas not in (None, level.after_comma):
                raise InvalidInput("some items have commas between them and some none. Write decimal points.")
            level.uses_commas = level.after_comma
        level.items += 1
        level.item_shape, level.after_comma = shape, False

    def _keyword(self, keyword: str, setting: str) -> None:
        if self.levels[-1].opening == "[":
            raise InvalidInput(f"a bracket is not closed before '{keyword}='.")
        if keyword == "dtype":
            self.dtypes.add(named[0] if (named := _DTYPE.search(setting)) else None)
        elif keyword in ("shape", "size"):
            self.printed_shape = [int(length) for length in re.findall(r"[0-9]{1,20}", setting)]

    def _finish(self) -> Cells:
        top, *still_open = self.levels
        if still_open:
            raise InvalidInput(f"{quote(still_open[-1].opening)} is never closed. Is the end cut off?")
        self.cells.shape = top.item_shape if top.items == 1 else (top.items, *top.item_shape)
        # An empty array prints as [] whatever its shape, which then stands beside it.
        is_printed = self.printed_shape is not None and self.cells.shape == (0,)
        self.cells.shape = fitted_shape(
            self.printed_shape or () if is_printed else self.cells.shape, len(self.cells.texts)
        )
        self.cells.dtype = self.dtypes.pop() if len(self.dtypes) == 1 else None
        return self.cells
