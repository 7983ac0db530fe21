"""The OpenAPI document is true: Schemathesis finds no server error and no response that breaks it."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import running_server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.parametrize(
    ("phases", "examples"),
    [("examples,fuzzing", 10), pytest.param("examples,coverage,fuzzing", 150, marks=pytest.mark.extras)],
)
def test_schemathesis(tmp_path, phases, examples):
    options = f"--checks {CHECKS} --phases {phases} --max-examples {examples} --seed 1"
    options += " --request-timeout 120 --suppress-health-check all"
    options += " --exclude-tag runs" * ("coverage" not in phases)  # They wait for whole runs.
    program = Path(sys.executable).with_name("schemathesis")
    # A server of its own, since it leaves runs behind. The limit keeps them short.
    with running_server(max_run_results=300) as server:
        command = [program, "run", f"{server.url}/openapi.json", *options.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]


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
            expected = {("/v1/runs", "post"): 202, ("/v1/hosts/{name}", "delete"): 404}.get((path, method), 200)
            assert response.status_code == expected, (path, response.text)
            assert "content" in route["responses"].get(str(expected), route["responses"]["4XX"])
