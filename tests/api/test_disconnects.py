"""Work stops when its client has left."""

import asyncio
import socket
import threading
from pathlib import Path

import httpx
import pytest
from starlette.requests import ClientDisconnect

from bf16check.api.app import create_app
from bf16check.api.routes import convert
from bf16check.settings import Settings
from bf16check.workers.dispatch import Dispatcher
from bf16check.workers.machine import Machine
from tests.conversion.files import npz
from tests.servers import FAULTY, client_of, is_gone, running_server, wait_for


class EndlessPool:
    """Stands for workers whose work never ends, and notes when it is called off."""

    def __init__(self):
        self.has_begun, self.was_cancelled = threading.Event(), False

    async def call(self, *_, **__):
        self.has_begun.set()
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            self.was_cancelled = True
            raise


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = create_app(Settings(data_dir=tmp_path_factory.mktemp("data"), token=None))
    with Machine() as app.state.machine:
        yield app


def leave_once_begun(app, has_begun, method, target, body):
    """Sends a request straight to the application, and disconnects when its work has begun."""
    path, _, query = target.partition("?")
    scope = {"type": "http", "method": method, "path": path, "raw_path": path.encode(), "query_string": query.encode()}
    scope["headers"] = [(b"host", b"localhost"), (b"content-length", b"%d" % len(body))]
    unread = [{"type": "http.request", "body": body}]

    async def receive():
        if unread:
            return unread.pop()
        while not has_begun.is_set():
            await asyncio.sleep(0.005)
        return {"type": "http.disconnect"}

    asyncio.run(asyncio.wait_for(app(scope, receive, asyncio.Queue().put), 60))


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/v1/convert", b"1\n" * 2**19),
        ("POST", "/v1/checks/relu.basic/run", b""),
        ("GET", "/v1/checks/relu.basic/inputs", b""),
        ("POST", "/v1/checks/relu.basic/verify", b"{}"),
        ("POST", "/v1/ops/relu/run", b'{"inputs": {"X": [1]}}'),
        ("POST", "/v1/ops/relu/run", b" " * 2**19),
        ("POST", "/v1/ops/relu/verify", b" " * 2**21),
        ("POST", "/v1/graphs/verify", b"{}"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_each_route_calls_off_its_worker(app, method, path, body):
    app.state.pool = pool = EndlessPool()
    app.state.dispatcher = Dispatcher(app.state.settings, app.state.machine, pool)
    leave_once_begun(app, pool.has_begun, method, path, body)
    assert pool.was_cancelled
    assert not list(app.state.settings.data_dir.glob("spool/*"))


def test_a_conversion_in_a_thread_stops_at_its_next_block(app, monkeypatch):
    has_begun, has_left, ends, convert_file = threading.Event(), threading.Event(), [], convert.convert_file

    def slow_convert_file(*arguments):
        *others, on_progress = arguments
        try:
            convert_file(*others, lambda done: (has_begun.set(), has_left.wait(60), on_progress(done)))
            ends.append("finished")
        except ClientDisconnect:
            ends.append("stopped")

    monkeypatch.setattr(convert, "convert_file", slow_convert_file)
    leave_once_begun(app, has_begun, "POST", "/v1/convert?output=report", npz(a=[1.0], b=[2.0]))
    has_left.set()
    assert wait_for(lambda: ends) == ["stopped"]


@pytest.mark.extras
def test_a_worker_whose_client_has_left_is_ended_and_replaced():
    with running_server([*FAULTY, "serve"], backends="faulty", workers=1) as server, client_of(server) as http:
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as connection:
            connection.sendall(b"POST /v1/checks/tanh.basic/run HTTP/1.1\r\nHost: localhost\r\n\r\n")
            [mark] = wait_for(lambda: list(Path(server.data_dir).glob("spinning-*")))
        assert wait_for(lambda: is_gone(int(mark.name.partition("-")[2])))
        assert http.post("/v1/checks/relu6.basic/run").json()["status"] == "passed"
        assert "Traceback" not in server.log.read_text()
