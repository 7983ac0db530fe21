import json
import random

import numpy as np
import pytest
from jsonschema_rs import is_valid

from bf16check import InvalidInput
from bf16check.engine.floats.formats import BFLOAT16, FLOAT16
from bf16check.engine.tensors.json import TENSOR_SCHEMA, parse_json, read_json_tensor, write_json_tensor
from bf16check.engine.tensors.json_syntax import parse_tensors
from bf16check.errors import TooLarge


def read(text, dtype="bfloat16"):
    return read_json_tensor(parse_json(text.encode()), dtype, "X")


@pytest.mark.parametrize(
    ("text", "shape", "bits"),
    [
        ("1", (), [0x3F80]),
        ("\ufeff [[0, -0], [-0.0, 0.33333]]\r\n", (2, 2), [0, 0x8000, 0x8000, 0x3EAB]),
        ('[NaN, Infinity, -Infinity, "nan", "INF", "-Infinity"]', (6,), [0x7FC0, 0x7F80, 0xFF80] * 2),
        ("[[], []]", (2, 0), []),
        ('{"values": [], "shape": [0, 3]}', (0, 3), []),
        ('{"dtype": "BF16", "shape": [2, 1], "values": [1, 2]}', (2, 1), [0x3F80, 0x4000]),
        ('{"bits": [16256.0], "shape": [1.0]}', (1,), [0x3F80]),
        ('{"bits": [[16256, "0x7F81"]]}', (1, 2), [0x3F80, 0x7F81]),
        ('{"dtype": "fp16", "base64": "ADwA\\nQA=="}', (2,), [0x3C00, 0x4000]),
        (f"[0.5, {2**60 + 2**52 + 1}, {-(2**100) - 2**92 - 1}]", (3,), [0x3F00, 0x5D81, 0xF181]),
        (f"[{2**60 + 3 * 2**52 - 1}, {2**60 + 2**52}]", (2,), [0x5D81, 0x5D80]),
    ],
)
def test_each_spelling_gives_its_bits(text, shape, bits):
    array = read(text)
    assert (array.shape, array.view(np.uint16).ravel().tolist()) == (shape, bits)


def test_integers_and_booleans_are_exact():
    assert read(f"[{2**63 - 1}, 2.0, -0]", "int64").tolist() == [2**63 - 1, 2, 0]
    assert read("[true, false, 1]", "bool").tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[1, null]", r"^X: At \[1\], null is no number"),
        ("[[1], [true]]", r"At \[1\]\[0\], true is no number"),
        ('["1.5"]', "without quotes"),
        ('["0x3f80"]', '"bits"'),
        ("[[1, 2], [3]]", r"ragged: \[0\] is a list of 2, but \[1\] is a list of 1"),
        ("[1, [2]]", r"ragged: \[0\] is no list"),
        ("[" * 33 + "]" * 33, "nested too deeply"),
        ("[" * 100_000, "nested too deeply"),
        ("[1,\n 2", "line 2, column 3"),
        ('{"values": [1],\n}', "A comma follows the last item at line 2"),
        ("[1e999]", "beyond the range of float64"),
        ("9" * 350, "beyond the range of float64"),
        ("9" * 5000, "beyond the range of float64"),
        ('{"values": [1], "values": [2]}', "'values' is given twice"),
        ('{"value": [1]}', "Did you mean 'values'"),
        ('{"values": [1], "bits": [1]}', "exactly one"),
        ('{"values": [1], "dtype": "bfloat"}', "Did you mean 'bfloat16'"),
        ('{"values": [1.5], "dtype": "int32"}', "no whole number"),
        ('{"values": [NaN], "dtype": "int32"}', "no whole number"),
        ('{"values": [2147483648], "dtype": "int32"}', "outside the range of int32"),
        ('{"values": [1, 2], "shape": [3]}', "holds 3 elements, but there are 2"),
        ('{"values": [[1, 2]], "shape": [2, 1]}', "nested as"),
        ('{"values": [1], "shape": [true]}', "whole numbers"),
        ('{"values": [], "shape": [0, 99999999999999999999]}', "more elements than any array"),
        ('{"bits": [65536]}', "does not fit the 16 bits"),
        ('{"bits": [-1]}', "no bit pattern"),
        ('{"base64": "AAAA"}', "3 bytes"),
        ('{"base64": "A*=="}', "not valid base64"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named_without_echoing_the_input(text, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        read(text)
    assert len(str(refusal.value)) < 250


@pytest.mark.parametrize("format", [BFLOAT16, FLOAT16], ids=["bfloat16", "float16"])
def test_every_pattern_is_written_as_strict_json_that_reads_back(format):
    array = np.arange(2**16, dtype=np.uint16).view(format.dtype).reshape(256, 256).T
    written = write_json_tensor(array)
    back = read(json.dumps(written, allow_nan=False), "float64")

    assert is_valid(TENSOR_SCHEMA, written)
    assert (back.dtype, back.shape) == (array.dtype, array.shape)
    assert repr(back.tolist()) == repr(array.tolist())


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("bf16check.engine.tensors.json_syntax.PIECE_CHARACTERS", 8)


def outcome(parse):
    try:
        array = read_json_tensor(parse(), None, "X")
    except InvalidInput:
        return None
    return array.dtype, array.shape, array.tobytes()


def test_a_document_that_is_parsed_in_pieces_reads_as_it_does_at_once(small_pieces):
    chance = random.Random(0)
    items = ["-3", "-0", "2.5", '"NaN"', str(2**60 + 1), str(2**63 + 1), r'"a,]\\\""', '{"a": [1, 2]}']

    def nested(shape, chosen):
        if not shape:
            return chance.choice(chosen)
        return f"[{chance.choice([',', ' , ']).join(nested(shape[1:], chosen) for _ in range(shape[0]))}]"

    def document():
        text = nested(chance.choices([0, 1, 2, 4], k=chance.randint(1, 3)), ["1", "1", *chance.sample(items, 2)])
        text = chance.choice([text, f'{{"layout": {{"a": [1]}}, "values" : {text} }}'])
        at = chance.randrange(len(text))
        return chance.choice([text, text, text[:at] + chance.choice(["", *',]}" ']) + text[at + 1 :]])

    outcomes = {text: outcome(lambda text=text: parse_json(text.encode())) for text in (document() for _ in range(400))}
    assert outcomes == {text: outcome(lambda text=text: parse_tensors(text)) for text in outcomes}
    assert {each and each[0].name for each in outcomes.values()} == {None, "float64", "int64", "uint64"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[1, 2, 3, 4, 5], [1, 2, 3, 4, null]]", r"At \[1\]\[4\], null is no number"),
        ("[[1, 2, 3, 4, 5], [1, 2, 3, 4]]", r"ragged: \[0\] has the shape \[5\], but \[1\] has \[4\]"),
        ("[1, 2, 3, 4,\n 5, 6 7]", "line 2, column 7"),
        ("[1, 2, 3, 4, 5", "Unclosed bracket at line 1, column 1"),
        ("[" * 99 + "]" * 99, "nested too deeply"),
        ('{"values": [1], "values": [2]}', "given twice"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_in_a_piece_is_told_with_its_place_in_the_whole(small_pieces, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_json_tensor(parse_tensors(text), None, "X")


@pytest.mark.parametrize("limit", ["_MOST_KEYS", "_MOST_PLAIN_CHARACTERS"])
def test_a_large_document_has_a_limit_on_what_is_no_element(small_pieces, monkeypatch, limit):
    monkeypatch.setattr(f"bf16check.engine.tensors.json_syntax.{limit}", 1)
    with pytest.raises(TooLarge, match="has over 1 "):
        parse_tensors('{"shape": [1], "values": [1]}')
