import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.backends.torch import kernels
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_check

pytestmark = pytest.mark.extras


@pytest.mark.parametrize(("backend", "is_on"), [("torch", False), ("torch_default", True)])
def test_only_torch_default_leaves_onednn_on(backend, is_on, monkeypatch):
    import torch

    seen = []

    def relu(library, tensors, _):
        seen.append(torch.backends.mkldnn.enabled)
        return library.relu(tensors["X"])

    monkeypatch.setitem(kernels.KERNELS, "relu", relu)
    assert run_check(find_check("relu.basic"), BACKENDS[backend]).status == "passed"
    assert seen == [is_on]


def test_torch_default_runs_attention_and_names_pytorchs_known_faults():
    assert run_check(find_check("attention.basic"), BACKENDS["torch_default"]).status == "passed"
    result = run_check(find_check("sgd.basic"), BACKENDS["torch_default"])
    assert [fault.id for fault in result.known_faults] == ["torch-1"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_torch_compile_compiles_both_directions_and_skips_the_optimisers():
    import torch

    backend, compiled = BACKENDS["torch_compile"], torch._dynamo.utils.counters["stats"]
    before = compiled["unique_graphs"]
    results = [run_check(find_check(name), backend) for name in ("softmax.basic", "softmax.basic.grad", "sgd.basic")]
    assert [result.status for result in results] == ["passed", "passed", "skipped"]
    assert compiled["unique_graphs"] == before + 2
