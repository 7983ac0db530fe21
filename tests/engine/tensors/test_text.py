import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from bf16check import InvalidInput
from bf16check.engine.tensors.lazy import LazyTensor
from bf16check.engine.tensors.text import read_plain_list, read_text, write_text

TABLE = [[1.5, -2.0, 0.003], [1234.5, 5.0, 6.25]]
PRINTED_ROWS = "0     1.5 -2  0.003\n1  1234.5  5  6.250"

QUIET_SPELLINGS = {
    "commas": "1.5,-2,3e-3\n1234.5,5,6.25\n",
    "commas and spaces": " 1.5, -2, 0.003\n 1234.5, +5, 6.25",
    "commas and tabs": "1.5,\t-2,\t0.003\n1234.5,\t5,\t6.25",
    "tabs": "1.5\t-2\t3.00E-03\n1234.5\t5\t6.25\n",
    "aligned": "     1.5   -2   .003\n  1234.5    5.  6.25  \n",
    "semicolons": "1.5;-2;0.003\n1234.5;5;6.25",
    "decimal commas": "1,5;-2;0,003\n1234,5;5;6,25",
    "decimal commas and tabs": "1,5\t-2\t3E-3\n1234,5\t5\t6,25",
    "quoted decimal commas": '"1,5",-2,"0,003"\n"1234,5",5,"6,25"',
    "spaced thousands": "1,5;\N{MINUS SIGN}2;0,003\n1\N{NARROW NO-BREAK SPACE}234,5;5;6,25",
    "full-width digits": "\uff11\uff0e\uff15\uff0c-2,0.003\n1234.5,5,6.25",
    "Swiss thousands": "1.5;-2;0.003\n1'234.5;5;6.25",
    "CRLF and blank rows": "\r\n1.5,-2,0.003\r\n\r\n1234.5,5,6.25\r\n,,\r\n",
    "CR": "1.5,-2,0.003\r1234.5,5,6.25\r",
    "quotes": '"1.5","-2","0.003"\n"1234.5", "5", "6.25"\n',
    "margins": ",,,,\n,1.5,-2,0.003,\n,1234.5,5,6.25,\n",
    "C initialiser rows": "1.5, -2, 0.003,\n1234.5, 5, 6.25",
    "NumPy str": "[[ 1.5000e+00 -2.0000e+00  3.0000e-03]\n [ 1.2345e+03  5.0000e+00  6.2500e+00]]",
    "NumPy repr": "array([[1.5, -2., 0.003],\n       [1234.5, 5., 6.25]], shape=(2, 3))",
    "assignment": "w = np.array([[1.5, -2, 0.003], [1234.5, 5, 6.25],])",
    "NumPy scalars": "[[np.float64(1.5), np.float64(-2.0), 0.003], [1234.5, np.int64(5), 6.25]]",
    "rows printed in turn": "[1.5, -2, 0.003]\n[1234.5, 5, 6.25]\n",
    "PyTorch": "tensor([[1.5, -2., 0.003],\n [1234.5, 5., 6.25]], device='cuda:0', grad_fn=<AddBackward0>)",
    "tuples": "((1.5, -2, 0.003), (1234.5, 5, 6.25))",
    "tuples in a call": "np.array([(1.5, -2, 0.003),\n (1234.5, 5, 6.25,)])",
    "C": "static const double w[][3] =\n{\n  {1.5f, -2L, 3e-3},\n  {1234.5F, 5u, 625e-2f},\n};\n",
    "C, flat": "double w[2][3] = {1.5, -2., 0.003, 1234.5, 5f, 6.25};",
    "C rows with suffixes": "1.5f, -2.f, 0.003,\n1234.5f, 5.0f, 6.25f,",
    "hex floats": f"0x1.8p+0 -0x1P1 {(0.003).hex()}\n1234.5 0x5p0f 0x6.4",
    "JAX": "Out[3]: Array([[1.5, -2., 0.003], [1234.5, 5., 6.25]], dtype=float64, weak_type=True)",
    "TensorFlow": "tf.Tensor(\n[[1.5 -2. 0.003]\n [1234.5 5. 6.25]], shape=(2, 3), dtype=float64)",
    "Paddle": "Tensor(shape=[2, 3], dtype=float64, place=Place(gpu:0), stop_gradient=True,\n"
    "       [[1.5, -2., 0.003],\n        [1234.5, 5., 6.25]])",
}


@pytest.mark.parametrize("text", QUIET_SPELLINGS.values(), ids=QUIET_SPELLINGS)
def test_each_spelling_reads_like_the_clean_table(text):
    array, warnings = read_text(text, None)
    assert (array.tolist(), warnings) == (TABLE, [])


@pytest.mark.parametrize(
    ("text", "warnings"),
    [
        ("Layer 3\n\nx,y,z\n1.5,-2,0.003\n1234.5,5,6.25", ["line 1: 'Layer 3'", "line 3: 'x,y,z'"]),
        ("Run 7 of layer 3\n2024-05-01\n1.5 -2 0.003\n1234.5 5 6.25", ["line 1", "line 2"]),
        ('sep=;\n"a; b";c;d\n1,5;-2;0,003\n1234,5;5;6,25', ["line 1", "line 2"]),
        ("# 2 3\n1.5 -2 0.003\n# more\n1234.5 5 6.25\n# end", ["line 1", "line 3", "line 5"]),
        ("x,y,z\n-,-,-\n1.5,-2,0.003\n1234.5,5,6.25", ["line 1", "line 2"]),
        ("```csv\n1.5,-2,0.003\n1234.5,5,6.25\n```", ["line 1", "line 4"]),
        ("```\n[[1.5, -2, 0.003],  # first\n [1234.5, 5, 6.25]]\n```", ["line 1", "line 2: '# first'", "line 4"]),
        ("1.5,-2,0.003\n,,\n1234.5,5,6.25", ["line 2: ',,'"]),
        ("#\n" * 9 + "1.5,-2,0.003\n1234.5,5,6.25", ["line"] * 5 + ["4 more such lines, from line 6 to line 9"]),
        (",0,1,2\n0,1.5,-2,0.003\n1,1234.5,5,6.25", ["line 1", "first column"]),
        ('"","a","b","c"\n"1",1.5,-2,0.003\n"2",1234.5,5,6.25', ["line 1", "first column"]),
        (",a,b,c\n7,1.5,-2,0.003\n3,1234.5,5,6.25", ["line 1", "first column"]),
        ("Unnamed: 0,a,b,c\n0,1.5,-2,0.003\n1,1234.5,5,6.25", ["line 1", "first column"]),
        (",a,b,c\n-,m,s,g\n0.0,1.5,-2,0.003\n1.0,1234.5,5,6.25", ["line 1", "line 2", "first column"]),
        (f"        0  1      2\n{PRINTED_ROWS}", ["line 1", "first column", "few digits"]),
        (f"  layer a  b      c\n{PRINTED_ROWS}", ["line 1", "first column", "few digits"]),
        (f"a  b      c\n{PRINTED_ROWS}", ["line 1", "first column", "few digits"]),
        (f"        a  b      c\nstep\n{PRINTED_ROWS}", ["line 1", "line 2", "first column", "few digits"]),
        (
            'day,a,b,note,c\n2024-05-01,1.5,-2,,0.003\n2024-05-02,1234.5,5,"ok, 2",6.25',
            ["line 1", "only text: 1 ('2024-05-01'), 4 ('')"],
        ),
        ("w1;1,5;-2;0,003\nw2;1234,5;5;6,25", ["only text: 1 ('w1')"]),
        ("shape: (2, 3)\n1.5 -2 0.003\n1234.5 5 6.25", ["line 1"]),
        ("shape = (2, 3)\n[[1.5, -2, 0.003], [1234.5, 5, 6.25]]", ["line 1"]),
        ("#pragma once\n{{1.5, -2, 0.003}, // a\n{1234.5, 5/* b */, 6.25}}", ["line 1", "'// a'", "'/* b */'"]),
        ('1.5,-2,0.003\n"1,234.5",5,6.25', ["Line 2: ',' was read as standing between thousands"]),
        ("1,5;-2;0,003\n1.234,5;5;6,25", ["Line 2: '.' was read as standing between thousands"]),
        (">>> torch.tensor([[1, 2]])\ntensor([[1.5, -2, 0.003], [1234.5, 5, 6.25]])", ["line 1"]),
        (
            "Parameter containing:\ntensor([[1.5000, -2.0000, 0.0030],\n [1234.5000, 5, 6.25]], requires_grad=True)",
            ["line 1", "four decimals"],
        ),
    ],
)
def test_what_is_skipped_or_assumed_is_told(text, warnings):
    array, told = read_text(text, None)
    assert array.tolist() == TABLE
    assert len(told) == len(warnings)
    assert all(part in warning for part, warning in zip(warnings, told, strict=True))


@pytest.mark.parametrize(
    ("text", "values", "warning"),
    [
        ("1,5\n2,25", [[1, 5], [2, 25]], "decimal mark"),
        ("1,5", [1, 5], "'1,5' was read as two numbers"),
        ("1.234,5", [1.234, 5], "'1.234,5' was read as two numbers"),
        ("2, 0,5, 1,5", [2, 0, 5, 1, 5], "'0,5' was read as two numbers"),
        ("1.000;2.000", [1, 2], "the point in '1.000' was read as a decimal mark"),
        ("1.000.000;2.000", [1e6, 2000], "'.' was read as standing between thousands"),
        ("0,1\n0.5,2.5", [[0, 1], [0.5, 2.5]], "header=False"),
        ("0\n0.5\n2.5", [0, 0.5, 2.5], "header=False"),
    ],
)
def test_a_table_that_may_mean_something_else_is_read_with_a_warning(text, values, warning):
    array, [told] = read_text(text, None)
    assert array.tolist() == values
    assert warning in told


@pytest.mark.parametrize("text", ["1, 5", "1,5,2", "0.5,1", "0\n1\n2", "0.125;2.000", "1 0.5\n2 0.25"])
def test_what_is_clear_gets_no_warning(text):
    assert read_text(text, None)[1] == []


@pytest.mark.parametrize("rows", ["1.5\n2", "1.5 2", "1.5 2 3\n4 5 6"])
@pytest.mark.parametrize(
    "title", ["Layer 3", "3 layers", "Epoch 3, loss 0.25", "lr 0.001\n", 'Report\n""', 'Report\n""\nweight', "  Data"]
)
def test_a_title_changes_no_number(title, rows):
    array, warnings = read_text(f"{title}\n{rows}", None)
    assert array.tolist() == read_text(rows, None)[0].tolist()
    assert len(warnings) == len(title.splitlines())


@pytest.mark.parametrize("above", ["", "a b c\n", "Run one\n", "   x  y\n"])
@pytest.mark.parametrize("rows", ["0 10 2\n1 20 3", "0 1.5 2.5\n1 3.5 4.5", "1 2 3\n0 10 2"])
def test_a_first_column_that_only_counts_is_kept(above, rows):
    assert read_text(above + rows, None)[0].shape == (2, 3)


def test_a_first_column_that_may_be_an_index_is_kept_with_a_warning():
    array, [_, told] = read_text("a\n0     1.5\n1  1234.5", None)
    assert (array.tolist(), "data frame's index" in told) == ([[0, 1.5], [1, 1234.5]], True)


@pytest.mark.parametrize("text", ["3f80", "4000 3F80", "ffff\n0x3f80"])
def test_bits_in_hex_without_0x_are_told_so(text):
    with pytest.raises(InvalidInput, match=r"Line 1: .* needs 0x in front"):
        read_text(text, None, are_bits=True)


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        ("1\n2\n\n3", None, np.array([1.0, 2, 3])),
        ("1,5;\n2,25;", None, np.array([1.5, 2.25])),
        ("1,250;2,500", None, np.array([1.25, 2.5])),
        ("-0 nan -Inf \N{INFINITY}", None, np.array([-0.0, np.nan, -np.inf, np.inf])),
        ("0x3c00, 0XC000", "float16", np.float16([1, -2])),
        ("0.1", "float32", np.float32([0.1])),
        (f"{2**60 + 1} -3", None, np.array([2**60 + 1, -3])),
        (f"{2**64 - 1}", None, np.uint64([2**64 - 1])),
        ("array([0.1], dtype=float16)", None, np.float16([0.1])),
        ("float x[3] = {0.1, 2.5f, -INFINITY};", None, np.float32([0.1, 2.5, -np.inf])),
        ("std::vector<double> x{0.1, 0.1f};", None, np.array([0.1, np.float32(0.1)])),
        ("uint16_t x[] = {0x3c00u, 0xC000};", "float16", np.float16([1, -2])),
        ("uint16_t x[] = {15360};", None, np.uint16([15360])),
        ("(1.5,)", None, np.array([1.5])),
        ("4    0.1\n2    2.5\nName: a, dtype: float32\n>>> ", None, np.float32([0.1, 2.5])),
        ("1 2\n3 4\n", "int8", np.int8([[1, 2], [3, 4]])),
        ("tensor(2.5)", None, np.array(2.5)),
        ("tensor([], size=(0, 3))", None, np.zeros((0, 3))),
        ("[[[1]\n  [2]]\n\n [[3]\n  [4]]]", None, np.arange(1.0, 5).reshape(2, 2, 1)),
    ],
)
def test_dtypes_and_shapes(text, dtype, expected):
    array, _ = read_text(text, dtype)
    assert (array.dtype, array.shape, array.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "empty"),
        ("name\nsize", "no row of numbers"),
        ("abc", "Line 1: 'abc' is no number"),
        ("1,2,3\n4,,6", "Line 2: a cell is empty"),
        ("1,2,3\n\n4,5,", "Line 3: a cell is empty"),
        (",2,3\n4,5,6", "Line 1: a cell is empty"),
        ('1\n""\n3', "Line 2: a cell is empty"),
        ('""\n2', "Line 1: a cell is empty"),
        ('1\n""', "Line 2: a cell is empty"),
        ("x,y\n1,\n2,", "Line 2: a cell is empty"),
        ("x,y", "no row of numbers"),
        ("about 0.3\n2", "Line 1: 'about' is no number"),
        ("1\n(1.5)", "Line 2: .* minus in front"),
        ('// note\n{"values": [1]}', "Line 2: a JSON object has to stand alone"),
        ("1\t\t3", "Line 1: a cell is empty"),
        ("1 2 3\n4 5", "Line 2: this row has 2 cells, but line 1 has 3"),
        ("x,y\n1,2\n3,four", "Line 3: 'four' is no number"),
        ("one,2\n3,4", "Line 1: 'one' is no number"),
        ("N/A,N/A\n3,4", "Line 1: 'N/A' is no number"),
        ("1.5kg\n2", "Line 1: '1.5kg' is no number"),
        ("1\n#DIV/0!\n3", "Line 2: '#DIV/0!' is no number"),
        ("1\n2\nTotal", "Line 3: 'Total' is no number"),
        ("name,x\na,1", "Line 2: 'a' is no number"),
        ("50%", "Line 1: '50%' is no number"),
        ("1.52.5", "Line 1: '1.52.5' is no number"),
        ("1e999", "Line 1: '1e999' is beyond the range"),
        ("1,5 2,5", "Line 1: '5 2' is not one number"),
        ("1,5\n2,05", "Line 2: '2,05' may be one number or two"),
        ("1 000", "Line 1: '1 000' may be one number or two"),
        ("1,250\t2,500", "Line 1: the comma in '1,250' may be"),
        ("1,5;2\n3.25;4", "Line 2: '3.25' and '1,5' have different decimal marks"),
        ("0x3f80\n1", "Line 2: '1' stands among hex"),
        ("1\n0x3f80", "Line 2: the bit pattern"),
        ("0x3f800000", "does not fit the 16 bits of bfloat16"),
        ("[0.  1.\n ... 9.]", "Line 2: '...' stands for numbers that were left out"),
        ("1 2 \N{HORIZONTAL ELLIPSIS} 9", "left out"),
        ("[[1, 2],\n [3]]", "Line 2: the array is ragged"),
        ("[1,, 2]", "Line 1: a cell is empty"),
        ("[1,5 2,5]", "commas between them and some none"),
        ("tensor([1,\n 2", "Line 2: '\\[' is never closed"),
        ("[1, 2]]", "closes nothing"),
        ("[1, 2] 3", "'3' stands outside the brackets"),
        ("1 2\n[3 4]", "Line 1: '1 2' holds numbers outside"),
        ("[" * 5000, "nested too deeply"),
        ("1\0,\x002\0", "holds the byte 0x00.*format=raw.*save it as UTF-8"),
        ("x\n1,5\n2\n3,25", "Line 3: .*If '1,5' has a decimal comma"),
        ("2\n1.234,5", "Line 2: .*If '1.234,5' has a decimal comma"),
        ("5 kg\n2", "Line 1: 'kg' is no number"),
        ("x,y\na,1\nb,2\n3,4", "Line 2: 'a' is no number"),
        ("x,y\n1 kg,1\n2 kg,2", "Line 2: '1 kg' is no number"),
        ("x,y\na,1\nb,\nc,3", "Line 3: a cell is empty"),
        ("      0\n0   0.5\n..  ...\n95  1.5\n\n[96 rows x 1 columns]", "Line 3: '...' stands for numbers"),
        ("float x[4] = {1, 2};", r"shape \[4\] holds 4 elements, but there are 2"),
        ("{1.0f,\n 1e39f}", "Line 2: '1.e39f' is beyond the range of float32"),
        ("{1, /* a\nb */ 2]", "Line 2: ']' closes nothing"),
        ("[(1.5), 2]", "minus in front"),
        ("(1,5);2\n3;4", "minus in front"),
        ("0x1p9999", "beyond the range of float64"),
        ("10\n3f", "Line 2: '3f' is no number"),
        ("3f80 4000", "Write 0x3f80"),
        ("1/3", "Write a fraction as a decimal"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_damaged_or_ambiguous_is_refused_with_its_line(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_text(text, None)


@given(arrays(np.float64, array_shapes(max_dims=3, min_side=2)), st.sampled_from([str, repr]))
def test_numpys_own_printouts_read_back(array, printed):
    with np.printoptions(floatmode="unique", linewidth=40):
        read, warnings = read_text(printed(array), None)
    assert (repr(read.tolist()), warnings) == (repr(array.tolist()), [])


@given(st.from_regex(r"-?[0-9]{1,17}(\.[0-9]{1,3})?(e-?[0-9]{1,3})?(,-?[0-9]{1,4}(\.[0-9])?){0,3}", fullmatch=True))
def test_the_quick_way_agrees_with_the_full_reader(text):
    if (quick := read_plain_list(text)) is not None:
        array, warnings = read_text(text, None)
        assert (array.shape, array.tobytes(), warnings) == (quick.shape, quick.tobytes(), [])


def outcome(text):
    try:
        array, warnings = read_text(text, None)
    except InvalidInput as refusal:
        return str(refusal)
    return array.dtype, array.shape, array.tobytes(), warnings


def test_the_size_of_the_pieces_changes_nothing(monkeypatch):
    chance = random.Random(0)
    texts = ["1", "-3", "-0", "2.5", "nan", '"1,5"', "1.000", "1e999", "0x3f80", "", str(2**60 + 1), str(2**63 + 1)]

    def table():
        separator, width = chance.choice([",", ", ", ";", "\t", " "]), chance.randint(1, 5)
        chosen = ["1", "1", *chance.sample(texts, 2)]
        rows = [separator.join(chance.choices(chosen, k=width)) for _ in range(chance.randint(1, 5))]
        rows.insert(chance.randint(0, len(rows)), chance.choice(["", "# note", "7"]))
        return "\n".join(rows)

    tables = [table() for _ in range(500)]
    whole = list(map(outcome, tables))
    for name in ("lines.BLOCK_CHARACTERS", "table.BLOCK_CHARACTERS", "cells.PIECE_CELLS"):
        monkeypatch.setattr(f"bf16check.engine.tensors.text.{name}", 3)
    for text, expected in zip(tables, whole, strict=True):
        # Of two faults, either may be told first.
        assert outcome(text) == expected or {type(expected), type(outcome(text))} == {str}, text


@pytest.mark.parametrize("fault", ["x", "1e999", "1,2"])
def test_a_fault_in_a_later_block_is_told_with_its_line(fault):
    with pytest.raises(InvalidInput, match=r"^Line 30003: "):
        read_text("title\n\n" + "0.12345678\r\n" * 30_000 + fault + "\n1", None)


def test_rows_are_kept_across_blocks():
    array = np.arange(35_000.0).reshape(-1, 7)
    text = b"".join(write_text(LazyTensor.of(array))).decode()
    assert text.startswith("0.0,1.0,2.0,3.0,4.0,5.0,6.0\n7.0,")
    assert np.array_equal(read_text(text, None)[0], array)
