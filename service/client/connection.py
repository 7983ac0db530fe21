"""HTTP requests to a server. Its refusals come back as the exceptions that it raised."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx

from ..errors import Bf16CheckError, Busy, InvalidInput, NotFound, TooLarge, Unavailable, quote
from .reading import Model, read_response

_ERRORS = {error.status: error for error in (InvalidInput, NotFound, TooLarge, Busy, Unavailable)}
_FROM_A_PROXY = (502, 503, 504)
_CONNECT_SECONDS = 10


class Connection:
    def __init__(self, url: str, token: str | None = None) -> None:
        """Takes a server's URL, with or without `http://`. `token` defaults to BF16CHECK_TOKEN."""
        token = (token or os.environ.get("BF16CHECK_TOKEN", "")).strip()
        try:
            self._http = httpx.Client(
                base_url=url if "://" in url else f"http://{url}",
                headers={"Authorization": f"Bearer {token}"} if token else {},
            )
        except httpx.InvalidURL as error:
            raise InvalidInput(f"{quote(url)} is no URL: {error}.") from None
        self.url = str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")
        self.has_responded = False
        """The server has served a request, or said that it is busy."""

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def stream(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None = None,
        *,
        content: Any = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Iterator[httpx.Response]:
        """Gives a successful response whose body has not been read. Parameters that are None are left out.

        By default there is no `timeout`, since the server bounds the time of a check itself.
        """
        query = {name: value for name, value in (params or {}).items() if value is not None}
        limit = httpx.Timeout(timeout, connect=_CONNECT_SECONDS)
        try:
            with self._http.stream(
                method, path, params=query, content=content, headers=headers, timeout=limit
            ) as response:
                if response.is_success or response.status_code == Busy.status:
                    self.has_responded = True
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            raise Unavailable(f"Cannot talk to {self.url}: {error}") from None

    def request(self, method: str, path: str, **request: Any) -> bytes:
        """Takes the arguments of `stream`, and gives the response's body."""
        with self.stream(method, path, **request) as response:
            return response.read()

    def fetch(self, model: type[Model], method: str, path: str, **request: Any) -> Model:
        """Takes the arguments of `stream`, and gives the response as `model`."""
        body = self.request(method, path, **request)
        try:
            return read_response(model, body)
        except ValueError:
            raise Bf16CheckError(f"{self.url} gave no {model.__name__}. Is it a bf16check server?") from None

    def _refusal(self, response: httpx.Response) -> Bf16CheckError:
        response.read()
        if response.headers.get("content-type") != "application/problem+json":
            kind = Unavailable if response.status_code in _FROM_A_PROXY else Bf16CheckError
            return kind(f"{self.url} answered HTTP {response.status_code}. Is it a bf16check server?")
        detail = response.json()["detail"]
        if response.status_code == httpx.codes.UNAUTHORIZED:
            detail += " From here, set BF16CHECK_TOKEN."
        return _ERRORS.get(response.status_code, Bf16CheckError)(detail)
