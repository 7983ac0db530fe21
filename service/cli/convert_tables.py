"""A conversion's answer for a reader, in plain columns: a million rows print quickly, and `awk` reads them."""

from collections.abc import Sequence

from pydantic import TypeAdapter, ValidationError

from ..conversion.report import LossReport
from ..conversion.responses import ConvertedArray, Reports
from ..errors import Bf16CheckError

_COLUMNS = ("Tensor", "Elements", "Inexact", "Overflowed", "Underflowed", "NaN", "Max abs error", "Max rel error")


def print_answer(body: bytes) -> None:
    try:
        answer: ConvertedArray | Reports = TypeAdapter(ConvertedArray | Reports).validate_json(body)
    except ValidationError:
        raise Bf16CheckError("The answer is no conversion. Is that a bf16check server?") from None
    if isinstance(answer, Reports):
        _print_reports(answer)
    else:
        _print_array(answer)


def _print_array(array: ConvertedArray) -> None:
    _print_columns([("Bits", array.dtype), *zip(array.hex, map(repr, array.values), strict=True)])
    report = array.report
    print(
        f"\nShape {array.shape}: {report.inexact} inexact, {report.overflowed} overflowed, "
        f"{report.underflowed} underflowed, {report.nan} NaN. "
        f"Largest error {report.max_abs_error:.3g}, relative {report.max_rel_error:.3g}."
    )


def _print_reports(reports: Reports) -> None:
    rows = [_row(name, report) for name, report in reports.tensors.items()]
    _print_columns([_COLUMNS, *rows, _row(f"All, as {reports.dtype}", reports.report)])
    if reports.passed_through:
        print(f"\nNot converted: {', '.join(map(_printable, reports.passed_through))}")


def _row(name: str, report: LossReport) -> Sequence[str]:
    counts = (report.elements, report.inexact, report.overflowed, report.underflowed, report.nan)
    return _printable(name), *map(str, counts), f"{report.max_abs_error:.3g}", f"{report.max_rel_error:.3g}"


def _printable(name: str) -> str:
    """A name from a file must not steer the terminal."""
    return name if name.isprintable() else ascii(name)


def _print_columns(rows: Sequence[Sequence[str]]) -> None:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        print(name.ljust(first), *map(str.rjust, cells, others), sep="  ")
