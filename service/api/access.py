"""Who may call: bearer tokens, and the origins that a browser may POST from."""

import ipaddress
from secrets import compare_digest

from fastapi import Response
from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from ..errors import InvalidInput, quote
from ..settings import Settings
from .dashboard import is_static
from .problems import problem

_READING_METHODS = {"GET", "HEAD"}


def require_safe_binding(host: str, settings: Settings) -> None:
    if _is_loopback(host) or settings.token or settings.read_token or settings.allow_anonymous:
        return
    raise InvalidInput(
        f"Listening on {quote(host)} would let anyone on the network run kernels here. "
        "Set BF16CHECK_TOKEN, or BF16CHECK_ALLOW_ANONYMOUS=true if something else guards the port."
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class AccessControl:
    """ASGI middleware that refuses a request before its body is read."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http" and scope["path"] != "/healthz" and not is_static(scope["path"]):
            headers, is_reading = Headers(scope=scope), scope["method"] in _READING_METHODS
            refusal = self._check_token(headers, is_reading) or (None if is_reading else self._check_origin(headers))
        await (refusal or self._app)(scope, receive, send)

    def _check_token(self, headers: Headers, is_reading: bool) -> Response | None:
        full, read_only = self._settings.token, self._settings.read_token
        if not (full or read_only):
            return None
        scheme, _, given = headers.get("authorization", "").partition(" ")

        def is_given(token: SecretStr | None) -> bool:
            if token is None or scheme.lower() != "bearer":
                return False
            return compare_digest(given.strip().encode("latin-1"), token.get_secret_value().strip().encode())

        if is_given(full) or (is_reading and is_given(read_only)):
            return None
        if is_given(read_only):
            return problem(403, "This is the read-only token, which can change nothing. Use BF16CHECK_TOKEN.")
        cause = "The token is wrong." if given else "This service needs a token."
        return problem(401, f"{cause} Send the header 'Authorization: Bearer <token>'.", {"WWW-Authenticate": "Bearer"})

    def _check_origin(self, headers: Headers) -> Response | None:
        # CORS only hides the response: a page can still send a form-typed POST, which this service would act on.
        origin, allowed = headers.get("origin"), self._settings.cors_origins
        if origin is None or origin in allowed or "*" in allowed or origin.partition("://")[2] == headers.get("host"):
            return None
        return problem(403, f"Pages from {quote(origin)} may not POST here. Add it to BF16CHECK_CORS_ORIGINS.")
