"""Stands between a program and the real API server, and makes the connection as bad as it is told to."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import yaml
from aiohttp import web
from yarl import URL

from servicepool.kube.config import connect


class Proxy:
    """Its attributes may be set from any thread."""

    def __init__(self, upstream: Path, kubeconfig: Path) -> None:
        self._connection, self.kubeconfig = connect(upstream), kubeconfig
        self.watch_lag = 0.0
        self.deaf = False
        """Watches stay open, but their events are lost."""
        self.status: int | None = None
        """Answers every request with this, and ends the watches."""
        self.swallows: Callable[[str, str], bool] = lambda method, path: False
        """Such a request never reaches the API server."""
        self.loses_reply: Callable[[str, str], bool] = lambda method, path: False
        self.writes: list[tuple[str, str]] = []

    async def _forward(self, session: aiohttp.ClientSession, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.read()
        if self.status:
            return web.json_response({"kind": "Status", "code": self.status}, status=self.status)
        if self.swallows(request.method, request.path):
            return _hang_up(request)
        if request.method != "GET":
            self.writes.append((request.method, request.path))
        url = URL(self._connection.server + request.raw_path, encoded=True)
        headers = {
            name: request.headers[name] for name in ("Content-Type", "Accept") if name in request.headers
        }
        try:
            async with session.request(request.method, url, data=body, headers=headers) as answer:
                if "watch" in request.query and answer.ok:
                    return await self._stream(request, answer)
                content = await answer.read()
        except (aiohttp.ClientError, ConnectionError):
            return _hang_up(request)
        if self.loses_reply(request.method, request.path):
            return _hang_up(request)
        return web.Response(status=answer.status, body=content, content_type=answer.content_type)

    async def _stream(self, request: web.BaseRequest, answer: aiohttp.ClientResponse) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        async for line in self._lagging(answer):
            await response.write(line)
        return _hang_up(request) if self.status else response

    async def _lagging(self, answer: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        lines: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def read() -> None:
            with suppress(aiohttp.ClientError):
                async for line in answer.content:
                    if not self.deaf:
                        lines.put_nowait((time.monotonic() + self.watch_lag, line))
            lines.put_nowait((0, b""))

        reading = asyncio.create_task(read())
        try:
            while not self.status:
                try:
                    async with asyncio.timeout(0.2):
                        due, line = await lines.get()
                except TimeoutError:
                    continue
                if not line:
                    return
                await asyncio.sleep(max(due - time.monotonic(), 0))
                yield line
        finally:
            reading.cancel()

    async def serve(self, started: threading.Event, stop: threading.Event) -> None:
        connector = aiohttp.TCPConnector(ssl=self._connection.tls, limit=0)
        options = {"timeout": aiohttp.ClientTimeout(), "read_bufsize": 4 << 20}
        async with aiohttp.ClientSession(connector=connector, **options) as session:
            server = web.Server(lambda request: self._forward(session, request), handler_cancellation=True)
            runner = web.ServerRunner(server, shutdown_timeout=0.1)
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.kubeconfig.write_text(_kubeconfig(f"http://127.0.0.1:{runner.addresses[0][1]}"))
            started.set()
            await asyncio.to_thread(stop.wait)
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
        thread = threading.Thread(target=lambda: asyncio.run(proxy.serve(started, stop)))
        thread.start()
        try:
            started.wait(30)
            yield proxy
        finally:
            stop.set()
            thread.join()
