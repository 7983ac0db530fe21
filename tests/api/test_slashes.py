"""No path is redirected, since curl takes a 3xx for success."""

import json
import re
import subprocess

import pytest


def with_stray_slashes(path):
    return [f"{path}/", f"{path}//", f"/{path}", path.replace("/", "//")]


def test_every_route_responds_as_it_does_without_stray_slashes(server, http):
    paths = http.get("/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"{\w+}", "relu.x", path)) for path, methods in paths.items() for method in methods]
    routes += [("get", path) for path in ("/docs", "/openapi.json", "/static", "/static/core/api.js", "/v1", "/")]
    for method, path in routes:
        # The routes refuse this query or that name, so none does its work.
        due = http.request(method, f"{path}?stranger=1")
        for variant in with_stray_slashes(path):
            response = http.request(method, f"{server.url}{variant}?stranger=1")
            assert response.status_code == due.status_code, variant
            assert not response.is_redirect
            assert path == "/docs" or response.content == due.content


def test_a_missing_id_opens_no_gate(http):
    for path in ("/v1/runs/", "/v1/runs//compare/latest", "/v1/runs/latest/compare/"):
        assert http.get(path, params={"gate": "true"}).is_client_error


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/runs/", {"select": ["relu.basic"]}, "passed"),
        ("/v1/runs/", {"select": ["cast.basic"], "rounding": "toward_zero"}, "failed"),
        ("//v1/ops/relu//verify/", {"X": [1, -1], "Out": [1, 0]}, "passed"),
        ("//v1/ops/relu//verify/", {"X": [1, -1], "Out": [1, -1]}, "failed"),
    ],
)
def test_curl_is_gated_by_the_verdict(server, path, body, status):
    command = ["curl", "-s", "--noproxy", "*", "--fail-with-body", "-d", json.dumps(body)]
    curl = subprocess.run([*command, f"{server.url}{path}?gate=true"], capture_output=True, timeout=60)
    assert (json.loads(curl.stdout)["status"], curl.returncode) == (status, 0 if status == "passed" else 22)


@pytest.mark.parametrize(("path", "base"), [("/docs/", "../"), ("/docs//", "../../")])
def test_the_api_page_still_finds_its_files(http, path, base):
    assert f'<base href="{base}">' in http.get(path).text
