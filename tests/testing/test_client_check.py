"""`Client.check` takes PyTorch code as its authors have it."""

import pytest
import torch
import torch.nn.functional as F

from bf16check import CheckFailed, Client, InvalidInput, NotFound

pytestmark = pytest.mark.extras


def check(function, op, **keywords):
    keywords = {"dtype": "float32", "acknowledge": True, "raises": False} | keywords
    return Client().check(function, op, **keywords)


def judged(report):
    assert report.passed, report
    return [result for result in report.results if result.status == "passed"]


@pytest.mark.parametrize("direction", ["forward", "grad"])
@pytest.mark.parametrize(
    ("function", "op"),
    [
        (F.softmax, "softmax"),
        (torch.softmax, "softmax"),
        (lambda x: torch.softmax(x, -1), "softmax"),
        (lambda x, dim: x.float().softmax(dim).to(x.dtype), "softmax"),
        (torch.nn.Softmax(dim=0), "softmax"),
        (F.gelu, "gelu"),
        (torch.nn.LeakyReLU(0.3), "leaky_relu"),
        (torch.nn.ELU(0.5), "elu"),
        (torch.nn.MaxPool2d(2), "max_pool2d"),
        (F.layer_norm, "layer_norm"),
        (F.silu, "silu"),
        (F.hardswish, "hardswish"),
        (torch.add, "add"),
        (torch.multiply, "multiply"),
        (torch.maximum, "maximum"),
        (torch.cat, "cat"),
        (F.linear, "linear"),
        (F.embedding, "embedding"),
        (F.conv2d, "conv2d"),
        (F.conv_transpose2d, "conv_transpose2d"),
        (F.max_pool2d, "max_pool2d"),
        (F.avg_pool2d, "avg_pool2d"),
    ],
)
def test_it_needs_no_glue(function, op, direction):
    results = judged(check(function, op, direction=direction, select="*.basic*,*.max_basic*,*.avg_basic*"))
    assert ("autograd" in " ".join(results[0].warnings)) == (direction == "grad")


def test_a_built_in_and_a_module_get_the_checks_settings():
    for function in (torch.softmax, module := torch.nn.Softmax(dim=0)):
        assert len({result.attrs["axis"] for result in judged(check(function, "softmax", select="*.axis*"))}) > 1
    assert module.dim == 0


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(context, x, beta=1.0):
        context.save_for_backward(x)
        context.beta = beta
        return x * (beta * x).sigmoid()

    @staticmethod
    def backward(context, upstream):
        (x,) = context.saved_tensors
        return upstream * (context.beta * x).sigmoid(), None  # The second term is missing.


@pytest.mark.parametrize("kernel", [Swish, Swish.apply])
def test_an_autograd_functions_own_backward_is_what_is_judged(kernel):
    assert {result.attrs["beta"] for result in judged(check(kernel, "swish", select="*.basic*,*.beta*"))} != {1}
    assert check(kernel, "swish", direction="grad", suite="smoke").grade == "wrong"


class Norm(torch.nn.Module):
    def __init__(self, width, uses_epsilon=True):
        super().__init__()
        self.weight, self.variance_epsilon = torch.nn.Parameter(torch.ones(width)), 1e-3
        self.width, self.uses_epsilon = width, uses_epsilon

    def forward(self, x):
        squares = x.double().square().sum(-1, keepdim=True) / self.width
        return (self.weight * x * (squares + self.variance_epsilon * self.uses_epsilon).rsqrt()).to(x.dtype)


@pytest.mark.parametrize("direction", ["forward", "grad"])
@pytest.mark.parametrize(
    ("module", "op", "slot"),
    [
        (Norm(96), "rms_norm", "X"),
        (torch.nn.RMSNorm(96), "rms_norm", "X"),
        (torch.nn.LayerNorm(96), "layer_norm", "X"),
        (torch.nn.Linear(96, 5), "linear", "Input"),
    ],
)
def test_a_module_is_checked_at_its_width_with_other_weights(module, op, slot, direction):
    before = module.weight.detach().clone()
    results = judged(check(module, op, direction=direction, select=None, layouts="dense"))
    assert {tuple(result.shapes[slot]) for result in results} == {(1, 96), (9, 96), (257, 96)}
    assert (torch.equal(module.weight, before), module.weight.grad) == (True, None)


def test_a_modules_fault_is_found_and_its_line_reproduces_it():
    module = Norm(96, uses_epsilon=False)
    failure = check(module, "rms_norm").failures[0]
    assert check(module, "rms_norm", select=failure.check).results[0].outputs == failure.outputs
    with pytest.raises(InvalidInput, match="check_kernel"):
        Client().search(module, "rms_norm")
    with pytest.raises(InvalidInput, match="check_kernel"):
        check(torch.nn.Conv2d(3, 4, 3), "conv2d")


def test_a_backward_function_of_linear_has_pytorchs_weight():
    def backward(upstream, x, weight, bias=None):
        return upstream @ weight, upstream.T @ x, upstream.sum(0)

    assert check(backward, "linear", direction="grad", tensors="torch", shapes={"Input": (4, 6), "W": (6, 3)})


def test_embedding_skips_what_pytorch_means_otherwise():
    report = check(F.embedding, "embedding", select="*.basic.*,*.sparse.*,*.padding*")
    assert report.passed
    assert {gap.name for gap in report.gaps} == {"W.rows", "padding_idx"}


def test_a_search_takes_it_too():
    report = Client().search(lambda x: x.relu(), "relu", cases=5, direction="grad", acknowledge=True)
    assert report.results[0].search.cases == {"passed": 5}


def test_the_error_is_that_of_the_tensors_which_the_function_is_meant_for():
    with pytest.raises(CheckFailed, match="'Tensor' object has no attribute 'rellu'"):
        check(lambda x: x.float().rellu(), "relu", suite="smoke", raises=True)
    with pytest.raises(CheckFailed, match="has no attribute 'rellu'") as caught:
        check(lambda x: x.astype("f4").sum().rellu(), "relu", suite="smoke", raises=True)
    assert "numpy" in str(caught.value)
    with pytest.raises(CheckFailed, match="must be Tensor"):
        check(torch.relu, "relu", suite="smoke", tensors="numpy", raises=True)


def test_an_op_that_is_not_here_points_to_check_kernel():
    with pytest.raises(NotFound, match=r"Unknown op 'mixture_of_experts'. The ops are .*check_kernel"):
        check(F.relu, "mixture_of_experts")
    with pytest.raises(NotFound, match=r"Did you mean 'swish'.*check_kernel"):
        check(F.relu, "swish2")
