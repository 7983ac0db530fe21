"""Names and inputs are a promise: the same name and seed give the same bytes, on every machine and in every release."""

import hashlib
from functools import cache

import numpy as np
import pytest

from bf16check.engine.cases.catalog import find_check, select_checks
from bf16check.engine.ops import OPS
from bf16check.engine.tensors.digests import digest_all
from tests.cases import NUMPY
from tests.checks import written_checks
from tests.released_ops import PINNED, RELEASED_OPS

checks_of = cache(written_checks)


def recipe_digest(name):
    running = hashlib.sha256()
    for check in checks_of(name.partition(".")[0]):
        if check.recipe.name == name.partition(".")[2]:
            running.update(f"{check.name} {check.signature.attrs.model_dump_json(exclude_defaults=True)}".encode())
            running.update(digest_all(check.case(seed=0).tensors).encode())
    return running.hexdigest()[:16]


def pinned():
    return dict(line.split() for line in PINNED.read_text().splitlines())


@pytest.mark.parametrize("suite", ["standard", pytest.param("full", marks=pytest.mark.extras)])
def test_released_checks_keep_their_names_and_inputs(suite):
    large = {f"{check.op.name}.{check.recipe.name}" for check in written_checks() if "standard" not in check.suites}
    expected = {name: digest for name, digest in pinned().items() if (name in large) == (suite == "full")}
    assert {name: recipe_digest(name) for name in expected} == expected


def test_seeds_and_slots_get_different_data():
    first, second = (find_check("elementwise_add.basic").case(seed).tensors for seed in (0, 1))
    assert len({first["X"].tobytes(), first["Y"].tobytes(), second["X"].tobytes()}) == 3


def test_every_op_has_a_numpy_kernel_and_no_released_op_is_gone():
    assert RELEASED_OPS <= set(NUMPY.ops) == set(OPS)


def test_the_known_values_give_the_known_bits():
    bits = NUMPY.run(find_check("cast.known_values").case(), "cpu").outputs["Out"].view(np.uint16)
    assert bits[:7].tolist() == [0x3F80, 0x3F00, 0x3EAB, 0x0000, 0x8000, 0x4780, 0xBF80]


def test_unary_checks_hold_every_pattern_and_casts_every_telling_low_half():
    assert np.unique(find_check("gelu.every_pattern").case().tensors["X"].view(np.uint16)).size == 2**16
    bits = find_check("cast.ties").case().tensors["X"].view(np.uint32)
    assert (bits[0x3F80] - 0x3F800000).tolist() == [0, 0x8000, 1, 0x7FFF, 0x8001, 0xFFFF]


def test_each_suite_holds_the_one_before():
    smoke, standard, full, huge = (
        {check.name for check in select_checks("softmax", suite)} for suite in ("smoke", "standard", "full", "huge")
    )
    assert smoke < standard < full == {check.name for check in select_checks("softmax")}
    assert huge
    assert not huge & full


if __name__ == "__main__":
    names = dict.fromkeys(f"{check.op.name}.{check.recipe.name}" for check in written_checks())
    known = pinned()
    PINNED.write_text("".join(f"{name} {known.get(name) or recipe_digest(name)}\n" for name in known | names))
