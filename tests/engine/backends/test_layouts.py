"""Backends get the layouts that a check states, or say that they did not."""

from dataclasses import replace

import numpy as np
import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.backends.numpy import NumpyBackend
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_check
from bf16check.engine.tensors.buffers import Buffer
from bf16check.engine.tensors.layouts import BROADCASTS, LAYOUTS, layout_of
from tests.cases import kinds

EXTRAS = [pytest.param(name, marks=pytest.mark.extras) for name in ("torch", "paddle", "onednn")]


class Changed(NumpyBackend):
    def __init__(self, change):
        self.change = change

    def run(self, case, device):
        return self.change(case, super().run(case, device))


@pytest.mark.parametrize("backend", ["numpy", *EXTRAS])
def test_every_layout_passes_and_a_dense_copy_is_told(backend):
    for layout in LAYOUTS[1:]:
        for name in (f"tanh.X=2x3x4x5-{layout}.float32", f"tanh.X=2x3x4x5~upstream={layout}.float32.grad"):
            result = run_check(find_check(name), BACKENDS[backend])
            is_copied = backend == "onednn" and layout in BROADCASTS
            assert (result.status, len(result.warnings)) == ("passed", is_copied), name


@pytest.mark.extras
def test_paddles_views_have_the_stated_strides_and_alignment():
    def view(name):
        return BACKENDS["paddle"].to_view(Buffer.holding(np.ones((3, 4), "f4"), layout_of(name, (3, 4))), "cpu", False)

    BACKENDS["paddle"].load().set_device("cpu")
    assert (view("padded").strides, view("misaligned").data_ptr() % 16) == ([16, 1], 4)


def test_an_outputs_layout_is_said_not_to_be_tested():
    result = run_check(find_check("relu.X=3x5~out=padded"), BACKENDS["numpy"])
    assert result.warnings == ["A layout was not tested: Out should be padded, and this backend holds it dense."]


@pytest.mark.parametrize(("name", "status"), [("relu.X=3x5", "failed"), ("relu.basic", "passed")])
def test_an_overwritten_input_fails_only_a_check_that_states_layouts(name, status):
    result = run_check(find_check(name), Changed(lambda _, run: replace(run, inputs={"X": run.outputs["Out"]})))
    assert (result.status, kinds(result)) == (status, ["input_overwritten"])


def test_bits_that_depend_on_the_batch_are_reported():
    def one_step_up_alone(case, run):
        out = run.outputs["Out"]
        return replace(run, outputs={"Out": np.nextafter(out, np.inf) if len(out) == 1 else out})

    check = find_check("reduce_sum.batch_invariance.float32")
    assert kinds(run_check(check, BACKENDS["numpy"])) == []
    result = run_check(check, Changed(one_step_up_alone))
    assert (result.status, kinds(result)) == ("passed", ["batch_variant"])
    assert result.findings[0].message.startswith("128 elements have other bits in batches of 1 than in one of 320")
