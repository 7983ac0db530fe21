import subprocess
import sys

import pytest

from bf16check.errors import InvalidInput
from bf16check.runs.fleet.timeouts import Timeouts
from bf16check.settings import load_settings
from tests.servers import clean_environment


@pytest.mark.parametrize(
    "url",
    [
        "redis://:sesame/1@host",
        "redis://:1/sesame@host",
        "redis://:sesame#1@host",
        "redis://:1?sesame@host",
        "redis://:[sesame@host",
        "redis://host?password=sesame",
        "amqp://:sesame@host",
        "sesame",
    ],
)
def test_a_bad_broker_url_is_refused_without_being_shown(url):
    with pytest.raises(InvalidInput, match=r"BF16CHECK_BROKER: .*percent-encoded") as refused:
        load_settings(broker=url)
    assert "sesame" not in str(refused.value)


@pytest.mark.parametrize(
    ("url", "used"),
    [
        ("redis://host\n", "redis://host"),
        ("redis://me:sesame%2F@[::1]:6380/2", "redis://me:sesame%2F@[::1]:6380/2"),
        ("redis://:sesame;a:b@host", "redis://:sesame%3Ba%3Ab@host"),
        ("rediss://:sesame@host", "rediss://:sesame@host?ssl_cert_reqs=required"),
        ("rediss://host?ssl_cert_reqs=none", "rediss://host?ssl_cert_reqs=none"),
    ],
)
def test_a_good_one_is_kept_secret_and_means_the_same_to_celery(url, used):
    settings = load_settings(broker=url)
    assert (settings.broker.get_secret_value(), "sesame" in repr(settings)) == (used, False)


def test_by_default_the_timeouts_are_those_that_the_docs_promise():
    timeouts = Timeouts(load_settings().heartbeat_seconds)
    assert (timeouts.heartbeat_life, timeouts.silence) == (8, 12)


@pytest.mark.parametrize("seconds", ["0", "nan", "inf", "soon"])
def test_a_bad_heartbeat_is_refused(seconds):
    with pytest.raises(InvalidInput, match="BF16CHECK_HEARTBEAT_SECONDS"):
        load_settings(heartbeat_seconds=seconds)


def test_without_a_broker_nothing_imports_celery_or_redis():
    code = "import sys, bf16check.api.server, bf16check.cli.main; print({'celery', 'redis'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], env=clean_environment(), capture_output=True, text=True)
    assert done.stdout == "set()\n"
