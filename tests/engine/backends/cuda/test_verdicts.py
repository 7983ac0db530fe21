"""How `make test-gpu` tells a verdict on cuDNN from a fault of ours. NumPy's softmax stands in for cuDNN's."""

from dataclasses import replace

import numpy as np
import pytest

from bf16check.engine.backends.numpy import NumpyBackend
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_check
from tests.engine.backends.cuda.verdicts import dtypes_owed_by_cudnn, sort_failures
from tests.engine.devices.cards import card


class Overflowing(NumpyBackend):
    """A library that does not subtract the maximum."""

    def run(self, case, device):
        x = case.tensors["X"]
        with np.errstate(all="ignore"):
            terms = np.exp(x.astype(np.float32))
            out = (terms / terms.sum(case.attrs.axis, keepdims=True)).astype(x.dtype)
        return replace(super().run(case, device), outputs={"Out": out})


class WrongAxis(NumpyBackend):
    def run(self, case, device):
        return super().run(replace(case, attrs=case.attrs.model_copy(update={"axis": 0})), device)


class Overrunning(Overflowing):
    def run(self, case, device):
        return replace(super().run(case, device), overrun=["Out"])


@pytest.mark.parametrize(
    ("backend", "is_verdict"), [(Overflowing(), True), (WrongAxis(), False), (Overrunning(), False)]
)
def test_only_a_sound_call_gives_a_verdict(backend, is_verdict):
    name = "softmax.large_logits"
    verdicts, ours = sort_failures(backend, [run_check(find_check(name), backend)])
    assert (list(verdicts), list(ours)) == (([name], []) if is_verdict else ([], [name]))


def test_a_t4_owes_no_bfloat16():
    assert dtypes_owed_by_cudnn("softmax", card("7.5")) == {"float16", "float32"}
    assert dtypes_owed_by_cudnn("attention", card("9.0")) == {"bfloat16", "float16"}
