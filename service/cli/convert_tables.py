"""A conversion's result for a reader, in plain columns: a million rows print quickly, and `awk` reads them."""

from collections.abc import Sequence

from pydantic_core import from_json

from ..client.reading import read_parsed
from ..conversion.report import LossReport
from ..conversion.responses import ConvertedArray, Reports
from ..errors import Bf16CheckError

_COLUMNS = ("Tensor", "Elements", "Inexact", "Overflowed", "Underflowed", "NaN", "Max abs error", "Max rel error")


def print_conversion(body: bytes) -> None:
    """Takes the JSON of a converted array or of a loss report, and prints it as a table."""
    response = _read(body)
    if isinstance(response, Reports):
        _print_reports(response)
    else:
        _print_array(response)


def _read(body: bytes) -> ConvertedArray | Reports:
    try:
        parsed = from_json(body)
        if isinstance(parsed, dict) and "tensors" in parsed:
            return read_parsed(Reports, parsed)
        return read_parsed(ConvertedArray, parsed)
    except ValueError:
        raise Bf16CheckError("The response is no conversion. Is that a bf16check server?") from None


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
    name_width, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        print(name.ljust(name_width), *map(str.rjust, cells, widths), sep="  ")
