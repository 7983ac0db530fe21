"""The shipped .cu sources and launch code, run on the host and judged as a card's outputs would be."""

import numpy as np
import pytest

from bf16check.engine.backends.cupy import CupyBackend
from bf16check.engine.cases.catalog import find_check, select_checks
from bf16check.engine.check import run_check
from tests.cases import case_of
from tests.checks import some_generated_checks, written_checks
from tests.engine.backends.cuda.builds import HostLibraries, with_fault
from tests.engine.backends.cuda.host_card import HostBuild, HostCard
from tests.engine.backends.cuda.shapes import layout_check, layout_checks
from tests.engine.backends.cuda.verdicts import not_passed, unexpected_on
from tests.engine.devices.cards import card

pytestmark = [pytest.mark.extras, pytest.mark.slow_cuda]


@pytest.fixture(scope="module")
def host(builds):
    return HostBuild(HostCard(HostLibraries(builds)))


@pytest.fixture
def faulty_host(builds, tmp_path):
    return lambda *fault: HostBuild(HostCard(HostLibraries(builds, sources=with_fault(tmp_path, *fault))))


@pytest.mark.parametrize("op", CupyBackend().ops)
def test_the_standard_suite(host, op):
    """It holds the smoke suite and the edge lengths."""
    written = written_checks(op, "standard")
    if op == "attention":  # One in five still comes round to every dtype and direction.
        written = written[::5]
    assert not_passed(host, written + some_generated_checks(op, 8)) == {}


def test_every_layout_of_the_work(host):
    assert not_passed(host, layout_checks()) == {}


def test_rope_keeps_float32_accuracy_at_far_angles(host):
    """The judge allows an angle its rounding, which at 2^20 hides a poor sine."""
    positions = np.linspace(-(2**20), 2**20, 4099).astype(np.int64)
    frequencies = np.array([1, 0.7, 1e-3, 1e-6], np.float32)
    x = np.zeros((1, 1, len(positions), 8), np.float32)
    x[..., :4] = 1
    out = host.run(case_of("rope", {"X": x, "Positions": positions, "Frequencies": frequencies}), "cpu").outputs["Out"]
    angles = positions[:, None] * frequencies.astype(np.float64)
    assert np.abs(out[0, 0] - np.hstack([np.cos(angles), np.sin(angles)])).max() < 2**-23


def test_a_copy_keeps_every_bit(host):
    case = find_check("cast.identity").case()
    copied = host.run(case, "cpu").outputs["Out"].view(np.uint16)
    assert len(np.unique(copied)) == 2**16
    assert np.array_equal(copied, case.tensors["X"].view(np.uint16))


def test_the_result_names_what_computed_it(host):
    result = run_check(find_check("matmul.basic"), host)
    assert result.implementation == "cublasGemmStridedBatchedEx in bfloat16"


def test_an_old_card_skips_bfloat16_products():
    old = HostBuild(HostCard(None))
    old.card.gpu = card("7.5")
    assert not_passed(old, [find_check("matmul.basic"), find_check("matmul.basic.float16")]) == {
        "matmul.basic": "skipped: In cuBLAS, bfloat16 needs compute capability 8.0, and cuda:0 (Some card) has 7.5."
    }
    assert unexpected_on(old.card.gpu, old, [find_check("matmul.basic")]) == {}
    assert list(unexpected_on(card("8.0"), old, [find_check("matmul.basic")])) == ["matmul.basic"]


@pytest.mark.parametrize(
    ("file", "right", "wrong", "suite", "checks"),
    [
        ("softmax.cu", "row * length, length", "row * length, length - WIDE", "standard", "softmax.*"),
        ("tensor.cuh", "row / inner * length * inner", "row / inner * (length - 1) * inner", "smoke", "softmax.*"),
        ("cast.cu", "for_each(count - whole,", "for_each(count - whole - 1,", "standard", "cast.length_*"),
        ("convolution.cu", "tap * dilation - before;", "tap * dilation - before + 1;", "smoke", "conv2d.*"),
        ("threads.cuh", "= value;\n    __syncthreads();", "= value;", "standard", "softmax.*"),
        ("attention.cu", "total *= rescale;", "", "standard", "attention.plain_rising"),
        ("attention.cuh", "group + highest + 1,", "group + highest,", "standard", "attention.causal_marked"),
        ("cumsum.cu", "carry += prefix.total", "carry = prefix.total", "standard", "cumsum.long_row"),
    ],
    ids=[
        "lost_vector",
        "row_start",
        "lost_tail",
        "shifted_window",
        "missing_barrier",
        "missing_rescale",
        "lost_diagonal",
        "lost_carry",
    ],
)
def test_a_planted_fault_fails(faulty_host, file, right, wrong, suite, checks):
    faulty = faulty_host(file, right, wrong)
    faulty.card.warm_up = lambda _: None  # The judge alone has to see these.
    assert any(run_check(check, faulty).status == "failed" for check in select_checks(suite=suite, globs=[checks]))


def test_a_write_past_the_end_is_found(faulty_host):
    faulty = faulty_host("cast.cu", "for_each(count - whole,", "for_each(count - whole + 1,")
    (check, *_) = select_checks(globs=["cast.length_*"])
    result = run_check(check, faulty)
    assert (result.status, [finding.kind for finding in result.findings]) == ("failed", ["out_of_bounds_write"])


def test_threads_that_skip_a_shuffle_are_found(faulty_host):
    faulty = faulty_host("softmax.cu", "sum = member.sum(sum);", "if (member.leads()) sum = member.sum(sum);")
    with pytest.raises(AssertionError, match="diverged"):
        run_check(find_check("softmax.basic"), faulty)


@pytest.mark.parametrize(
    "wrong",
    [
        # In ascending order, each block mends what the one before it spoils.
        "if (threadIdx.x == 0 && blockIdx.x + 1 < gridDim.x) out.store((blockIdx.x + 1) * blockDim.x * WIDE, 0);",
        # The first launch counts, and the second finds the count.
        "static int launches; if (!blockIdx.x && threadIdx.x == 255 && launches++) out.store(0, 99);",
    ],
    ids=["order_of_blocks", "state_from_the_first_launch"],
)
def test_a_result_that_changes_between_launches_is_found(faulty_host, wrong):
    end = "out.store(whole + i, x[whole + i]); });"
    faulty = faulty_host("cast.cu", end, f"{end} {wrong}")
    with pytest.raises(AssertionError, match="gave other bits"):
        run_check(layout_check("cast", {"X": (2**16,)}, {"out_dtype": "float16"}), faulty)


def test_what_surrounds_cudnn_convolutions(host, monkeypatch):
    """The `cudnn` backend's roundings and changes of layout, with the direct kernels where cuDNN would convolve."""
    from bf16check.engine.backends.cudnn import convolution
    from bf16check.engine.backends.cupy.convolution import convolve_directly

    def convolve(session, program, plan, operands, wanted):
        assert len({operand.dtype for operand in operands}) == 1
        convolve_directly(program, plan, operands, wanted)

    monkeypatch.setattr(convolution, "add_graph", convolve)
    staged = type("Staged", (HostBuild,), {"build": lambda _, program: convolution.convolution(program, None)})
    checks = written_checks("conv2d", "standard") + written_checks("conv2d_transpose", "standard")
    assert not_passed(staged(host.card), checks) == {}
