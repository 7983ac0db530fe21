"""What the torch, onednn and paddle backends have in common."""

import subprocess
import sys
from dataclasses import replace
from importlib import metadata

import numpy as np
import pytest

from benchmarks import transformer
from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases.catalog import RANDOM_UPSTREAM, fill, find_check
from bf16check.engine.cases.signatures import sign, upstream_slot
from bf16check.engine.check import DEFAULT_POLICY, run_case, run_check
from bf16check.engine.ops import OPS
from bf16check.engine.ops.recipes.generators import normal
from bf16check.engine.tensors.specs import TensorSpec
from tests.cases import passes_or_is_empty
from tests.checks import NARROW_OPS
from tests.engine.ops.random_cases import describe, random_cases
from tests.released_ops import RELEASED_OPS

DISTRIBUTIONS = {"torch": "torch", "onednn": "onednn-cpu-gomp", "paddle": "paddlepaddle"}
PRELUDE = """
import sys
from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_check
"""


def printed_by(code, *args):
    done = subprocess.run([sys.executable, "-c", PRELUDE + code, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.strip()


@pytest.fixture(params=DISTRIBUTIONS)
def backend(request):
    backend = BACKENDS[request.param]
    if backend.name == "onednn" and not any(metadata.distributions(name=DISTRIBUTIONS["onednn"])):
        pytest.skip("Intel has no wheel for this platform.")
    return backend


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_without_its_extra_a_check_is_skipped_and_says_why(name, monkeypatch):
    if any(metadata.distributions(name=DISTRIBUTIONS[name])):
        pytest.skip("The extra is installed.")
    monkeypatch.delenv("BF16CHECK_ONEDNN_LIBRARY", raising=False)
    result = run_check(find_check("softmax.basic"), BACKENDS[name])
    assert (result.status, result.grade) == ("skipped", None)
    assert result.reason.startswith("Not installed")
    assert f"`{name}` extra" in result.reason


@pytest.mark.parametrize("name", ["torch", "paddle"])
def test_a_broken_install_gives_its_own_complaint(name, tmp_path):
    (tmp_path / f"{name}.py").write_text("raise OSError('libgomp.so.1 is missing')")
    code = "sys.path.insert(0, sys.argv[1]); print(BACKENDS[sys.argv[2]].probe().reason)"
    assert printed_by(code, str(tmp_path), name).endswith("is installed but does not start: libgomp.so.1 is missing")


def test_their_ops_are_real_ones_and_cover_the_released():
    fused = {fault.op for fault in transformer.FAULTS} | set(NARROW_OPS)
    lacking = {"torch": set(), "paddle": fused, "onednn": {"lookup_table", "lookup_table_v2", "sgd", *fused}}
    for name, expected in lacking.items():
        assert set(BACKENDS[name].ops) <= set(OPS)
        assert RELEASED_OPS - set(BACKENDS[name].ops) == expected


@pytest.mark.extras
def test_listing_the_ops_loads_no_library():
    code = """
from bf16check.engine.backends.onednn.api import load_api
assert all(list(backend.ops) for backend in BACKENDS.values())
print({"torch", "paddle"} & set(sys.modules), load_api.cache_info().misses)
"""
    assert printed_by(code) == "set() 0"


@pytest.mark.extras
@pytest.mark.skipif(sys.platform != "linux", reason="Intel's wheel is for Linux.")
@pytest.mark.parametrize("order", [["onednn", "paddle", "torch"], ["torch", "paddle", "onednn"]], ids="-".join)
def test_one_worker_runs_all_three_though_each_brings_a_onednn(order):
    code = """
for name in sys.argv[1:] * 2:
    result = run_check(find_check("conv2d.basic.float32.grad"), BACKENDS[name])
    print(result.status, result.implementation)
"""
    lines = printed_by(code, *order).splitlines()
    for name, line in zip(order * 2, lines, strict=True):
        assert line.startswith("passed ")
        assert f" {BACKENDS[name].probe().version}: " in line


@pytest.mark.extras
def test_the_server_lists_it_and_runs_it_in_a_worker(backend, http):
    (listed,) = [each for each in http.get("/v1/backends").json()["backends"] if each["name"] == backend.name]
    assert (listed["available"], listed["devices"][0]) == (True, "cpu")
    result = http.post("/v1/checks/softmax.basic.float32.grad/run", params={"backend": backend.name}).json()
    assert (result["status"], result["backend"]) == ("passed", backend.name)
    assert listed["version"] in result["implementation"]


@pytest.mark.extras
def test_an_update_in_place_leaves_the_case_as_it_was(backend):
    case = find_check("conv2d.residual.float32" if backend.name == "onednn" else "sgd.basic.float32").case()
    before = {slot: array.copy() for slot, array in case.tensors.items()}
    assert run_case(case, backend, None, DEFAULT_POLICY)[0].status == "passed"
    for slot, array in case.tensors.items():
        np.testing.assert_array_equal(array, before[slot])


@pytest.mark.extras
def test_reversed_and_gapped_views_are_read_in_logical_order(backend):
    case = find_check("tanh.basic.float32").case()
    x = case.tensors["X"]
    view = np.repeat(x[::-1], 2, -1)[::-1, ..., ::2]
    assert run_case(replace(case, tensors={"X": view}), backend, None, DEFAULT_POLICY)[0].status == "passed"


@pytest.mark.extras
@pytest.mark.parametrize("op", ["conv2d", "conv2d_transpose", "fc", "mul", "elementwise_div", "scale", "reduce_mean"])
def test_random_float32_cases_pass_or_are_skipped(backend, op):
    results = [(run_case(case, backend, None, DEFAULT_POLICY)[0], case) for case in random_cases(op)]
    assert [describe(case) for result, case in results if result.status not in ("passed", "skipped")] == []
    assert sum(result.status == "passed" for result, _ in results) > len(results) / 3


@pytest.mark.extras
@pytest.mark.parametrize("grad", [False, True], ids=["forward", "grad"])
@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("relu", {"X": (0, 3)}, {}),
        ("softmax", {"X": (0, 3)}, {}),
        ("reduce_sum", {"X": (0, 3)}, {}),
        ("layer_norm", {"X": (0, 3), "Scale": (3,)}, {}),
        ("matmul", {"X": (2, 0), "Y": (0, 3)}, {}),
        ("conv2d", {"Input": (0, 2, 3, 3), "Filter": (2, 2, 1, 1)}, {}),
        ("pool2d", {"X": (0, 2, 3, 3)}, {"pooling_type": "max", "ksize": [2, 2]}),
        ("reduce_sum", {"X": ()}, {}),
        ("tanh", {"X": (1,) * 15 + (2,)}, {}),
    ],
)
def test_empty_and_extreme_shapes_pass_or_are_skipped(backend, op, shapes, attrs, grad):
    specs = {slot: TensorSpec(dtype="float32", shape=shape) for slot, shape in shapes.items()}
    signature = sign(OPS[op], OPS[op].attributes(**attrs), specs, "float32", list(specs) if grad else None)
    sources = {slot: normal(shape) for slot, shape in shapes.items()} | {upstream_slot(OPS[op]): RANDOM_UPSTREAM}
    result, _ = run_case(fill(signature, sources, "edge"), backend, None, DEFAULT_POLICY)
    assert result.status == "skipped" or passes_or_is_empty(result), result.reason
