"""Settings, read from `BF16CHECK_*` environment variables."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode, urlsplit

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from .errors import InvalidInput

MIB = 2**20
GIB = 2**30
_TLS_OPTION = re.compile(r"(ssl_(ca_certs|certfile|keyfile|cert_reqs)=[^@]+)?")


def split_commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _as_list(value: object) -> object:
    return split_commas(value) if isinstance(value, str) else value


CommaList = Annotated[list[str], NoDecode, BeforeValidator(_as_list)]
HostName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")]


def _broker_url(secret: SecretStr) -> SecretStr:
    """Gives a Redis URL in a form that Celery and redis-py read alike, or refuses it."""
    with suppress(ValueError):  # urllib's messages repeat the URL, which holds the password.
        url = urlsplit(secret.get_secret_value().strip())
        if _is_redis_url(url):
            return SecretStr(_for_celery(url))
    raise ValueError("write it as redis://:PASSWORD@HOST:6379/0, with any / # ? @ or % in the password percent-encoded")


def _is_redis_url(url: SplitResult) -> bool:
    has_address = bool(url.hostname) and url.port != 0
    has_plain_path = re.fullmatch(r"(/\d*)?", url.path) is not None and not url.fragment
    has_only_tls_options = all(_TLS_OPTION.fullmatch(option) for option in url.query.split("&"))
    return url.scheme in ("redis", "rediss") and has_address and has_plain_path and has_only_tls_options


def _for_celery(url: SplitResult) -> str:
    """Gives the URL quoted and strict. Celery would split it at a semicolon, and would check no certificate."""
    credentials, at, address = url.netloc.rpartition("@")
    quoted = ":".join(quote(unquote(part), safe="") for part in credentials.split(":", 1))
    options = {}
    if url.scheme == "rediss":
        options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(url.query))
    return url._replace(netloc=quoted + at + address, query=urlencode(options)).geturl()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BF16CHECK_", env_ignore_empty=True, frozen=True)

    backends: Annotated[CommaList, Field(min_length=1)] = ["numpy"]
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("bf16check"))
    workers: PositiveInt = Field(default_factory=lambda: min(usable_cores(), 4))
    name: HostName | None = None
    broker: Annotated[SecretStr, AfterValidator(_broker_url)] | None = None
    heartbeat_seconds: Annotated[float, Field(ge=0.1, le=60)] = 2
    retention_days: Annotated[float, Field(gt=0, le=36500)] | None = None

    token: SecretStr | None = None
    read_token: SecretStr | None = None
    allow_anonymous: bool = False
    cors_origins: CommaList = []

    max_json_bytes: PositiveInt = 64 * MIB
    max_file_bytes: PositiveInt = 16 * GIB
    max_bundle_bytes: PositiveInt = GIB
    max_case_bytes: PositiveInt = 8 * GIB
    max_case_flops: PositiveFloat = 1e12
    max_queued: PositiveInt = 256
    max_check_seconds: PositiveFloat = 300
    max_run_results: PositiveInt = 2_300_000

    @property
    def threads(self) -> int:
        """The number of threads that the kernels of one CPU worker may use."""
        return max(usable_cores() // self.workers, 1)


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"BF16CHECK_{str(first['loc'][0]).upper()}: {cause}.") from None
