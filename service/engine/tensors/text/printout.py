"""Arrays as Python, NumPy, PyTorch, JAX, TensorFlow and Paddle print them, and as C declares them."""

import re
from dataclasses import dataclass, field
from itertools import takewhile

from ....errors import InvalidInput, quote
from ..lazy import MAX_DIMENSIONS, Shape, fitted_shape
from .c_arrays import BRACES, DECLARATION, apply_declaration, plain_literal
from .cells import Cells, named_dtype
from .headings import FRAME_FOOTER, SkippedLines, is_comment, is_heading
from .lines import Line, Lines
from .spelling import NEGATIVE_MEND, NUMBER, no_number

_CALL = r"(?:\w{1,20}\.)?(?:[Aa]rray|[Tt]ensor|matrix|b?float\d\d|u?int\d\d?)\("
_FIRST_NUMBER = rf"['\"]?(?i:{NUMBER})(?![A-Za-z])"
_LIST = rf"(?!{FRAME_FOOTER})\[[\s\[(]{{0,999}}+(?:{_FIRST_NUMBER}|\]|\[|\.\.\.|{_CALL})"
# Without a comma in it, or as one cell of a table, it is an accountant's negative number.
_TUPLE = rf"\((?=[^(),]*+,[^()]*+(?!\)[;\t])|\s*+[(\[])[\s\[(]{{0,999}}+(?:{_FIRST_NUMBER}|{_CALL})"
_LABEL = r"[A-Za-z_][\w. ]{0,60}+[=:][ \t]*+"
# Above the numbers, a line such as "shape: (2, 3)" is a title.
_SHAPE_TITLE = rf"(?:{_LABEL}\(|(?=[\w. ]{{0,60}}(?i:shape|size)){_LABEL}\[)[\d, ]*+[)\]][ \t]*+\n\s*+[^#/`]"
_START = re.compile(
    rf"^[ \t]*+(?:Out\[\d+\]:[ \t]*+)?(?!{_SHAPE_TITLE})"
    rf"(?:(?:{_LABEL})?(?={_CALL}|{_LIST}|{_TUPLE})|(?P<declaration>{DECLARATION})?(?={BRACES}))",
    re.MULTILINE,
)
_PLAIN = r"-?\d++\.?\d*+(?:e[+-]\d++)?(?=[\s,\])}])"
_TOKEN = re.compile(
    r"(?P<keyword>dtype|shape|size|device|place|requires_grad|grad_fn|stop_gradient|weak_type)"
    r"=(?P<setting>\([\d, ]{0,999}+\)|\[[\d, ]{0,999}+\]|[^\s,()]++(?:\([\w:]*+\))?)"
    rf"|(?P<opening>[\[({{]|{_CALL})|(?P<closing>[\])}}])|(?P<comma>,)|(?P<newline>\n)"
    r"|(?P<comment>(?:# |#endif|//|```).*|/\*(?s:.*?)(?:\*/|\Z))|(?P<semicolon>;(?=\s|\Z))"
    rf"|(?P<run>{_PLAIN}(?:(?:, *+{_PLAIN}){{2,999}}+|(?: ++{_PLAIN}){{2,999}}+))"
    r"|(?P<cell>(?:[^\s,\[\])}/]++|/(?![/*]))++)"
)
_CLOSING = {"[": "]", "(": ")", "{": "}"}
_FOUR_DECIMALS = re.compile(r"\.\d{4}(?!\d)")


def find_printout(text: str) -> re.Match[str] | None:
    """Finds the first array. The match holds what stands before its bracket or call on that line, such as `name =`."""
    return _START.search(text) if any(opening in text for opening in _CLOSING) else None


def read_printout(text: str, start: re.Match[str]) -> Cells:
    """Takes text and the start of the array in it, and gives its cells.

    Several printouts of one shape, one below the other, are the rows of one array.
    """
    first_line = text.count("\n", 0, start.start()) + 1
    reader = _Reader(first_line + start[0].count("\n"))
    for line in takewhile(lambda line: line.number < first_line, Lines(text)):
        if line.text.strip():
            _require_heading(line)
            reader.skipped.add(line)
    try:
        cells = reader.read(text, start.end())
        if start["declaration"]:
            apply_declaration(start["declaration"], cells)
    except InvalidInput as error:
        raise InvalidInput(f"Line {reader.line}: {error}") from None
    cells.warnings += reader.skipped.warnings()
    if "tensor(" in text and _FOUR_DECIMALS.search(text):
        cells.warnings.append("PyTorch prints four decimals, so these values were rounded already. Save the tensor.")
    return cells


def _require_heading(line: Line) -> None:
    spaced = Line(line.number, line.text.replace(",", " ").replace(";", " "))
    # A lone value above a printout may have been meant as a part of it.
    if not (is_comment(line.text) or is_heading(spaced, None, table_width=1)):
        raise InvalidInput(f"Line {line.number}: {quote(line.text)} holds numbers outside the brackets.")


@dataclass
class _Level:
    """An open bracket or call."""

    opening: str
    items: int = 0
    item_shape: Shape = ()
    after_comma: bool = False
    uses_commas: bool | None = None

    @property
    def is_call(self) -> bool:
        return len(self.opening) > 1


@dataclass
class _Reader:
    line: int
    skipped: SkippedLines = field(default_factory=SkippedLines)
    cells: Cells = field(default_factory=Cells)
    levels: list[_Level] = field(default_factory=lambda: [_Level("")])
    printed_shape: list[int] | None = None
    dtypes: set[str | None] = field(default_factory=set)

    def read(self, text: str, start: int) -> Cells:
        self.cells.start_line(self.line)
        for token in _TOKEN.finditer(text, start, len(text.rstrip())):
            match token.lastgroup:
                case "cell":
                    self._cell(token[0])
                case "run":
                    self._run(token[0])
                case "comma":
                    self._comma()
                case "opening":
                    self._open(token[0])
                case "closing":
                    self._close(token[0])
                case "setting":
                    self._keyword(token["keyword"], token["setting"])
                case "comment":
                    self.skipped.add(Line(self.line, token[0]))
                    self._pass_lines(token[0].count("\n"))
                case "newline":
                    self._pass_lines(1)
                case "semicolon" if len(self.levels) > 1:
                    self._cell(token[0])
        return self._finish()

    def _pass_lines(self, count: int) -> None:
        self.line += count
        self.cells.start_line(self.line)

    def _cell(self, text: str) -> None:
        if "..." in text:
            raise InvalidInput(no_number(text))
        if len(self.levels) == 1:
            raise InvalidInput(f"{quote(text)} stands outside the brackets. Remove it, or start a note with '# '.")
        self._add(())
        self.cells.add(plain_literal(text))

    def _run(self, text: str) -> None:
        """Takes several plain numbers at once, which is much quicker. Only the first two can be out of place."""
        first, second, *rest = text.replace(",", " ").split()
        self._cell(first)
        if "," in text:
            self._comma()
        self._cell(second)
        self.levels[-1].items += len(rest)
        for cell in rest:
            self.cells.add(cell)

    def _comma(self) -> None:
        level = self.levels[-1]
        if level.opening in _CLOSING and (level.after_comma or not level.items):
            raise InvalidInput(no_number(""))
        level.after_comma = True

    def _open(self, opening: str) -> None:
        if len(self.levels) > MAX_DIMENSIONS:
            raise InvalidInput(f"the array is nested too deeply. It has at most {MAX_DIMENSIONS} levels.")
        self.levels.append(_Level(opening))

    def _close(self, closing: str) -> None:
        level = self.levels.pop()
        if _CLOSING.get(level.opening[-1:]) != closing:
            raise InvalidInput(f"'{closing}' closes nothing. Is the start of the printout missing?")
        if level.is_call and level.items != 1:
            raise InvalidInput(f"{quote(level.opening)} has to hold one array, and holds {level.items} things.")
        only_groups = level.opening == "(" and level.items == 1 and not level.after_comma
        if only_groups and not level.item_shape:
            raise InvalidInput(f"a number stands alone in parentheses. {NEGATIVE_MEND}")
        self._add(level.item_shape if level.is_call or only_groups else (level.items, *level.item_shape))

    def _add(self, shape: Shape) -> None:
        level = self.levels[-1]
        if level.items and not level.is_call:
            if shape != level.item_shape:
                raise InvalidInput(f"the array is ragged: shape {list(shape)} follows shape {list(level.item_shape)}.")
            if level.uses_commas not in (None, level.after_comma):
                raise InvalidInput("some items have commas between them and some none. Write decimal points.")
            level.uses_commas = level.after_comma
        level.items += 1
        level.item_shape, level.after_comma = shape, False

    def _keyword(self, keyword: str, setting: str) -> None:
        if self.levels[-1].opening in _CLOSING:
            raise InvalidInput(f"a bracket is not closed before '{keyword}='.")
        if keyword == "dtype":
            self.dtypes.add(named_dtype(setting))
        elif keyword in ("shape", "size"):
            self.printed_shape = [int(length) for length in re.findall(r"[0-9]{1,20}", setting)]

    def _finish(self) -> Cells:
        top, *still_open = self.levels
        if still_open:
            raise InvalidInput(f"{quote(still_open[-1].opening)} is never closed. Is the end cut off?")
        self.cells.shape = top.item_shape if top.items == 1 else (top.items, *top.item_shape)
        # An empty array prints as [] whatever its shape, which then stands beside it.
        is_printed = self.printed_shape is not None and self.cells.shape == (0,)
        self.cells.shape = fitted_shape(self.printed_shape or () if is_printed else self.cells.shape, self.cells.count)
        self.cells.dtype = self.dtypes.pop() if len(self.dtypes) == 1 else None
        return self.cells
