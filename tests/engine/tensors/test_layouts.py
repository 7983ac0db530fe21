import numpy as np
import pytest
from ml_dtypes import bfloat16

from bf16check.engine.cases.catalog import Check, CheckInfo, find_check
from bf16check.engine.ops import OPS
from bf16check.engine.ops.recipes.generators import normal
from bf16check.engine.ops.recipes.recipe import Recipe
from bf16check.engine.tensors.layouts import BROADCASTS, LAYOUTS, fits, lay_out, layout_of
from bf16check.errors import InvalidInput

STRIDES = {
    "dense": (60, 20, 5, 1),
    "offset": (60, 20, 5, 1),
    "misaligned": (60, 20, 5, 1),
    "padded": (192, 64, 16, 1),
    "padded_odd": (84, 28, 7, 1),
    "sliced": (80, 20, 5, 1),
    "step": (120, 40, 10, 2),
    "transposed": (1, 2, 6, 24),
    "last_two_swapped": (60, 20, 1, 4),
    "first_two_swapped": (20, 40, 5, 1),
    "channels_last": (60, 1, 15, 3),
    "broadcast": (0, 20, 5, 1),
    "broadcast_last": (12, 4, 1, 0),
    "broadcast_all": (0, 0, 0, 0),
}


@pytest.mark.parametrize("dtype", [bfloat16, np.float32, np.int64])
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_view_has_its_strides_and_poison_everywhere_else(name, dtype):
    values = np.arange(1, 121).reshape(2, 3, 4, 5).astype(dtype)
    layout = layout_of(name, values.shape)
    view = lay_out(values, layout)
    assert view.strides == tuple(stride * view.itemsize for stride in STRIDES[name])
    assert view.base.ctypes.data % 256 == 0
    assert view.ctypes.data % 256 == (view.itemsize if name == "misaligned" else 0)
    assert (view.ctypes.data > view.base.ctypes.data) == (name in ("offset", "misaligned"))
    first = {"broadcast": values[:1], "broadcast_last": values[..., :1], "broadcast_all": 1}
    assert (view == (first[name] if name in BROADCASTS else values)).all()
    is_poison = view.base == 0 if dtype is np.int64 else np.isnan(view.base)
    assert is_poison.sum() == layout.storage_size - np.unique(view).size
    assert is_poison[layout.offset + values.size :].sum() >= 1024


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((0, 3), "dense"),
        ((), "dense offset misaligned"),
        ((1, 7), "dense offset misaligned step broadcast_last"),
        ((7,), "dense offset misaligned step broadcast_all"),
        ((3, 7), "dense offset misaligned padded padded_odd step transposed broadcast broadcast_last broadcast_all"),
        ((2, 3, 4), " ".join(name for name in LAYOUTS if name != "channels_last")),
        ((2, 3, 4, 5), " ".join(LAYOUTS)),
    ],
)
def test_only_layouts_that_differ_fit(shape, expected):
    assert [name for name in LAYOUTS if fits(name, shape)] == expected.split()
    assert all(lay_out(np.ones(shape, bfloat16), layout_of(name, shape)).shape == shape for name in LAYOUTS)


def check(direction, **layouts):
    recipe = Recipe("views", "", {"X": normal((3, 5))}, layouts=layouts, batches=(1,))
    return Check(OPS["softmax"], recipe, "bfloat16", direction)


def test_a_check_states_the_layout_of_each_of_its_slots():
    layouts = {"X": "padded", "Out@GRAD": "step", "Out": "offset"}
    forward, grad = check("forward", **layouts), check("grad", **layouts)
    assert {slot: each.name for slot, each in forward.info.layouts.items()} == {"X": "padded", "Out": "offset"}
    assert [each.name for each in grad.info.layouts.values()] == ["padded", "step", "dense"]
    tensors = grad.case().tensors
    assert (tensors["X"].strides, tensors["Out@GRAD"].strides) == ((32, 2), (20, 4))
    assert not tensors["X"].flags.writeable
    assert CheckInfo.model_validate_json(grad.info.model_dump_json()) == grad.info


def test_released_checks_state_nothing_and_their_listings_still_parse():
    info = find_check("softmax.basic").info
    assert (info.layouts, info.batches) == (None, [])
    assert CheckInfo.model_validate(info.model_dump(exclude={"layouts", "batches"})) == info


@pytest.mark.parametrize(("layouts", "message"), [({"X": "paded"}, "padded"), ({"Out": "broadcast"}, "share")])
def test_a_bad_layout_is_refused(layouts, message):
    with pytest.raises(InvalidInput, match=message):
        check("forward", **layouts).case()
