"""The OpenAPI document is true: Schemathesis finds no server error and no response that breaks it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.installs import ROOT
from tests.servers import running_server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# A list of every op's checks takes seconds to validate.
ONE_OP = """
[[operations]]
include-name = "GET /v1/checks"
parameters = { "query.op" = "relu" }
"""


def assert_schemathesis_passes(server, folder, options):
    (folder / "schemathesis.toml").write_text(ONE_OP)
    options += f" --checks {CHECKS} --seed 1 --request-timeout 120 --suppress-health-check all"
    options += " --generation-database none"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *options.split()]
    # Hypothesis keeps its tables of Unicode there, which take seconds to compute.
    environment = os.environ | {"HYPOTHESIS_STORAGE_DIRECTORY": str(ROOT / ".hypothesis")}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]


def test_schemathesis(server, tmp_path):
    """Without the routes of runs, which wait for whole runs."""
    assert_schemathesis_passes(server, tmp_path, "--phases examples,fuzzing --max-examples 10 --exclude-tag runs")


@pytest.mark.extras
def test_schemathesis_at_length(tmp_path):
    # A server of its own, since it leaves runs behind. The limit keeps them short.
    with running_server(max_run_results=300) as server:
        assert_schemathesis_passes(server, tmp_path, "--phases examples,coverage,fuzzing --max-examples 150")


def test_every_example_works(http):
    """Each route, with the first example of each of its path parameters, and of its body."""
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        for method, route in methods.items():
            stated = {where: {} for where in ("path", "query")}
            for parameter in route.get("parameters", []):
                if parameter["in"] == "path" or (path, method, parameter["name"]) == ("/v1/convert", "get", "values"):
                    stated[parameter["in"]][parameter["name"]] = parameter["schema"]["examples"][0]
            body = route.get("requestBody", {}).get("content", {}).get("application/json", {}).get("example")
            response = http.request(method, path.format(**stated["path"]), params=stated["query"], json=body)
            if path == "/v1/runs" and method == "post":
                assert http.get(f"{response.headers['location']}?gate=true").status_code == 200
            # Forgetting a worker needs a fleet that has one.
            unusual = {"post /v1/runs": 202, "post /v1/runs/posted": 201, "delete /v1/hosts/{name}": 404}
            expected = unusual.get(f"{method} {path}", 200)
            assert response.status_code == expected, (path, response.text)
            assert "content" in route["responses"].get(str(expected), route["responses"]["4XX"])
