"""A conversion's result for a reader, in plain columns: a million rows print quickly, and `awk` reads them."""

from collections.abc import Sequence
from pathlib import Path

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
    title = f"{array.dtype} × scale" if array.scales else array.dtype
    _print_columns([("Bits", title), *zip(array.hex, map(repr, array.values), strict=True)])
    if scales := array.scales:
        divisor = "" if scales.global_divisor is None else f", each over {scales.global_divisor!r}"
        print(f"\nScales, {scales.dtype} {scales.shape}: {', '.join(map(repr, scales.values))}{divisor}")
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


def print_model(reports: Reports, out: Path | None, lists_all: bool) -> None:
    """Prints the report of a model, which has too many tensors to list them all unasked."""
    if lists_all:
        _print_reports(reports)
    else:
        rows = [_row(each.name, reports.tensors[each.name]) for each in reports.worst]
        errors = [f"{each.relative_error:.3g}" for each in reports.worst]
        total = _row(f"All {len(reports.tensors)}, as {reports.dtype}", reports.report)
        header = ("Tensors that suffer most", *_COLUMNS[1:], "Error of norm")
        _print_columns([header, *((*row, error) for row, error in zip(rows, errors, strict=True)), (*total, "")])
    counts = f"{len(reports.dequantised)} dequantised, and {len(reports.passed_through)} left as they are"
    print(f"\n{len(reports.tensors)} tensors converted, {counts}.", end=" ")
    print(f"Wrote {_printable(str(out))}." if out else "Nothing was written: name a folder with -o.")


def _row(name: str, report: LossReport) -> Sequence[str]:
    counts = (report.elements, report.inexact, report.overflowed, report.underflowed, report.nan)
    return _printable(name), *map(str, counts), f"{report.max_abs_error:.3g}", f"{report.max_rel_error:.3g}"


def _printable(name: str) -> str:
    """A name from a file must not steer the terminal."""
    return name if name.isprintable() else ascii(name)


def _print_columns(rows: Sequence[Sequence[str]]) -> None:
    name_width, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        print("  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]).rstrip())
