"""httpx transports that raise LeaseLost, with the reason, in place of an error that it caused."""

from collections.abc import Awaitable, Callable
from typing import Any

import httpx

_BROKEN = (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ConnectTimeout)


def _is_gateway_refusal(response: httpx.Response) -> bool:
    return response.status_code in (410, 502) and "problem+json" in response.headers.get("content-type", "")


class Transport(httpx.HTTPTransport):
    def __init__(self, check: Callable[[], None], diagnose: Callable[[], None], **options: Any) -> None:
        super().__init__(**options)
        self._check, self._diagnose = check, diagnose

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        self._check()
        try:
            response = super().handle_request(request)
        except _BROKEN:
            self._diagnose()
            raise
        if _is_gateway_refusal(response):
            response.read()
            self._diagnose()
        return response


class AsyncTransport(httpx.AsyncHTTPTransport):
    def __init__(
        self, check: Callable[[], None], diagnose: Callable[[], Awaitable[None]], **options: Any
    ) -> None:
        super().__init__(**options)
        self._check, self._diagnose = check, diagnose

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        self._check()
        try:
            response = await super().handle_async_request(request)
        except _BROKEN:
            await self._diagnose()
            raise
        if _is_gateway_refusal(response):
            await response.aread()
            await self._diagnose()
        return response
