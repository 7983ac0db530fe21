import subprocess

import pytest

from bf16check.api.access import require_safe_binding
from bf16check.errors import InvalidInput
from bf16check.settings import Settings
from tests.servers import SERVE, clean_environment, client_of, running_server, wait_for

RUN = "/v1/checks/relu.basic/run"
DASHBOARD = "https://dashboard.example"


@pytest.fixture(scope="module")
def guarded():
    limits = {"max_json_bytes": 1000, "max_bundle_bytes": 5000, "max_case_bytes": 10**8, "max_case_flops": 10**9}
    with (
        running_server(
            token="full", read_token="look", cors_origins=f"{DASHBOARD}, http://b", workers=1, **limits
        ) as server,
        client_of(server) as client,
    ):
        yield client


def bearer(token):
    return {"Authorization": f"Bearer {token}".encode()}


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/healthz", {}, 200),
        ("GET", "/v1/ops", {}, 401),
        ("GET", "/openapi.json", {}, 401),
        ("GET", "/v1/ops", bearer("wrong"), 401),
        ("GET", "/v1/ops", bearer("füll"), 401),
        ("GET", "/v1/ops", {"Authorization": "Basic full"}, 401),
        ("GET", "/v1/ops", bearer("look"), 200),
        ("GET", "/v1/ops", {"Authorization": "bearer full"}, 200),
        ("GET", "/metrics", {}, 401),
        ("GET", "/v1/runs", bearer("look"), 200),
        ("POST", "/v1/runs", bearer("look"), 403),
        ("DELETE", "/v1/hosts/a", bearer("look"), 403),
        ("POST", RUN, bearer("look"), 403),
        ("GET", "/healthz/", {}, 200),
        ("GET", "/docs/", {}, 200),
        ("GET", "/v1/ops/", {}, 401),
        ("GET", "/v1//ops", {}, 401),
        ("GET", "/healthz//v1/ops", {}, 401),
        ("POST", "/v1/runs/", {}, 401),
        ("POST", "/v1//runs//", bearer("look"), 403),
        ("POST", f"{RUN}/", bearer("full"), 200),
        ("POST", f"{RUN}/", bearer("full") | {"Origin": "https://other.example"}, 403),
        ("POST", RUN, bearer("full"), 200),
        ("POST", RUN, bearer("full") | {"Origin": DASHBOARD}, 200),
        ("POST", RUN, bearer("full") | {"Origin": "https://other.example"}, 403),
    ],
)
def test_tokens_and_origins(guarded, method, path, headers, status):
    response = guarded.request(method, path, headers=headers)
    assert response.status_code == status
    assert (response.headers["content-type"] == "application/problem+json") == (status != 200)


def test_a_listed_dashboard_passes_the_preflight_and_can_read_a_refusal(guarded):
    asking = {
        "Origin": DASHBOARD,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert guarded.options(RUN, headers=asking).headers["access-control-allow-origin"] == DASHBOARD
    assert guarded.get("/v1/ops", headers={"Origin": DASHBOARD}).headers["access-control-allow-origin"] == DASHBOARD
    assert "access-control-allow-origin" not in guarded.get("/healthz", headers={"Origin": "http://c"}).headers


def test_without_a_token_only_the_services_own_pages_may_post(http, server):
    assert http.post(RUN, headers={"Origin": server.url}).status_code == 200
    assert http.post(RUN, headers={"Origin": "null"}).status_code == 403
    assert "BF16CHECK_CORS_ORIGINS" in http.post(RUN, headers={"Origin": DASHBOARD}).json()["detail"]


def test_the_reproducing_line_names_the_token_but_does_not_hold_it(guarded):
    line = guarded.post(RUN, headers=bearer("full")).json()["reproduce"]
    assert "$BF16CHECK_TOKEN" in line
    assert "full" not in line


@pytest.mark.parametrize(
    ("path", "body", "status", "limit"),
    [
        ("/v1/ops/relu/run", b" " * 1001, 413, "JSON_BYTES"),
        ("/v1/ops/relu/run", iter([b" " * 600] * 2), 413, "JSON_BYTES"),
        ("/v1/ops/relu/verify", b"{" + b" " * 1001 + b"}", 413, "JSON_BYTES"),
        ("/v1/checks/relu.basic/verify", b"\0" * 5001, 413, "BUNDLE_BYTES"),
        ("/v1/checks/softmax.attention/run", b"", 422, "CASE_BYTES"),
        (
            "/v1/ops/matmul/run",
            b'{"inputs": {"X": {"shape": [900, 900]}, "Y": {"shape": [900, 900]}}}',
            422,
            "CASE_FLOPS",
        ),
    ],
)
def test_each_limit_is_refused_by_name(guarded, path, body, status, limit):
    response = guarded.post(path, content=body, headers=bearer("full"))
    assert (response.status_code, f"BF16CHECK_MAX_{limit}" in response.json()["detail"]) == (status, True)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.org"])
def test_beyond_loopback_it_needs_a_token_or_an_opt_out(host):
    with pytest.raises(InvalidInput, match="BF16CHECK_ALLOW_ANONYMOUS"):
        require_safe_binding(host, Settings())
    require_safe_binding(host, Settings(token="secret"))
    require_safe_binding(host, Settings(allow_anonymous=True))


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"backends": "nunpy"}, "Did you mean 'numpy'"), ({"max_queued": "x"}, "BF16CHECK_MAX_QUEUED")],
)
def test_a_bad_setting_stops_the_start(settings, words):
    done = subprocess.run(
        [*SERVE, "--port", "0"], env=clean_environment(**settings), capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_requests_are_logged_without_their_tokens():
    with running_server(token="sesame-1", workers=1) as server, client_of(server) as client:
        client.get("/v1/ops", headers=bearer("sesame-1"))
        client.get("/v1/ops/a%0Ab?token=sesame-1", headers=bearer("sesame-2"))
        log = wait_for(lambda: "/v1/ops/a%0Ab 401" in (text := server.log.read_text()) and text)
    assert ("127.0.0.1 GET /v1/ops 200" in log, "sesame" in log) == (True, False)
