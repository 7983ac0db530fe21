import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from bf16check import CheckFailed, Client, InvalidInput, UntestedWarning
from bf16check.engine.tensors.layouts import LAYOUTS, layout_of
from tests.client.check.kernels import causes, dense, moved, relu, relu_backward, rms_norm, softmax, wide

pytestmark = pytest.mark.filterwarnings("ignore::bf16check.UntestedWarning")

SHAPE = (2, 3, 4, 24)
EVERY_LAYOUT = ",".join(f"relu.X=2x3x4x24-{name}" for name in LAYOUTS[1:])


def result_of(function, name, client=None, **options):
    direction = "grad" if name.endswith(".grad") else "forward"
    dtype = "float16" if ".float16" in name else "bfloat16"
    check, op = (client or Client()).check, name.partition(".")[0]
    (result,) = check(function, op, select=name, direction=direction, dtype=dtype, raises=False, **options).results
    return result


def test_a_function_gets_views_with_poison_in_the_gaps(client):
    seen = []

    def watching(x):
        offset, strides = (x.ctypes.data - x.base.ctypes.data) // 2, tuple(stride // 2 for stride in x.strides)
        seen.append((offset, strides, x.base.ctypes.data % 256, int(np.count_nonzero(~np.isnan(x.base)))))
        return relu(x)

    assert client.check(watching, "relu", select="relu.X=3x5-padded,relu.X=3x5-misaligned,relu.X=3x5-broadcast")
    assert sorted(seen) == [(0, (0, 1), 0, 5), (0, (16, 1), 0, 15), (257, (5, 1), 0, 15)]


@pytest.mark.extras
def test_pytorch_tensors_are_views_too(client):
    import torch

    seen = set()

    def watching(x, out):
        seen.add((x.storage_offset(), x.stride(), x.untyped_storage().data_ptr() % 256))
        torch.clamp(x, min=0, out=out)

    def past_the_end(x, out):
        out.as_strided((out.numel() + 1,), (1,)).zero_()
        out.copy_(x.relu())

    assert client.check(watching, "relu", select=EVERY_LAYOUT, tensors="torch")
    assert seen == {(each.offset, each.strides, 0) for each in (layout_of(name, SHAPE) for name in LAYOUTS[1:])}
    assert causes(result_of(past_the_end, "relu.X=3x5", client, tensors="torch")) == ["out_of_bounds_write"]
    in_place = client.check(lambda x: x.relu_(), "relu", select=EVERY_LAYOUT, tensors="torch")
    assert (bool(in_place), len(in_place.skipped)) == (True, 3)


def test_a_weight_keeps_its_layout_in_pytorchs_shape():
    def normalise(x, weight, normalized_shape):
        assert (weight.shape, weight.strides) == (normalized_shape, (20, 4))
        return rms_norm(x.reshape(len(x), -1), weight.ravel()).reshape(x.shape)

    assert result_of(normalise, "rms_norm.X=4x3x5~Scale=15-step").status == "passed"


@pytest.mark.parametrize(
    ("layout", "misread", "cause", "words"),
    [
        ("padded_odd", dense, "strides_ignored", "row pitch, 25"),
        ("channels_last", dense, "strides_ignored", "channels_last is taken for dense"),
        ("broadcast", dense, "strides_ignored", "a broadcast is taken for dense"),
        ("step", lambda x: as_strided(x, strides=(*x.strides[:-1], 2)), "strides_ignored", "last stride"),
        ("sliced", lambda x: as_strided(x, strides=(576, *x.strides[1:])), "strides_ignored", "taken for dense"),
        ("offset", lambda x: moved(x, -256), "offset_ignored", "not from element 256"),
        ("misaligned", lambda x: moved(x, -1), "alignment_assumed", "2 bytes before it"),
        ("padded", lambda x: moved(x, 3), "poison_read", "outside X (padded)"),
    ],
)
def test_a_misreading_is_named(layout, misread, cause, words):
    result = result_of(lambda x: relu(misread(x)), f"relu.X=2x3x4x24-{layout}")
    assert (result.status, causes(result)) == ("failed", [cause])
    assert words in result.findings[0].message


def test_a_misreading_is_named_in_a_check_that_runs_without_its_weight(client):
    assert causes(result_of(lambda x: rms_norm(dense(x)), "rms_norm.x_padded", client)) == ["strides_ignored"]


def test_another_fault_on_a_view_is_not_blamed_on_its_layout():
    assert causes(result_of(lambda x: relu(x) * x.dtype.type(2), "relu.X=20x24-padded")) == ["scale_error"]
    assert causes(result_of(lambda x, out: None, "softmax.X=4x24-offset~values=normal")) == ["unwritten"]


def test_lanes_past_the_end_of_a_row_are_named():
    def with_zeros(x):
        return softmax(np.pad(x, [(0, 0), (0, 64 - x.shape[1])]))[:, : x.shape[1]]

    def unmasked(x):
        return softmax(as_strided(x, (len(x), 48)))[:, : x.shape[1]]

    (finding,) = result_of(with_zeros, "softmax.X=9x37").findings
    assert (finding.cause, "rows of 37 padded to 64 lanes" in finding.message) == ("padding_lanes", True)
    assert causes(result_of(unmasked, "softmax.X=9x37-padded")) == ["poison_read"]


def test_ids_of_another_width_are_named():
    def lookup(table, ids):
        return table[ids.ravel().view(np.int32)[: ids.size].reshape(ids.shape)]

    assert causes(result_of(lookup, "lookup_table_v2.W=50x8~Ids=12")) == ["dtype_misread"]


def test_steps_that_leave_float16s_range_are_named():
    def narrow_squares(x, weight, eps):
        return rms_norm(x, weight, eps=eps, add_up=lambda squares: wide(squares.astype("f2")).sum(-1, keepdims=True))

    def weight_first(x, weight):
        return (wide(x * weight) / np.sqrt(np.square(wide(x)).mean(-1, keepdims=True))).astype(x.dtype)

    for function, name, words in (
        (narrow_squares, "rms_norm.tiny_epsilon", "squares that underflow in float16"),
        (weight_first, "rms_norm.values_large.float16", "products of X and Scale that overflow in float16"),
    ):
        (finding,) = result_of(function, name).findings
        assert (finding.cause, words in finding.message) == ("float16_intermediate", True)


@pytest.mark.parametrize(
    ("layouts", "run"),
    [("dense", 0), (["offset", "step"], 2), ({"X": "padded"}, 1), ({"out": "dense"}, len(LAYOUTS) - 1)],
)
def test_layouts_that_a_function_does_not_take_are_skipped_without_a_warning(layouts, run):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UntestedWarning)
        report = Client().check(relu, "relu", select=f"relu.basic,{EVERY_LAYOUT}", layouts=layouts)
    assert len(report.results) - len(report.skipped) == 1 + run
    assert f"layouts={layouts!r}" in report.results[0].reproduce


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layouts": "paded"}, "Did you mean 'padded'"),
        ({"layouts": {"Z": "dense"}}, "Unknown slot in `layouts` 'Z'"),
        ({"layouts": True}, "takes a name or a list of names"),
        ({"overwrites": ["x"]}, "Did you mean 'X'"),
    ],
)
def test_a_bad_declaration_is_refused(options, message):
    with pytest.raises(InvalidInput, match=message):
        Client().check(relu, "relu", **options)


@pytest.mark.parametrize(("error", "status"), [(NotImplementedError, "skipped"), (AssertionError, "error")])
def test_a_function_that_refuses_a_layout(error, status):
    def refusing(x):
        raise error("not contiguous")

    result = result_of(refusing, "relu.X=3x5-step")
    assert (result.status, "X is step" in result.reason) == (status, status == "error")


def test_who_may_write_to_an_input():
    def in_place(x):
        x[...] = relu(x)
        return x

    def doubles_in_place(x):
        for row in x:
            row *= x.dtype.type(2)
        return x

    def backward_in_place(upstream, x):
        upstream[...] = relu_backward(upstream, x)
        return upstream

    assert result_of(in_place, "relu.X=3x5-padded").status == "passed"
    assert result_of(lambda x, scale: doubles_in_place(x), "scale.X=3x5-broadcast~scale=2").status == "skipped"
    assert result_of(lambda x: in_place(x).copy(), "relu.X=3x5").reason == "X: input_overwritten"
    assert result_of(lambda x: in_place(x).copy(), "relu.X=3x5", overwrites="X").status == "passed"
    assert result_of(backward_in_place, "relu.X=3x5.grad").status == "failed"
    assert result_of(backward_in_place, "relu.X=3x5.grad", overwrites=["Out@GRAD"]).status == "passed"
    released = result_of(backward_in_place, "relu.basic.grad")
    assert (released.status, causes(released)) == ("passed", ["input_overwritten"])


def test_out_is_guarded_on_every_side():
    def writing(at):
        def kernel(x, out=None):
            out[...] = relu(x)
            np.ndarray((), out.dtype, out.base, at * 2)[...] = np.nan

        return result_of(kernel, "relu.X=3x5~out=padded" if at == 5 else "relu.X=3x5~out=offset")

    for at, words in ((255, "before its start"), (5, "in the gaps"), (271, "past its end")):
        (finding,) = writing(at).findings
        assert (finding.cause, finding.fails, words in finding.message) == ("out_of_bounds_write", True, True)


def test_a_layout_of_out_is_tested_or_said_not_to_be():
    def copies(x, out=None):
        out = np.ascontiguousarray(out)
        out[...] = relu(x)
        return out

    assert result_of(copies, "relu.X=3x5").status == "passed"
    assert causes(result_of(copies, "relu.X=3x5~out=padded"))[0] == "out_ignored"
    report = Client().check(relu, "relu", select="relu.X=3x5~out=padded")
    assert report.results[0].warnings == [
        "A layout was not tested: Out should be padded, and the function takes no `out`."
    ]
    assert "Layouts not tested: 1 checks" in repr(report)


def test_a_backward_function_gets_memory_for_each_gradient():
    def add_backward(upstream, x, y, *, out):
        for gradient in out:
            gradient[...] = upstream

    def relu_into(upstream, x, out):
        out[...] = relu_backward(upstream, x)

    assert result_of(add_backward, "elementwise_add.X=3x5~Y=3x5~upstream=step.grad").status == "passed"
    assert result_of(relu_into, "relu.basic.grad").status == "passed"


def test_batches_are_judged_too():
    sizes = []

    def wrong_alone(x):
        sizes.append(len(x))
        return x.sum(-1, dtype=np.float32).astype(x.dtype) * x.dtype.type(2 if len(x) == 1 else 1)

    with pytest.raises(CheckFailed, match="In batches of 1: Out") as failure:
        Client().check(lambda x, dim: wrong_alone(x), "reduce_sum", select="*.batch_invariance")
    assert sizes == [320, *[1] * 128, 320]
    assert "Bits depend on the batch (batch_variant): reduce_sum.batch_invariance." in str(failure.value)


def test_a_kernel_that_is_never_steady_is_not_blamed_on_its_batch():
    calls = iter(range(1000))

    def unsteady(x, dim):
        return (wide(x).sum(-1, dtype=np.float64) * (1 + 2**-22 * bool(next(calls)))).astype(x.dtype)

    report = Client().check(unsteady, "reduce_sum", dtype="float32", select="*.batch_invariance.float32")
    assert causes(report.results[0]) == ["nondeterministic"]
