"""Talking to a server: its refusals come back as the exceptions that it raised."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from ..errors import Bf16CheckError, Busy, InvalidInput, NotFound, TooLarge, Unavailable, quote

Model = TypeVar("Model", bound=BaseModel)

_ERRORS = {error.status: error for error in (InvalidInput, NotFound, TooLarge, Busy, Unavailable)}
_FROM_A_PROXY = (502, 503, 504)


class Connection:
    def __init__(self, url: str, token: str | None = None, seconds: float | None = None) -> None:
        """`token` defaults to BF16CHECK_TOKEN. `seconds` bounds the wait for an answer."""
        token = (token or os.environ.get("BF16CHECK_TOKEN", "")).strip()
        try:
            self._http = httpx.Client(
                base_url=url if "://" in url else f"http://{url}",
                headers={"Authorization": f"Bearer {token}"} if token else {},
                # By default there is none: the server bounds the time of a check itself.
                timeout=httpx.Timeout(seconds, connect=10),
            )
        except httpx.InvalidURL as error:
            raise InvalidInput(f"{quote(url)} is no URL: {error}.") from None
        self.url = str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")

    @contextmanager
    def idempotent(self) -> Iterator[None]:
        """The requests within share one Idempotency-Key, so that the server acts on one of them."""
        self._http.headers["Idempotency-Key"] = secrets.token_hex(16)
        try:
            yield
        finally:
            del self._http.headers["Idempotency-Key"]

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def stream(self, method: str, path: str, params: dict[str, Any], content: Any = None) -> Iterator[httpx.Response]:
        """A successful response whose body has not been read. Parameters that are None are left out."""
        given = {name: value for name, value in params.items() if value is not None}
        try:
            with self._http.stream(method, path, params=given, content=content) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            raise Unavailable(f"Cannot talk to {self.url}: {error}") from None

    def request(self, method: str, path: str, params: dict[str, Any], content: Any = None) -> bytes:
        with self.stream(method, path, params, content) as response:
            return response.read()

    def ask(self, model: type[Model], method: str, path: str, params: dict[str, Any], content: Any = None) -> Model:
        try:
            return model.model_validate_json(self.request(method, path, params, content))
        except ValidationError:
            raise Bf16CheckError(f"{self.url} gave no {model.__name__}. Is it a bf16check server?") from None

    def _refusal(self, response: httpx.Response) -> Bf16CheckError:
        response.read()
        if response.headers.get("content-type") != "application/problem+json":
            kind = Unavailable if response.status_code in _FROM_A_PROXY else Bf16CheckError
            return kind(f"{self.url} answered HTTP {response.status_code}. Is it a bf16check server?")
        mend = " From here, set BF16CHECK_TOKEN." if response.status_code == httpx.codes.UNAUTHORIZED else ""
        return _ERRORS.get(response.status_code, Bf16CheckError)(response.json()["detail"] + mend)
