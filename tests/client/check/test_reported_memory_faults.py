"""Faults from public bug reports: each on the report's own input, and then on the named checks."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from bf16check import Client
from bf16check.engine.cases.batches import batches_of
from bf16check.engine.tensors.buffers import Buffer
from bf16check.engine.tensors.layouts import layout_of, strided, view_of
from bf16check.engine.verdict.batch_invariance import BatchTrial
from bf16check.engine.verdict.side_effects import overwritten_inputs, stray_write, with_findings
from tests.cases import NUMPY, case_of, reference_of, stored, verdict
from tests.client.check.kernels import causes, dense, rms_norm, rms_norm_backward, row_sums, softmax, wide

pytestmark = pytest.mark.filterwarnings("ignore::bf16check.UntestedWarning")


def near(array):
    return pytest.approx(wide(np.asarray(array)), abs=0.004)


def with_two_of_four_columns(case, slot):
    """Gives the case with this input as `[[1, 2, 9, 9], [3, 4, 9, 9]][:, :2]`."""
    shape = case.inputs[slot].shape
    layout = strided("padded", shape, 0, (8, 8, 4, 1)[-len(shape) :])
    view = view_of(stored([1, 2, 9, 9, 3, 4, 9, 9]), shape, 0, layout.strides)
    return replace(case, tensors={**case.tensors, slot: view}, layouts={slot: layout})


def first_finding(function, op, select, **options):
    (result,) = Client().check(function, op, select=select, raises=False, **options).results
    return result.status, result.findings[0].cause


def test_row_pitch_taken_for_the_width():  # vllm#28103
    def faulty(x, weight=None):
        return rms_norm(dense(x), weight)

    case = with_two_of_four_columns(case_of("rms_norm", {"X": [[1, 2], [3, 4]]}), "X")
    right, wrong = rms_norm(case.tensors["X"]), faulty(case.tensors["X"])
    assert (wide(right[1]), wrong[1].tolist()) == (near([0.848, 1.133]), [1, 1])
    assert (verdict(case, right).status, causes(verdict(case, wrong))) == ("passed", ["strides_ignored"])
    assert "its width, 2, is taken for its row pitch, 4" in verdict(case, wrong).findings[0].message
    assert first_finding(faulty, "rms_norm", "*.x_padded") == ("failed", "strides_ignored")


def test_upstream_gradient_taken_as_dense():  # flash-linear-attention#871
    def faulty(upstream, image, weights, **attrs):
        case = case_of("conv2d", {"Input": image, "Filter": weights, "Output@GRAD": dense(upstream)}, **attrs)
        return NUMPY.run(case, "cpu").outputs

    tensors = {"Input": [[[[1, 1], [1, 1]]]], "Filter": [[[[1]]]], "Output@GRAD": [[[[1, 2], [3, 4]]]]}
    case = with_two_of_four_columns(case_of("conv2d", tensors), "Output@GRAD")
    wrong = faulty(*(case.tensors[slot] for slot in ("Output@GRAD", "Input", "Filter")))["Filter@GRAD"]
    assert (reference_of(case, "Filter@GRAD").item(), wrong.item()) == (10, 21)
    assert verdict(case, {"Filter@GRAD": [[[[10]]]]}).status == "passed"
    (finding,) = verdict(case, {"Filter@GRAD": wrong}).findings
    assert (finding.cause, "the upstream gradient Output@GRAD" in finding.message) == ("strides_ignored", True)
    assert first_finding(faulty, "conv2d", "*.upstream_padded.grad", direction="grad") == ("failed", "strides_ignored")


def test_an_input_is_overwritten():  # Liger-Kernel#376
    def faulty(upstream, x):
        upstream[...] = rms_norm_backward(upstream, x)
        return upstream

    case = replace(case_of("rms_norm", {"X": [[3, 4]], "Y@GRAD": [[1, 0]]}), layouts={})
    upstream = case.tensors["Y@GRAD"].copy()
    assert overwritten_inputs(case, {"Y@GRAD": upstream}) == []
    result = verdict(case, faulty(upstream, case.tensors["X"]))
    assert (wide(upstream), result.status) == (near([[0.181, -0.136]]), "passed")
    result = with_findings(result, overwritten_inputs(case, {"Y@GRAD": upstream}))
    assert (result.status, causes(result)) == ("failed", ["input_overwritten"])
    assert first_finding(faulty, "rms_norm", "*.x_offset.grad", direction="grad") == ("failed", "input_overwritten")


def test_a_write_past_the_end():  # TileOPs#450
    def faulty(x, out):
        blocks = (-(-len(x) // 4) * 4, x.shape[1])
        as_strided(out, blocks)[...] = softmax(as_strided(x, blocks))

    case = case_of("softmax", {"X": np.zeros((5, 4)).tolist()})
    x = Buffer.holding(case.tensors["X"], layout_of("dense", (5, 4))).tensor
    right, wrong = (Buffer.for_output(case.outputs["Out"], layout_of("dense", (5, 4))) for _ in range(2))
    right.tensor[...] = softmax(x)
    with np.errstate(invalid="ignore"):
        faulty(x, wrong.tensor)
    assert (stray_write("Out", right), wrong.stray_writes().tolist()) == ([], list(range(20, 32)))
    assert "12 elements past its end (3 more rows)" in stray_write("Out", wrong)[0].message
    assert first_finding(faulty, "softmax", "softmax.basic") == ("failed", "out_of_bounds_write")


def test_squares_overflow_float16():  # onnxruntime#29034
    def faulty(x, weight=None):
        y = wide(x) / np.sqrt(wide(x * x).mean(-1, keepdims=True) + 1e-6)
        return (y if weight is None else y * wide(weight)).astype(x.dtype)

    case = case_of("rms_norm", {"X": [[300] * 4]}, "float16")
    with np.errstate(over="ignore"):
        right, wrong = rms_norm(case.tensors["X"]), faulty(case.tensors["X"])
    assert (right.tolist(), wrong.tolist()) == ([[1] * 4], [[0] * 4])
    assert (verdict(case, right).status, causes(verdict(case, wrong))) == ("passed", ["float16_intermediate"])
    found = first_finding(faulty, "rms_norm", "*.values_large.float16", dtype="float16")
    assert found == ("failed", "float16_intermediate")


def test_a_row_depends_on_its_batch():  # vllm#48271
    def in_lanes(terms):
        """From 256 rows on, a row gets fewer threads."""
        lanes = terms.reshape(len(terms), -1, 1024 if len(terms) < 256 else 16)
        return row_sums(lanes.sum(1))

    def faulty(x, weight=None):
        return rms_norm(x, weight, add_up=in_lanes)

    x = np.random.default_rng(0).standard_normal((1024, 4096), np.float32).astype(stored(0).dtype)
    case, slots = case_of("rms_norm", {"X": x}), ["X", "Y"]
    passed = verdict(case_of("rms_norm", {"X": x[:1]}), rms_norm(x[:1]))

    def findings(kernel):
        trial = BatchTrial(
            [128], slots, case.inputs, lambda batch: {"Y": kernel(x[batch.within(1024)])}, lambda _: passed
        )
        return trial.verdict(passed, {"Y": kernel(x)}).findings

    in_batches = np.concatenate([faulty(x[batch.within(1024)]) for batch in batches_of(128, slots, case.inputs)])
    # The report's kernel differs in 386 elements. How many do depends on the inputs, and on the two orders.
    differing = np.count_nonzero(in_batches != faulty(x))
    (finding,) = findings(faulty)
    assert (findings(rms_norm), finding.cause, finding.fails) == ([], "batch_variant", False)
    assert 0 < differing < 1000
    assert finding.message.startswith(f"{differing} elements have other bits in batches of 128 than in one of 1024")
    assert first_finding(faulty, "rms_norm", "*.batch_invariance") == ("passed", "batch_variant")


def test_padding_lanes_enter_a_sum():  # triton#9838
    def faulty(x):
        length = x.shape[-1]
        block = np.pad(wide(x), [(0, 0), (0, (1 << (length - 1).bit_length()) - length)])
        centred = block - row_sums(block) / length
        return (centred / np.sqrt(row_sums(centred * centred) / length + 1e-5))[:, :length].astype(x.dtype)

    case = case_of("layer_norm", {"X": [[1, 2, 3]]})
    wrong = faulty(case.tensors["X"])
    assert (reference_of(case), wide(wrong)) == (near([[-1.227, 0, 1.227]]), near([[-0.707, 0, 0.707]]))
    assert verdict(case, [[-1.227, 0, 1.227]]).status == "passed"
    assert causes(verdict(case, wrong)) == ["padding_lanes"]
    assert first_finding(faulty, "layer_norm", "layer_norm.basic") == ("failed", "padding_lanes")


def test_a_weight_is_read_in_the_wrong_dtype():  # AMD-Ecosystem/flashinfer#258
    def faulty(x, weight):
        return rms_norm(x, weight.view(x.dtype)[: weight.size])

    case = case_of("rms_norm", {"X": [[1, 1]], "Scale": stored([1, 1], "float32")})
    right, wrong = (kernel(*case.tensors.values()) for kernel in (rms_norm, faulty))
    assert (right.tolist(), wrong.tolist()) == ([[1, 1]], [[0, 1]])
    assert (verdict(case, right).status, causes(verdict(case, wrong))) == ("passed", ["dtype_misread"])
    assert first_finding(faulty, "rms_norm", "rms_norm.basic") == ("failed", "dtype_misread")
