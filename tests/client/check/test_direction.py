"""A forward function that is given with direction="grad"."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from bf16check import CheckFailed, InvalidInput

pytestmark = pytest.mark.filterwarnings("ignore::bf16check.UntestedWarning")

EXPECTED = "A backward function was expected"


def softmax(x, axis=-1):
    wide = x.astype(np.float32)
    terms = np.exp(wide - wide.max(axis, keepdims=True))
    return (terms / terms.sum(axis, keepdims=True)).astype(x.dtype)


def rms_norm(x, weight):
    wide = x.astype(np.float32)
    return (wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + 1e-6) * weight).astype(x.dtype)


FORWARD = {
    "an attribute takes X": ("softmax", softmax),
    "PyTorch's attribute takes X": ("softmax", lambda x, dim: softmax(x, dim)),
    "a setting takes X": ("relu", lambda x, inplace=False: np.maximum(x, 0).astype(x.dtype)),
    "a faulty one, by its setting": ("relu", lambda x, inplace=False: x),
    "all checks are skipped": ("scale", lambda x, scale=1, bias=0: x),
    "any number of tensors": ("softmax", lambda *args: softmax(args[0])),
    "an optional input takes X": ("rms_norm", rms_norm),
    "one of an op's kinds": ("pool2d", lambda *args, **_: sliding_window_view(args[0], (3, 3), (2, 3)).max((4, 5))),
    "a binary op with a buffer": ("elementwise_mul", lambda x, y, out=None: x * y),
    "a binary op with any number": ("elementwise_add", lambda *args: args[0] + args[1]),
}


@pytest.mark.parametrize("name", FORWARD)
def test_it_is_told_that_a_backward_function_was_expected(client, name):
    op, function = FORWARD[name]
    with pytest.raises(CheckFailed, match=f"{EXPECTED}.* the forward function") as failure:
        client.check(function, op, direction="grad", select="*basic.*,*.strided.*")
    report = failure.value.report
    assert ({result.status for result in report.results}, report.grade) == ({"error"}, None)
    assert str(failure.value).count(EXPECTED) == 1


@pytest.mark.parametrize(("op", "function"), [("relu", lambda x: x), ("matmul", lambda x, y: x @ y)])
def test_too_few_parameters_say_so_at_once(client, op, function):
    with pytest.raises(InvalidInput, match=f"{EXPECTED}.* is called with Out@GRAD, X"):
        client.check(function, op, direction="grad")


@pytest.mark.parametrize(
    "faulty",
    [
        lambda upstream, x: upstream,
        lambda upstream, x: np.maximum(x, 0).astype(x.dtype),
        lambda *args: args[0] * 2,
        # On one argument this is relu itself. Its fault shows only where many elements go in.
        lambda *args: np.where(args[-1] > 0, args[0], 0 if args[0].size < 10_000 else 1).astype(args[0].dtype),
    ],
)
def test_a_faulty_backward_function_keeps_its_verdict(client, faulty):
    report = client.check(faulty, "relu", direction="grad", select="*.basic.*,*.every_pattern.*", raises=False)
    assert (report.passed, report.grade, EXPECTED in repr(report)) == (False, "wrong", False)
