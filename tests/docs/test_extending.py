"""The op with `routes` in docs/extending.md. tests/plugins/ holds the page's package."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

from bf16check import Client, extend
from bf16check.engine.ops import OPS
from bf16check.extend import assert_op_is_sound
from tests.docs.pages import ROOT, blocks


@pytest.fixture
def row_max(monkeypatch):
    names = {}
    exec(blocks("docs/extending.md", "py")[-1], names)
    monkeypatch.setitem(OPS, "row_max", names["RowMax"]())
    return "row_max"


def test_the_op_is_sound_and_its_tied_maxima_must_share_the_gradient(row_max):
    assert_op_is_sound(row_max)
    inputs = {"X": np.array([[2, 2, 1]], bfloat16), "Out@GRAD": np.array([[1]], bfloat16)}

    def verdict(gradient):
        result = Client().verify_op(row_max, inputs, {"X@GRAD": np.array([gradient], bfloat16)})
        return result.status, [finding.cause for finding in result.findings]

    assert verdict([1, 0, 0]) == verdict([0.5, 0.5, 0]) == ("passed", [])
    assert verdict([1, 1, 0]) == ("failed", ["tie_shares"])


def test_an_op_without_a_space_is_searched_at_other_lengths(row_max):
    def first_block(x):
        return x[..., :512].max(-1, keepdims=True)

    trigger = Client().search(first_block, row_max, cases=500, raises=False, acknowledge=True).trigger
    assert trigger.thresholds[0].length > 512


def test_the_pages_space_gives_checks(row_max, monkeypatch):
    [code] = re.findall(r"`(Space\(.*?)`", (ROOT / "docs" / "extending.md").read_text())
    space = eval(code, vars(extend))
    spaced = type("Spaced", (type(OPS[row_max]),), {"name": "spaced", "space": lambda _: space})
    monkeypatch.setitem(OPS, "spaced", spaced())
    assert Client().check(lambda x: x.max(-1, keepdims=True), "spaced", select="*.columns_65537")
