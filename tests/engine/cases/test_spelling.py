from random import Random

import pytest

from bf16check import InvalidInput, NotFound
from bf16check.engine.cases.catalog import find_check


def test_a_name_spells_out_shapes_dtypes_layouts_attributes_and_gradients():
    name = (
        "layer_norm.X=4x2x8-padded~Scale=16-float32~begin_norm_axis=1~epsilon=1e-03~upstream=step~grad=X.float16.grad"
    )
    info = find_check(name).info
    assert (info.name, info.dtype, info.direction, info.suites) == (name, "float16", "grad", [])
    assert info.attrs == {"begin_norm_axis": 1, "epsilon": 0.001}
    assert (info.inputs["X"].shape, info.inputs["Scale"].dtype, list(info.outputs)) == (
        (4, 2, 8),
        "float32",
        ["X@GRAD"],
    )
    assert (info.layouts["X"].name, info.layouts["Y@GRAD"].name) == ("padded", "step")


def test_members_that_are_alike_share_a_field():
    assert list(find_check("concat.X.0=3~X.1..3=8").info.inputs) == ["X.0", "X.1", "X.2", "X.3"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("relu.X=4x", "4x4096"),
        ("relu.X=4~X=5", "twice"),
        ("relu.Y=4", "'Y'"),
        ("relu.X=4-paded", "Did you mean 'padded'"),
        ("relu.X=4-step-offset", "both"),
        ("relu.X=4~values=huge", "values of relu"),
        ("relu.X=4~period=9", "below the length"),
        ("relu.X=4 ", "no field"),
        ("relu.X=4-float32", "float32"),
        ("relu.X=4x4~out=broadcast", "share their memory"),
        ("sum.X.0..99999=1", "at most"),
        ("sgd.Param=4~Grad=4~LearningRate=1.grad", "gradient"),
        ("matmul.X=4x4", "Y"),
        ("reduce_sum.X=40x4~dim=0~period=7", "no period"),
    ],
)
def test_a_name_that_spells_no_case_is_refused_with_the_cause(name, words):
    with pytest.raises(InvalidInput, match=words):
        find_check(name)


def test_a_mangled_name_is_a_case_or_a_clear_error():
    names = [
        "conv2d.Input=2x4x6x6-channels_last~Filter=4x2x3x3~Bias=4~groups=2~strides=2x1~values=normal.grad",
        "lookup_table_v2.W=9x4~Ids=40-int32~padding_idx=0~period=7.float16",
        "softmax.X=30x8~axis=-1~upstream=padded~grad=X.grad",
        "sgd.Param=3x4~Grad=2x4~Grad.rows=2~LearningRate=1",
    ]
    pieces = ["", "0", "x0", "~", "=", "-", ".", "scalar", "~grad=W", "~period=2", "-bool", "~out=step", "1"]
    random, made = Random(0), 0
    for _ in range(1500):
        name = random.choice(names)
        start = random.randrange(name.index("="), len(name))
        try:
            find_check(name[:start] + random.choice(pieces) + name[start + random.randrange(4) :]).case()
            made += 1
        except (InvalidInput, NotFound):
            pass
    assert made > 30
