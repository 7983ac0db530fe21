from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F

from bf16check import CheckFailed, InvalidInput
from bf16check.client.interface import connect
from bf16check.engine.verdict.policy import Policy
from bf16check.testing import assert_correct, check_kernel
from tests.testing.forms import fused, tensors
from tests.testing.references import interleaved_rope, rms_norm, swiglu

pytestmark = pytest.mark.extras

X, Y, WEIGHT = tensors([(6, 64), (6, 64), (64,)], torch.bfloat16)


def check(*arguments, effort=0, **keywords):
    """By default only the planned cases run."""
    return check_kernel(*arguments, effort=effort, raises=False, **keywords).results[0]


def spy(function, calls):
    def kernel(*args):
        calls.append([arg.clone() if torch.is_tensor(arg) else arg for arg in args])
        return function(*args)

    return kernel


def in_float32(reference):
    return lambda *args: fused(reference, args)


def test_correct_kernels_pass_with_their_gradients():
    for kernel in (rms_norm, in_float32(rms_norm)):
        result = check(kernel, rms_norm, (X, WEIGHT), backward=True, effort=0.3)
        assert (result.status, result.direction, result.search.cases["passed"] > 12) == ("passed", "grad", True)


def test_a_failure_is_shrunk_to_its_threshold_and_can_be_run_again(tmp_path):
    def one_block(x, weight):
        wide = x.float()
        squares = wide[:, :1024].square().sum(1, keepdim=True)
        return weight * (wide * (squares / x.shape[1] + 1e-6).rsqrt()).to(x.dtype)

    with pytest.raises(CheckFailed, match="fails from 1,025 along axis 1 of x; 1,024 passes") as caught:
        check_kernel(one_block, rms_norm, (X, WEIGHT), save=tmp_path / "case.safetensors")
    [result], case = caught.value.report.results, caught.value.report.trigger.case
    assert f"case={case!r}, seed={result.seed})" in result.reproduce
    assert check(one_block, rms_norm, (X, WEIGHT), case=case, seed=result.seed).outputs == result.outputs
    assert connect(None).verify_graph_file(tmp_path / "case.safetensors", Policy()).outputs == result.outputs


def test_a_seed_repeats_its_cases():
    def calls(seed):
        seen = []
        check(spy(swiglu, seen), swiglu, (X, Y), effort=0.2, seed=seed)
        return [(x.shape, x.float().sum().item()) for x, _ in seen]

    assert calls(1) == calls(1) != calls(2)


def test_a_fault_that_wide_intervals_hide_on_the_example_is_found():
    def mlp(x, gate, up, down):
        return swiglu(x @ gate, x @ up) @ down

    def slightly_off(*args):
        return (mlp(*(each.float() for each in args)) * 1.04).bfloat16()

    args = tensors([(6, 256), (256, 300), (256, 300), (300, 40)], torch.bfloat16)
    assert assert_correct(slightly_off(*args), mlp, args, raises=False).status == "inconclusive"
    assert check(slightly_off, mlp, args, shrink=False).status == "failed"
    assert check(mlp, mlp, args).status == "passed"


def test_a_16_bit_sum_in_the_middle_of_a_chain_is_found():
    def narrow(x, first, second):
        hidden = sum(x[:, [term]] * first[term] for term in range(len(first)))
        return F.silu(hidden) @ second

    args = tensors([(6, 48), (48, 40), (40, 24)], torch.bfloat16)
    keywords = {"case": "values=stalling", "seed": 0}
    assert check(narrow, lambda x, first, second: F.silu(x @ first) @ second, args, **keywords).status == "failed"


def test_ignored_strides_are_the_trigger_unless_they_are_ruled_out():
    def as_if_dense(gate, up):
        return swiglu(gate.as_strided(gate.shape, (gate.shape[1], 1)), up)

    assert list(check(as_if_dense, swiglu, (X, Y)).search.trigger.layouts) == ["gate"]
    assert check(as_if_dense, swiglu, (X, Y), layouts="dense").status == "passed"


def test_the_examples_order_of_axes_is_kept():
    def by_columns(x):
        assert x.T.is_contiguous()
        return x * 2

    assert check(by_columns, lambda x: x * 2, (X.T,), layouts="dense").status == "passed"


def test_sizes_vary_together_as_the_reference_and_the_caller_allow():
    x, angle = tensors([(3, 5, 8), (5, 4)], torch.bfloat16)
    calls = []
    check(spy(interleaved_rope, calls), interleaved_rope, (x, angle), sizes={3: 3, 5: range(5, 100, 10)}, effort=0.3)
    assert {(x.shape[0], x.shape[1] % 10, x.shape[2] / angle.shape[1]) for x, angle in calls} == {(3, 5, 2)}
    assert min(len({x.shape[axis] for x, _ in calls}) for axis in (1, 2)) > 2


def test_a_length_that_stays_is_reported():
    result = check(lambda x, n: x[:, :n] * WEIGHT, lambda x, n: x * WEIGHT, (X, 6))
    assert result.warnings[-2:] == [
        "x.shape[0] stayed 6, since another argument may state it.",
        "x.shape[1] stayed 64, since the reference takes no other.",
    ]


def test_indices_masks_and_domains_stay_valid():
    def reference(logits, targets, order, mask, variance):
        losses = F.cross_entropy(logits.float().masked_fill(mask, -5), targets, reduction="none")
        return losses[order] * variance.rsqrt()

    args = (X, torch.tensor([63, 0, -100, 5, 40, 7]), torch.tensor([3, 1, 0, 5, 4, 2]), Y > 1, X[:, 0].abs())
    calls = []
    assert list(check(spy(reference, calls), reference, args, effort=0.5).search.cases) == ["passed"]
    assert min(logits.shape[1] for logits, *_ in calls) < 63
    assert all(order.sort().values.tolist() == list(range(len(order))) for _, _, order, *_ in calls)


def test_a_modules_parameters_are_varied_differentiated_and_put_back():
    class WithoutBias(torch.nn.LayerNorm):
        def forward(self, x):
            return F.layer_norm(x, (64,), self.weight)

    reference = torch.nn.Sequential(torch.nn.Linear(64, 8, bias=False), torch.nn.BatchNorm1d(8)).bfloat16()
    before = deepcopy(reference)
    assert check(deepcopy(reference), reference, (X,), backward=True).status == "passed"
    torch.testing.assert_close(reference.state_dict(), before.state_dict(), rtol=0, atol=0)
    kernel, norm = WithoutBias(64).bfloat16(), torch.nn.LayerNorm(64).bfloat16()
    result = check(kernel, norm, (X,))
    assert ("without the bias" in result.findings[0].message, "`keep`" in result.warnings[0]) == (True, True)
    assert check(kernel, norm, (X,), keep="bias").status == "passed"
    assert check(kernel, norm, (X,), keep="bias", backward=True, shrink=False).reason.startswith("bias@GRAD")


def test_a_wrong_backward_function_fails():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(context, upstream):
            return 2 * context.saved_tensors[0].abs() * upstream

    assert check(Square, torch.square, (X.abs(),)).status == "passed"
    assert "@GRAD: " in check(Square, torch.square, (X.abs(),), backward=True).reason


def test_kernels_may_work_in_place():
    def update(x, y):
        x.add_(y, alpha=0.5)

    def spoils(x, y):
        return x.mul_(2) + y

    x = X.clone()
    assert check(lambda x, y: x.mul_(y), torch.mul, (x, Y), backward=True).status == "passed"
    assert check(update, update, (x, Y)).status == "passed"
    assert "x.after: " in check(lambda x, y: None, update, (x, Y), shrink=False).reason
    assert check(spoils, lambda x, y: x * 2 + y, (x, Y), shrink=False).findings[0].cause == "input_overwritten"
    assert check(spoils, lambda x, y: x * 2 + y, (x, Y), overwrites="x", backward=True).status == "passed"
    assert torch.equal(x, X)


def test_an_exception_is_an_error_and_a_kernel_that_declines_most_cases_does_not_pass():
    def narrow(error):
        def kernel(gate, up):
            if gate.shape[1] > 100:
                raise error("too wide")
            return swiglu(gate, up)

        return kernel

    def only_the_example(gate, up):
        if not torch.equal(gate, X):
            raise NotImplementedError
        return swiglu(gate, up)

    with pytest.raises(CheckFailed, match="ends in an error from 101 along axis 1 of gate") as caught:
        check_kernel(narrow(ValueError), swiglu, (X, Y))
    assert isinstance(caught.value.__cause__, ValueError)
    result = check(narrow(NotImplementedError), swiglu, (X, Y))
    assert (result.status, "skipped: too wide" in result.warnings[0]) == ("passed", True)
    assert check(only_the_example, swiglu, (X, Y)).status == "inconclusive"


def test_float16_that_overflows_in_the_reference_itself_is_skipped():
    def reference(x):
        return x / (x * x * 16).sum(1, keepdim=True)

    result = check(reference, reference, (X.half(),))
    assert (result.status, "overflows float16" in result.warnings[0]) == ("passed", True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiled_module_passes():
    """The benchmarks run the real compiler, which takes too long here. This one only traces."""
    module = torch.nn.RMSNorm(64).bfloat16()
    compiled = torch.compile(deepcopy(module), backend="aot_eager", dynamic=False)
    result = check(compiled, module, (X,), sizes="fixed", layouts="dense", backward=True)
    assert (result.status, result.warnings) == ("passed", [])


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"sizes": {63: 63}}, r"the example's lengths: \[6, 64\]"),
        ({"sizes": {64: [0]}}, "a length above 0"),
        ({"sizes": 3}, "'fixed', or a dict"),
        ({"keep": "gat"}, "Did you mean 'gate'"),
        ({"layouts": "sparse"}, "Unknown layout"),
        ({"case": "rows=3"}, "The example is 'gate.shape"),
        ({"effort": -1}, "from 0 on"),
        ({"backwards": True}, "Unknown keyword"),
    ],
)
def test_a_bad_keyword_is_refused(keywords, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        check(swiglu, swiglu, (X, Y), **keywords)
