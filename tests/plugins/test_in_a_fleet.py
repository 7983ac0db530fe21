"""Workers with different plugins."""

import pytest

from tests.plugins.packages import edited_copy, python_path
from tests.runs.fleet.brokers import MACHINE, running_fleet

pytestmark = pytest.mark.extras


def finished_run(fleet, **request):
    return fleet.http.post("/v1/runs?gate=true", json=request).json()


def statuses(run):
    return {(each["host"], each["op"], each["status"]) for each in run["results"]}


def test_workers_are_told_apart_by_their_plugins(sample, tmp_path):
    entry_points = "acme_chip-1.0.dist-info/entry_points.txt"
    only_op = edited_copy(sample, tmp_path / "only_op", entry_points, "[bf16check.backends]", "[elsewhere]")
    edited = edited_copy(sample, tmp_path / "edited", "acme_chip/ops.py", "(5, 7)", "(1, 1)")
    broken = edited_copy(sample, tmp_path / "broken", "acme_chip/__init__.py", '"""A', 'import acme_driver\n"""A')
    folders = {"same": sample, "edited": edited, "broken": broken}

    with running_fleet(["env", f"PYTHONPATH={python_path(only_op)}", *MACHINE]) as fleet:
        fleet.command = MACHINE
        for name, folder in folders.items():
            fleet.join(name, environment=[f"PYTHONPATH={python_path(folder)}"])
        hosts = fleet.hosts()
        assert [plugin["name"] for plugin in hosts["hub"]["plugins"]] == ["smooth_abs"]
        assert [device["id"] for device in hosts["same"]["devices"]] == ["cpu", "npu:0", "npu:1"]
        assert "acme_driver" in hosts["broken"]["plugins"][0]["error"]

        # The server has neither this backend nor its kind of device.
        request = {"select": ["smooth_abs.basic", "relu.basic"], "backends": ["acme"]}
        good = finished_run(fleet, **request, hosts=["same"], devices=["npu:1"])
        assert (good["status"], good["counts"]["passed"]) == ("passed", 2)

        run = finished_run(fleet, **request)
        assert run["status"] == "error"
        assert statuses(run) == {
            *((host, op, "skipped") for host in ("hub", "broken") for op in ("relu", "smooth_abs")),
            ("same", "relu", "passed"),
            ("same", "smooth_abs", "passed"),
            ("edited", "relu", "passed"),
            ("edited", "smooth_abs", "error"),
        }, run["reason"]
        reasons = {each["host"]: each["reason"] for each in run["results"] if each["op"] == "smooth_abs"}
        assert "Install the same package on both" in reasons["edited"]
        assert "No module named 'acme_driver'" in reasons["broken"]
        assert any(warning.startswith("broken: The op plugin 'smooth_abs'") for warning in run["warnings"])
        assert sorted([place["host"] for place in group["devices"]] for group in run["twins"]) == [
            ["edited", "edited"],
            ["same", "same"],
        ]

        # What no plugin touches is not harmed.
        assert finished_run(fleet, select=["smooth_abs.basic", "relu.basic"])["status"] == "passed"

        other = finished_run(fleet, **request, hosts=["edited"], devices=["npu:1"])
        comparison = fleet.http.get(f"/v1/runs/{other['id']}/compare/{good['id']}").json()
        changed = {change["name"] for change in comparison["environment_changes"]}
        assert {"plugins.op.smooth_abs", "plugins.backend.acme"} <= changed
