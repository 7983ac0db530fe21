import pytest

from tests.runs.fleet.brokers import running_fleet


@pytest.fixture
def fleet(request):
    """Whatever a test does to it, the password shows in no log and no answer. Its parameter is the heartbeat."""
    with running_fleet(heartbeat_seconds=getattr(request, "param", 2)) as running:
        yield running
        answers = [running.http.get(path).text for path in ("/v1/hosts", "/v1/runs", "/v1/runs/latest", "/metrics")]
        for text in [*answers, *(each.log.read_text() for each in running.processes)]:
            assert "sesame" not in text
            assert "A fault in bf16check" not in text
