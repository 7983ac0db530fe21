"""The sample package beside plugins that fail in every way, as the commands and the routes show them."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

from bf16check import extend
from bf16check.engine.devices.models import Cpu
from bf16check.engine.plugins import trial
from tests.docs.pages import blocks
from tests.plugins.packages import SAMPLE, python_path, write_package
from tests.servers import SERVE, clean_environment, client_of, running_server

FAILING_IMPORTS = {
    "raises": "raise RuntimeError('no <b>driver</b>')",
    "exits": "import sys; sys.exit(3)",
    "crashes": "import os, signal; os.kill(os.getpid(), signal.SIGKILL)",
}
FAILED_OPS = {
    "exits": "SystemExit: 3",
    "wrong_type": "no subclass or instance of bf16check.extend.Op",
    "misnamed": "Its `name` is 'another'",
    "softmax": "a built-in op of this name",
    "twice": "adds one of the same name",
    "no_backward": "no `backward`",
    "recipes_raise": "ZeroDivisionError",
    "wrong_slot": "The check wrong_slot.a is invalid. Unknown input",
    "wrong_attribute": "Did you mean 'epsilon'?",
    "wrong_suite": "smoke, standard, full",
    "same_recipe": "same_recipe.a twice",
    "too_large": "BF16CHECK_MAX_CASE_FLOPS",
    "absent": "has no attribute 'absent'",
}
FAILED_BACKENDS = {
    "raises": "RuntimeError: no <b>driver</b>",
    "crashes": "Importing crashes crashed the process (Killed)",
    "numpy": "a built-in backend of this name",
    "ops_as_text": "`ops` must be a collection",
    "takes_cuda": "other than cpu, cuda and gpu",
}


@pytest.fixture(scope="module")
def path(sample, tmp_path_factory):
    def entries(*names):
        return {name: f"{name if name in FAILING_IMPORTS else 'broken'}:{name}" for name in names}

    folder = tmp_path_factory.mktemp("broken")
    modules = FAILING_IMPORTS | {"broken": Path(__file__).with_name("broken.py").read_text()}
    ops, backends = entries(*FAILED_OPS, "wrong_gradient"), entries(*FAILED_BACKENDS, "undescribed")
    write_package(folder, "broken", modules, ops, backends)
    write_package(folder, "rival", {}, ops=entries("twice"))
    return python_path(sample, folder)


@pytest.fixture(scope="module")
def server(path):
    with running_server(["env", f"PYTHONPATH={path}", *SERVE], workers=1) as running:
        yield running


@pytest.fixture(scope="module")
def http(server):
    with client_of(server) as client:
        yield client


def python(*arguments, **variables):
    environment = clean_environment(workers=1) | variables
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=300)


def finished_run(http, **request):
    return http.post("/v1/runs?gate=true", json=request).json()


def assert_names_each_failure_once(plugins, log):
    causes = {("op", name): cause for name, cause in FAILED_OPS.items()}
    causes |= {("backend", name): cause for name, cause in FAILED_BACKENDS.items()}
    failed = [plugin for plugin in plugins if plugin["error"]]
    assert {(plugin["kind"], plugin["name"]) for plugin in failed} == set(causes)
    for plugin in failed:
        assert causes[plugin["kind"], plugin["name"]] in plugin["error"]
        assert log.count(f"'{plugin['name']}' of {plugin['package']} 0.1 failed to load: {plugin['error']}") == 1


def test_the_sample_imports_nothing_of_bf16check_but_extend_and_is_what_the_page_shows():
    sources = [(SAMPLE / "acme_chip" / name).read_text() for name in ("ops.py", "backend.py")]
    for source in sources:
        imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
        assert [node.module for node in imports] == ["bf16check.extend"]
        assert {alias.name for alias in imports[0].names} <= set(extend.__all__)
    assert blocks("docs/extending.md", "py")[:2] == sources
    assert blocks("docs/extending.md", "toml") == [(SAMPLE / "pyproject.toml").read_text()]


def test_the_page_explains_each_name_of_the_contract():
    page = (SAMPLE.parents[2] / "docs" / "extending.md").read_text()
    assert [name for name in extend.__all__ if f"`{name}`" not in page or not hasattr(extend, name)] == []


def test_bf16check_run_checks_the_samples_op_on_its_backend_and_names_each_failure_once(path, tmp_path):
    options = ["run", "--select", "smooth_abs.*,relu.basic", "--backend", "acme", "--device", "npu:1", "--json"]
    done = python("-m", "bf16check", *options, PYTHONPATH=path, BF16CHECK_DATA_DIR=str(tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr
    run = json.loads(done.stdout)
    passed = [result for result in run["results"] if result["status"] == "passed"]
    assert {(each["op"], each["device"]) for each in passed} == {("smooth_abs", "npu:1"), ("relu", "npu:1")}
    assert (run["counts"]["passed"], run["counts"]["skipped"]) == (7, 6)
    log = done.stderr.partition("Warning: ")[0]  # The run's summary follows it.
    assert_names_each_failure_once(run["environment"]["hosts"][0]["plugins"], log)


def test_an_outsider_can_test_an_op_whose_module_was_imported_first(path):
    code = """
import broken
from bf16check.extend import assert_op_is_sound
assert_op_is_sound("smooth_abs")
print("sound")
assert_op_is_sound("wrong_gradient")
"""
    done = python("-c", code, PYTHONPATH=path)
    assert done.stdout.endswith("sound\n"), done.stderr
    assert "wrong_gradient.basic.float32.grad: `backward` for X@GRAD is not the derivative" in done.stderr


@pytest.mark.extras
def test_the_routes_list_the_op_its_checks_and_the_devices(http):
    assert http.get("/v1/ops/smooth_abs").json()["attrs"]["properties"]["epsilon"]["default"] == 0.25
    listed = {op["name"] for op in http.get("/v1/ops").json()["ops"]}
    assert listed & {"smooth_abs", *FAILED_OPS} == {"smooth_abs", "softmax"}
    assert len(http.get("/v1/checks?op=smooth_abs").json()["checks"]) == 12
    assert [device["id"] for device in http.get("/v1/devices").json()["devices"]][-2:] == ["npu:0", "npu:1"]
    # The released client knows only CPUs and GPUs, and must be able to read it as one of them.
    assert Cpu.model_validate(http.get("/v1/devices/npu:1").json()).name == "Acme A1"


@pytest.mark.extras
def test_a_check_runs_on_the_plugins_device_and_an_upload_is_judged(http):
    result = http.post("/v1/checks/smooth_abs.basic/run?backend=acme&device=NPU:1").json()
    assert (result["status"], result["device"]) == ("passed", "npu:1")
    assert http.post("/v1/checks/relu.basic/run?backend=acme&device=npu:2").json()["status"] == "skipped"
    for out, status in ((0.5, "passed"), (0.25, "failed")):
        upload = {"inputs": {"X": [0]}, "outputs": {"Out": [out]}}
        assert http.post("/v1/ops/smooth_abs/verify", json=upload).json()["status"] == status


@pytest.mark.extras
def test_a_run_records_the_plugins_warns_of_failed_ones_and_compares_the_chips(http):
    run = finished_run(http, select=["smooth_abs.basic", "softmax.basic"], backends=["acme", "numpy"])
    assert (run["status"], run["counts"]["passed"]) == ("passed", 3)
    [twins] = run["twins"]
    assert (twins["model"], twins["compared"], len(twins["devices"])) == ("Acme A1", 1, 2)
    plugins = run["environment"]["hosts"][0]["plugins"]
    assert [(each["name"], each["version"]) for each in plugins if each["package"] == "acme-chip"] == [
        ("smooth_abs", "1.0"),
        ("acme", "1.0"),
    ]
    assert len(run["warnings"]) == sum(each["error"] is not None for each in plugins)
    assert len(http.get(f"/v1/runs/{run['id']}/results?device=npu:1").json()["results"]) == 2
    assert http.get(f"/v1/runs/{run['id']}/results?device=nup:1").status_code == 422


@pytest.mark.parametrize("device", ["cdua", "cdua:0", "npu", "nup:0", "cpu:0"])
@pytest.mark.extras
def test_a_misspelt_device_is_still_refused(http, device):
    for answer in (
        http.post(f"/v1/checks/relu.basic/run?backend=acme&device={device}"),
        http.post("/v1/runs", json={"devices": [device]}),
    ):
        assert answer.status_code == 422
        assert "no device id" in answer.text


@pytest.mark.extras
def test_each_failure_is_in_the_log_and_the_inventory(server, http):
    assert_names_each_failure_once(http.get("/v1/devices").json()["plugins"], server.log.read_text())


@pytest.mark.extras
def test_asking_for_a_failed_plugin_names_the_failure(http):
    answers = [
        (http.get("/v1/ops/recipes_raise"), 404, "ZeroDivisionError"),
        (http.get("/v1/checks?op=recipes_raise"), 404, "ZeroDivisionError"),
        (http.post("/v1/checks/recipes_raise.basic/run"), 404, "ZeroDivisionError"),
        (http.post("/v1/runs", json={"select": ["relu.*", "recipes_r*"]}), 422, "ZeroDivisionError"),
        (http.post("/v1/checks/relu.basic/run?backend=crashes"), 422, "crashed the process"),
        (http.post("/v1/runs", json={"backends": ["numpy", "raises"]}), 422, "RuntimeError"),
    ]
    for answer, status, cause in answers:
        assert (answer.status_code, cause in answer.text) == (status, True), answer.text


@pytest.mark.extras
def test_a_probe_that_lists_an_undeclared_device_leaves_its_backend_unavailable(http):
    run = finished_run(http, select=["relu.basic"], backends=["undescribed"])
    assert run["status"] == "error"
    assert "lists 'tpu:0', which is neither" in run["reason"]


def test_an_import_that_hangs_or_ends_the_process_is_found_in_a_child(tmp_path, monkeypatch):
    modules = {"hangs": "import time; time.sleep(600)", "fine": "", "ends": "import os; os._exit(0)"}
    monkeypatch.syspath_prepend(write_package(tmp_path, "some", modules))
    monkeypatch.setattr(trial, "IMPORT_SECONDS", 1)
    monkeypatch.setenv("_BF16CHECK_FATAL_PLUGINS", "")
    assert trial.try_imports(modules) == {
        "fine": None,
        "hangs": "Importing hangs took longer than 1 seconds.",
        "ends": "Importing ends ended the process with status 0.",
    }
