"""Stands between a program and the real API server, and makes the connection as bad as it is told to."""

import asyncio
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import uvloop
import yaml
from aiohttp import web
from yarl import URL

from servicepool.controllers.tasks import Tasks
from servicepool.kube.config import connect

_TOO_OLD = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old resource version"}


class Proxy:
    """Its attributes may be set from any thread. Those that are functions get a method and a path."""

    def __init__(self, upstream: Path, kubeconfig: Path) -> None:
        self._connection, self.kubeconfig = connect(upstream), kubeconfig
        self.watch_lag = 0.0
        self.deaf = False
        """A watch that is open or begins meanwhile stalls for good: no more bytes, and no end."""
        self.status: int | None = None
        """Answers every request with this, and ends the watches."""
        self.swallows: Callable[[str, str], bool] = lambda method, path: False
        """Such a request never reaches the API server."""
        self.loses_reply: Callable[[str, str], bool] = lambda method, path: False
        self.lands_after: Callable[[str, str], float] = lambda method, path: 0
        """Unless zero, the connection breaks at once, and the request arrives that many seconds later."""
        self.writes: list[tuple[str, str]] = []
        self._watched: set[str] = set()
        self._compacted: set[str] = set()
        self._late = Tasks()

    def compact(self) -> None:
        """The next watch of each kind is told that its version is too old, which forces a relist."""
        self._compacted = self._watched.copy()

    async def _forward(self, session: aiohttp.ClientSession, request: web.BaseRequest) -> web.StreamResponse:
        method, path, body = request.method, request.path, await request.read()
        if self.status:
            return web.json_response({"kind": "Status", "code": self.status}, status=self.status)
        if self.swallows(method, path):
            return _hang_up(request)
        if method != "GET":
            self.writes.append((method, path))
        if watch := "watch" in request.query:
            self._watched.add(path)
            await self._stall_if_deaf()
            if path in self._compacted:
                self._compacted.discard(path)
                return web.json_response(text=json.dumps({"type": "ERROR", "object": _TOO_OLD}) + "\n")
        url = URL(self._connection.server + request.raw_path, encoded=True)
        headers = {
            name: request.headers[name] for name in ("Content-Type", "Accept") if name in request.headers
        }

        async def exchange() -> web.StreamResponse:
            try:
                async with session.request(method, url, data=body or None, headers=headers) as answer:
                    if watch and answer.ok:
                        return await self._stream(request, answer)
                    content = await answer.read()
            except (aiohttp.ClientError, ConnectionError):
                return _hang_up(request)
            return web.Response(status=answer.status, body=content, content_type=answer.content_type)

        if delay := self.lands_after(method, path):
            asyncio.get_running_loop().call_later(delay, lambda: self._late.spawn(exchange()))
            return _hang_up(request)
        response = await exchange()
        return _hang_up(request) if self.loses_reply(method, path) else response

    async def _stall_if_deaf(self) -> None:
        if self.deaf:
            await asyncio.Future()  # until the client gives up

    async def _stream(self, request: web.BaseRequest, answer: aiohttp.ClientResponse) -> web.StreamResponse:
        chunks: asyncio.Queue[tuple[float, bytes | None]] = asyncio.Queue()

        async def read() -> None:
            with suppress(aiohttp.ClientError):
                async for chunk in answer.content.iter_any():
                    chunks.put_nowait((time.monotonic() + self.watch_lag, chunk))
                chunks.put_nowait((0, b""))
            chunks.put_nowait((0, None))

        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        reading = asyncio.create_task(read())
        try:
            while not self.status:
                await self._stall_if_deaf()
                try:
                    async with asyncio.timeout(0.2):
                        due, chunk = await chunks.get()
                except TimeoutError:
                    continue
                await asyncio.sleep(max(due - time.monotonic(), 0))
                await self._stall_if_deaf()
                if not chunk:
                    return _hang_up(request) if chunk is None else response
                await response.write(chunk)
            return _hang_up(request)
        finally:
            reading.cancel()

    async def serve(self, started: threading.Event, stop: threading.Event) -> None:
        connector = aiohttp.TCPConnector(ssl=self._connection.tls, limit=0)
        async with aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout(), headers={"Accept-Encoding": "identity"}
        ) as session:
            server = web.Server(lambda request: self._forward(session, request), handler_cancellation=True)
            runner = web.ServerRunner(server, shutdown_timeout=0.1)
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.kubeconfig.write_text(_kubeconfig(f"http://127.0.0.1:{runner.addresses[0][1]}"))
            started.set()
            await asyncio.to_thread(stop.wait)
            await self._late.close()
            await runner.cleanup()


def _hang_up(request: web.BaseRequest) -> web.Response:
    if request.transport:
        request.transport.abort()
    return web.Response()


def _kubeconfig(server: str) -> str:
    return yaml.safe_dump(
        {
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
            "users": [{"name": "proxy", "user": {}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "current-context": "proxy",
        }
    )


@contextmanager
def running_proxy(upstream: Path) -> Iterator[Proxy]:
    started, stop = threading.Event(), threading.Event()
    with TemporaryDirectory() as directory:
        proxy = Proxy(upstream, Path(directory, "kubeconfig"))
        thread = threading.Thread(target=lambda: uvloop.run(proxy.serve(started, stop)))
        thread.start()
        try:
            started.wait(30)
            yield proxy
        finally:
            stop.set()
            thread.join()
