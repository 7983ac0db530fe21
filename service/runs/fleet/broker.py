"""What a server and its workers agree on: the keys in Redis, the times, and how to connect.

Celery carries a job to its host's queue. A set names the workers, and the other keys expire:

- `host:NAME` is a worker's heartbeat, and its claim to the name.
- `wanted:RUN:NAME` lives while the server waits for a job. A worker drops a job that has none.
- `results:RUN:NAME` is the stream of that job's results.
"""

import os
from functools import cache
from hashlib import sha256
from pathlib import Path

from celery import Celery
from kombu.exceptions import KombuError
from pydantic import SecretStr
from redis import AuthenticationError, RedisError
from redis.asyncio import Redis

from ... import engine
from ...version import __version__

TASK = "bf16check.job"
HOSTS = "bf16check:hosts"
SERVER_RELEASE = "bf16check:server"

BEAT_SECONDS = 2
HEARTBEAT_LIFE_SECONDS = 8
SILENCE_SECONDS = 12
"""A host that has not been heard for this long is lost. It leaves room for a restart of Redis."""
WANTED_LIFE_SECONDS = 20
_SOCKET_SECONDS = 2

BROKER_ERRORS = (RedisError, KombuError, OSError)


def host_key(name: str) -> str:
    return f"bf16check:host:{name}"


def wanted_key(run: str, host: str) -> str:
    return f"bf16check:wanted:{run}:{host}"


def results_key(run: str, host: str) -> str:
    return f"bf16check:results:{run}:{host}"


def queue_name(host: str) -> str:
    return f"bf16check.{host}"


@cache
def release() -> str:
    """Installs from git share a version number, so it also tells the source that makes and judges the checks."""
    root = Path(engine.__file__).parent
    sources = sorted(path for path in root.rglob("*.py") if not path.is_relative_to(root / "backends"))
    digest = sha256("".join(path.read_text("utf-8") for path in sources).encode()).hexdigest()
    return f"{__version__} (checks {digest[:8]})"


def refusal(name: str, worker_release: str, server_release: str) -> str:
    return (
        f"The worker {name} is refused: it runs bf16check {worker_release}, and the server {server_release}. "
        "Their checks may differ. Install the same version on both."
    )


def connect(url: SecretStr) -> Redis:
    """A frozen Redis fails it within seconds. Each job that is waited for holds one connection."""
    client: Redis = Redis.from_url(
        url.get_secret_value(),
        decode_responses=True,
        protocol=2,
        socket_timeout=_SOCKET_SECONDS,
        socket_connect_timeout=_SOCKET_SECONDS,
        max_connections=2**16,
    )
    return client


def celery_app(url: SecretStr, retries: bool) -> Celery:
    """A worker `retries` its connection for ever. A server must not: it has a run to end."""
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]  # Another program's, and they would override these settings.
    app = Celery("bf16check", broker=url.get_secret_value(), set_as_current=False)
    timeouts = {"socket_timeout": _SOCKET_SECONDS, "socket_connect_timeout": _SOCKET_SECONDS}
    app.conf.update(
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_publish_retry=False,
        broker_transport_options=timeouts if retries else timeouts | {"max_retries": 0},
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # No task here is affected. False only warns.
    )
    return app


def trouble(error: Exception) -> str:
    """Only the kind of the error is told. Its text comes from other code, and must not bring the password along."""
    if isinstance(error, AuthenticationError):
        return "The broker refuses the password in BF16CHECK_BROKER."
    return f"The broker in BF16CHECK_BROKER does not answer as it should ({type(error).__name__})."
