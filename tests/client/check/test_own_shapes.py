import numpy as np
import pytest

from bf16check import Client, InvalidInput
from tests.client.check.test_search import one_block, rms_norm


def test_a_kernel_gets_only_its_own_shapes_with_every_design_and_layout(client):
    seen = set()

    def fixed_width(x, scale, epsilon):
        seen.add((x.shape, scale.shape, epsilon))
        return rms_norm(x, scale, epsilon=epsilon)

    report = client.check(fixed_width, "rms_norm", shapes=[(3, 64), (1, 64)], attrs={"epsilon": 1e-3})
    assert seen == {((3, 64), (64,), 1e-3), ((1, 64), (64,), 1e-3)}
    names = {result.check for result in report.results}
    assert {
        "rms_norm.X=3x64~Scale=64~epsilon=0.001~values=large",
        "rms_norm.X=3x64-padded~Scale=64~epsilon=0.001",
    } <= names


def test_a_fault_shows_at_the_shape_that_has_it():
    assert Client().check(one_block, "rms_norm", shapes=(2, 8192))
    assert not Client().check(one_block, "rms_norm", shapes=(2, 8193), raises=False)


def test_a_product_takes_its_shapes_by_slot():
    def matmul(x, y):
        assert (x.shape, y.shape) == ((4, 16), (16, 8))
        return (x.astype(np.float32) @ y.astype(np.float32)).astype(x.dtype)

    assert Client().check(matmul, "matmul", shapes={"X": (4, 16), "Y": (16, 8)})


@pytest.mark.parametrize(
    ("op", "keywords", "words"),
    [
        ("matmul", {"shapes": (4, 16)}, "by slot"),
        ("matmul", {"shapes": {"X": (4, 16), "Y": (15, 8)}}, "16"),
        ("matmul", {"shapes": {"X": (4, 16), "Z": (16, 8)}}, "'Z'"),
        ("relu", {"shapes": (4, -1)}, "4x4096"),
        ("relu", {"shapes": 4}, "A shape is like"),
        ("relu", {"shapes": []}, "4x4096"),
        ("relu", {"shapes": [(4.5, 2)]}, "A shape is like"),
        ("relu", {"shapes": (2**20, 2**20)}, "BF16CHECK_MAX_CASE"),
        ("softmax", {"shapes": (4, 8), "attrs": {"axis": 2}}, "axis"),
        ("softmax", {"shapes": (4, 8), "attrs": {"axes": 0}}, "Did you mean 'axis'"),
        ("softmax", {"attrs": {"axis": 0}}, "goes with `shapes`"),
    ],
)
def test_shapes_that_make_no_case_are_refused(client, op, keywords, words):
    with pytest.raises(InvalidInput, match=words):
        client.check(lambda *tensors: tensors[0], op, **keywords)
