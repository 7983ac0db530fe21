import re
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import pytest

from bf16check.api import dashboard
from tests.servers import client_of, running_server

STATIC = Path(dashboard.__file__).with_name("static")
SOURCES = sorted(file for file in STATIC.rglob("*") if file.is_file())
TYPES = {"": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
PROBLEM = "application/problem+json"


@pytest.fixture(scope="module")
def guarded():
    with (
        running_server(token="full", workers=1) as server,
        client_of(server) as client,
    ):
        yield client


def references(path, text):
    """The files that a page or a module of ours loads."""
    names = re.findall(r'<(?:link|script|img)\b[^>]*(?:href|src)="([^"]+)"|\bfrom "([^"]+)";', text)
    return set() if "/swagger/" in path else {urljoin(path, tag or module) for tag, module in names}


def test_every_file_is_used_and_is_served_with_its_type_and_without_a_token(guarded):
    waiting, served = {"/", "/docs"}, set()
    while waiting:
        path = waiting.pop()
        response = guarded.get(path)
        kind = response.headers["content-type"].partition(";")[0]
        assert (path, response.status_code, kind) == (path, 200, TYPES[Path(path).suffix])
        served.add(path)
        waiting |= references(path, response.text) - served
    ours = {f"/static/{file.relative_to(STATIC)}" for file in SOURCES if file.suffix != ".html"}
    assert served == ours | {"/", "/docs", "/static/swagger/swagger-ui-bundle.js", "/static/swagger/swagger-ui.css"}


@pytest.mark.parametrize("path", ["/openapi.json", "/v1/runs", "/v1/hosts", "/static/", "/static/missing.js"])
def test_nothing_else_is_open(guarded, path):
    assert guarded.get(path).status_code == 401


def test_no_file_names_another_site_or_writes_markup():
    forbidden = re.compile(r"\w+://(?!www\.w3\.org/2000/svg)|[\"'(]//|(inner|outer|insertAdjacent)HTML")
    assert [file.name for file in SOURCES if forbidden.search(file.read_text())] == []


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_the_policy_allows_the_service_alone(http, path):
    policy = dict(rule.split(" ", 1) for rule in http.get(path).headers["content-security-policy"].split("; "))
    assert (policy["default-src"], policy["frame-ancestors"], policy["form-action"]) == ("'none'",) * 3
    assert (policy["script-src"], policy["style-src"], policy["connect-src"]) == ("'self'",) * 3


@pytest.mark.parametrize(
    "path",
    [
        "/static/../__init__.py",
        "/static/%2e%2e/__init__.py",
        "/static/..%2f__init__.py",
        "/static/swagger/../../__init__.py",
        "/static/swagger/__init__.py",
        f"/static/{dashboard.__file__}",
        "/static/core",
        "/static/main.js%00",
    ],
)
def test_no_path_leads_to_another_file(server, path):
    connection = HTTPConnection(urlsplit(server.url).netloc)  # httpx would resolve the dots itself.
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        assert (response.status, response.getheader("content-type")) == (404, PROBLEM)
    finally:
        connection.close()


@pytest.mark.parametrize("path", ["/", "/docs", "/static/main.js"])
def test_a_wrong_method_is_a_problem(http, path):
    response = http.post(path)
    assert (response.status_code, response.headers["content-type"]) == (405, PROBLEM)
    assert "GET" in response.json()["detail"]


def test_a_file_is_sent_again_only_when_it_has_changed(http):
    first = http.get("/static/main.js")
    assert first.headers["cache-control"] == "no-cache"
    assert http.get("/static/main.js", headers={"If-None-Match": first.headers["etag"]}).status_code == 304
    assert http.get("/static/main.js", headers={"If-None-Match": '"older"'}).content == first.content


def test_the_schema_leaves_the_pages_out(http):
    paths = http.get("/openapi.json").json()["paths"]
    assert [path for path in paths if path in ("/", "/docs") or path.startswith("/static")] == []
