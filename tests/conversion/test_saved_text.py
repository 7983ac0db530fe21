"""One table, as Windows, spreadsheets and editors save it."""

import json
from itertools import product

import numpy as np
import pytest

from bf16check import InvalidInput
from tests.conversion.files import converted

VALUES = [1.5, -2, 0.003, 1234.5, 5, 6.25]
SAMPLES = {
    "CSV": "Größe (µm),b,c\n1.5,-2,0.003\n1234.5,5,6.25\n",
    "German CSV": "sep=;\nBericht;;\n;;\nGröße;b;c\n1,5;-2;0,003\n1.234,5;5;6,25\n;;\n",
    "French CSV": "durée €;b;c\n1,5;-2;3,00E-03\n1\xa0234,5;5;6,25\n",
    "CSV with remarks": '"a","b","c","Remarks"\n"1.5","-2","0.003","geprüft"\n"1,234.5","5","6.25",""\n',
    "tabs": "a\tb\tc\t\n1,5\t-2\t0,003\t\n1234,5\t5\t6,25\t\n",
    "one column": 'Bericht für März\n""\nweight\n' + "".join(f"{value}\n" for value in VALUES),
    "spaces": "Schicht 3\n\n  1.5 -2 0.003 \n  1234.5 5 6.25 \n\n",
    "JSON list": json.dumps(VALUES, indent=1),
    "JSON object": json.dumps({"values": VALUES, "shape": [2.0, 3]}, indent=1),
    "fenced JSON object": f"```json\n// März\n{json.dumps({'values': VALUES})}\n```\n",
}
ENCODINGS = [("", "utf-8"), ("", "windows-1252")]
ENCODINGS += [("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le")]


def values_of(data):
    return json.loads(converted(data, to="float64")[0])["values"]


@pytest.mark.parametrize("text", SAMPLES.values(), ids=SAMPLES)
def test_no_encoding_or_line_end_changes_a_number_or_a_warning(text):
    warnings = converted(text.encode())[1]
    for (mark, encoding), line_end in product(ENCODINGS, ["\n", "\r\n", "\r"]):
        data = (mark + text.replace("\n", line_end)).encode(encoding)
        assert (values_of(data), converted(data)[1]) == (VALUES, warnings), (encoding, line_end)


@pytest.mark.parametrize(("title", "encoding"), [("重み、第一層", "shift-jis"), ("权重", "gbk"), ("Длины", "cp1251")])
def test_a_title_in_another_code_page_changes_no_number(title, encoding):
    assert values_of(f"{title}\n1.5\n-2\n".encode(encoding)) == [1.5, -2]


def test_a_short_row_in_utf8_is_not_taken_for_another_encoding():
    assert values_of("\N{MINUS SIGN}2\n1\N{NARROW NO-BREAK SPACE}000".encode()) == [-2, 1000]


@pytest.mark.parametrize(
    "data",
    [np.float32([1, 2]).tobytes(), np.float32([0.1, 0.2]).tobytes(), b"{\x14\xae?", "1,2".encode("utf-16-le")],
    ids=["zero bytes", "no control character", "like JSON", "UTF-16 without its mark"],
)
def test_raw_bytes_are_told_to_name_their_format(data):
    with pytest.raises(InvalidInput, match="give format=raw") as refusal:
        converted(data)
    assert str(refusal.value).count("format=raw") == 1
