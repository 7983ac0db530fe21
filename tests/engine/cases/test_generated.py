"""The checks that follow from the ops' spaces. tests/engine/ops/test_every_op.py runs them."""

import hashlib
import math
from itertools import combinations, product
from pathlib import Path

import pytest

from bf16check.engine.cases.catalog import find_check, select_checks
from bf16check.engine.cases.generated import paired_choices
from bf16check.engine.cases.outlines import space_of
from bf16check.engine.ops import OPS
from bf16check.engine.tensors.digests import digest_all
from tests.checks import generated_checks, size_of

PINNED = Path(__file__).parent / "pinned_generated.txt"
"""One line for each op. `python -m tests.engine.cases.test_generated` writes it."""
WITH_A_SPACE = [name for name, op in OPS.items() if op.space()]


def digest_of(op):
    running = hashlib.sha256()
    for check in generated_checks(op):
        attrs = check.signature.attrs.model_dump_json(exclude_defaults=True)
        running.update(f"{check.name} {attrs} {[spec.shape for spec in check.signature.inputs.values()]}".encode())
        if size_of(check) < 2**12:
            running.update(digest_all(check.case(seed=0).tensors).encode())
    return running.hexdigest()[:16]


@pytest.mark.extras
@pytest.mark.parametrize(("op", "digest"), [line.split() for line in PINNED.read_text().splitlines()])
def test_they_keep_their_names_shapes_and_inputs(op, digest):
    assert digest_of(op) == digest


@pytest.mark.parametrize("op", WITH_A_SPACE)
def test_every_two_values_of_options_meet(op):
    space = space_of(op)
    choices = [space.plainest, *paired_choices(op)]
    for first, second in combinations(space.options, 2):
        for values in product(space.options[first], space.options[second]):
            assert any((choice[first], choice[second]) == values for choice in choices), (first, second, values)


def test_a_long_axis_has_short_neighbours_that_are_aligned_if_it_is():
    shapes = {
        name: find_check(name).signature.inputs["X"].shape
        for name in ("rms_norm.columns_8193", "rms_norm.columns_65536", "rms_norm.rows_65537", "matmul.terms_4096.grad")
    }
    assert list(shapes.values()) == [(4, 8193), (8, 65536), (65537, 5), (8, 4096)]


def test_every_huge_check_passes_2_to_the_31_with_a_period_that_is_no_power_of_two():
    checks = select_checks(suite="huge")
    assert {check.op.name for check in checks} >= set(WITH_A_SPACE)
    for check in checks:
        assert max(spec.size for spec in (check.signature.inputs | check.signature.outputs).values()) > 2**31
        assert math.gcd(next(iter(check.period.signature.outputs.values())).shape[0], 2) == 1
        assert size_of(check.period) < 2**18


if __name__ == "__main__":
    PINNED.write_text("".join(f"{op} {digest_of(op)}\n" for op in WITH_A_SPACE))
