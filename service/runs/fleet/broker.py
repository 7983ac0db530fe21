"""What a server and its workers agree on: the keys in Redis, and how to connect.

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
from .timeouts import Timeouts

TASK = "bf16check.job"
HOSTS = "bf16check:hosts"
SERVER_RELEASE = "bf16check:server"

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
    """Gives the version and a digest of the source that makes and judges checks: installs from git share a version."""
    root = Path(engine.__file__).parent
    sources = sorted(path for path in root.rglob("*.py") if not path.is_relative_to(root / "backends"))
    digest = sha256("".join(path.read_text("utf-8") for path in sources).encode()).hexdigest()
    return f"{__version__} (checks {digest[:8]})"


def describe_mismatch(name: str, worker_release: str, server_release: str) -> str:
    return (
        f"The worker {name} is refused: it runs bf16check {worker_release}, and the server {server_release}. "
        "Their checks may differ. Install the same version on both."
    )


def connect(url: SecretStr, timeouts: Timeouts) -> Redis:
    """Gives a client that fails within seconds on a frozen Redis. Each awaited job holds one of its connections."""
    client: Redis = Redis.from_url(
        url.get_secret_value(),
        decode_responses=True,
        protocol=2,
        socket_timeout=timeouts.socket,
        socket_connect_timeout=timeouts.socket,
        max_connections=2**16,
    )
    return client


def celery_app(url: SecretStr, timeouts: Timeouts, retries: bool) -> Celery:
    """Gives Celery, set up for this broker. A worker `retries` for ever. A server must not: it has a run to end."""
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]  # Another program's, and they would override these settings.
    app = Celery("bf16check", broker=url.get_secret_value(), set_as_current=False)
    transport_options = {"socket_timeout": timeouts.socket, "socket_connect_timeout": timeouts.socket}
    if not retries:
        transport_options["max_retries"] = 0
    app.conf.update(
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_publish_retry=False,
        broker_transport_options=transport_options,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # No task here is affected. False only warns.
    )
    return app


def describe_failure(error: Exception) -> str:
    """Gives a sentence about a broker's error. It leaves out the error's own text, which could hold the password."""
    if isinstance(error, AuthenticationError):
        return "The broker refuses the password in BF16CHECK_BROKER."
    return f"The broker in BF16CHECK_BROKER does not answer as it should ({type(error).__name__})."
