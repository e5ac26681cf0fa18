"""Light, asynchronous access to the API server, in plain dicts."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

import aiohttp
import orjson

from servicepool.api.kinds import Kind
from servicepool.kube.config import Connection
from servicepool.kube.decoding import decode

Json = dict[str, Any]
_PAGE = 500
_KEEP_ALIVE = 55  # load balancers drop a connection after a minute
_LARGEST_OBJECT = 4 << 20
# A proxy on the way may cut an answer short, or give a page of its own.
_NO_ANSWER = (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError)


class ApiError(Exception):
    """The server's refusal. Status 0 means that no answer came."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status, self.reason, self.message = status, reason, message

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later. If it was a write, it may also have landed."""
        return self.status in (0, 429) or self.status >= 500


def _open_session(
    connection: Connection, *middlewares: aiohttp.ClientMiddlewareType
) -> aiohttp.ClientSession:
    async def authenticate(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if authorization := connection.authorization():
            request.headers["Authorization"] = authorization
        request.server_hostname = connection.server_name
        return await send(request)

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=connection.tls, limit=0, keepalive_timeout=_KEEP_ALIVE),
        # Compressing costs both ends more than it saves within a cluster.
        headers={"User-Agent": "servicepool", "Accept-Encoding": "identity"},
        middlewares=(authenticate, *middlewares),
        proxy=connection.proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
    )


class KubeApi:
    """Make it inside the event loop that will use it."""

    def __init__(self, connection: Connection, *middlewares: aiohttp.ClientMiddlewareType) -> None:
        self.connection = connection
        self.session = _open_session(connection, *middlewares)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self.session.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        timeout: float = 30,
    ) -> Json:
        try:
            async with self.session.request(
                method,
                self.connection.server + path,
                data=None if body is None else orjson.dumps(body),
                params=query,
                headers={"Content-Type": content_type},
                timeout=aiohttp.ClientTimeout(total=timeout),
            ) as response:
                await _check(response)
                answer: Json = decode(await response.read())
                return answer
        except _NO_ANSWER as error:
            raise self._unreachable(error) from error

    async def get(self, kind: Kind, namespace: str | None, name: str) -> Json | None:
        try:
            return await self.request("GET", kind.path(namespace, name))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def create(self, kind: Kind, body: Json, **query: str) -> Json:
        path = kind.path(body.get("metadata", {}).get("namespace"))
        return await self.request("POST", path, _typed(kind, body), query=query)

    async def replace(
        self, kind: Kind, body: Json, subresource: str | None = None, timeout: float = 30
    ) -> Json:
        """Conditional on the body's resourceVersion."""
        path = kind.path(body["metadata"].get("namespace"), body["metadata"]["name"], subresource)
        query = {"fieldValidation": "Ignore"}  # warnings that nobody reads cost a tenth of a write
        return await self.request("PUT", path, _typed(kind, body), query=query, timeout=timeout)

    async def patch(self, kind: Kind, namespace: str | None, name: str, changes: Json) -> Json:
        path = kind.path(namespace, name)
        return await self.request("PATCH", path, changes, content_type="application/merge-patch+json")

    async def delete(self, kind: Kind, namespace: str | None, name: str, **preconditions: str) -> None:
        """Done also if the object is gone already, or if the `uid` now belongs to a namesake."""
        options = {"preconditions": preconditions, "propagationPolicy": "Background"}  # as kubectl's
        try:
            await self.request("DELETE", kind.path(namespace, name), options)
        except ApiError as error:
            if error.status != 404 and (error.status != 409 or "resourceVersion" in preconditions):
                raise

    async def pages(self, kind: Kind, namespace: str | None = None, **query: str) -> AsyncIterator[Json]:
        """A consistent list. All its pages have one resourceVersion."""
        query["limit"] = str(_PAGE)
        while True:
            page = await self.request("GET", kind.path(namespace), query=query, timeout=60)
            yield page
            if not (more := page["metadata"].get("continue")):
                return
            query["continue"] = more

    async def items(self, kind: Kind, namespace: str | None = None, **query: str) -> list[Json]:
        return [item async for page in self.pages(kind, namespace, **query) for item in page["items"]]

    async def watch(
        self, kind: Kind, namespace: str | None = None, *, seconds: int = 300, **query: str
    ) -> AsyncGenerator[tuple[str, Json]]:
        """One request's events, as (type, object). Without a resourceVersion it starts with what exists."""
        try:
            async with self.session.get(
                self.connection.server + kind.path(namespace),
                params={"watch": "true", "timeoutSeconds": str(seconds), **query},
                timeout=aiohttp.ClientTimeout(total=seconds + 5, sock_connect=10),
                read_bufsize=_LARGEST_OBJECT,
            ) as response:
                await _check(response)
                async for line in response.content:
                    event = decode(line)
                    if event["type"] == "ERROR":
                        raise _refusal(event["object"].get("code", 500), event["object"])
                    yield event["type"], event["object"]
        except _NO_ANSWER as error:
            raise self._unreachable(error) from error

    def _unreachable(self, error: Exception) -> ApiError:
        cause = str(error) or "it timed out"
        return ApiError(
            0, "Unreachable", f"no answer from the API server at {self.connection.server}: {cause}"
        )


def _typed(kind: Kind, body: Json) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.name, **body}


async def _check(response: aiohttp.ClientResponse) -> None:
    if response.status >= 400:
        text = await response.text(errors="replace")
        with suppress(orjson.JSONDecodeError):
            if isinstance(status := orjson.loads(text), dict):
                raise _refusal(response.status, status)
        raise _refusal(response.status, {"message": text.strip()})


def _refusal(code: int, status: Json) -> ApiError:
    return ApiError(code, status.get("reason", ""), status.get("message") or f"HTTP {code}")
