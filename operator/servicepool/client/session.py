"""A client's connections, on one event loop, from its first call until it is closed."""

import asyncio
import socket
from contextlib import AsyncExitStack, suppress
from functools import cached_property

import aiohttp

from servicepool.client import shutdown
from servicepool.client.api_door import ApiDoor
from servicepool.client.chores import Chores
from servicepool.client.claim_door import ClaimDoor
from servicepool.client.discovery import Discovery
from servicepool.client.door import Clock, Door
from servicepool.client.objects import Objects
from servicepool.client.settings import Settings
from servicepool.kube.api import KubeApi

_PROBES = {"TCP_KEEPIDLE": 4, "TCP_KEEPALIVE": 4, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}
"""TCP_KEEPALIVE is the Mac's name for TCP_KEEPIDLE."""


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A server whose node dies closes no connection, so a request that waits there would never be retried."""
    probing = socket.socket(*address[:3])
    probing.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _PROBES.items():
        if hasattr(socket, name):
            probing.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return probing


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.loop = asyncio.get_running_loop()
        self.chores, self.clock = Chores(), Clock()
        self.discovery = Discovery(settings, lambda: self.objects)
        self._connections = AsyncExitStack()
        self._closing = asyncio.Event()
        # `asyncio.run` cancels this task as it ends, so a client that nobody closes still cleans up.
        self._life = asyncio.create_task(self._live())
        shutdown.open_sessions[self.close] = self.loop

    @property
    def closed(self) -> bool:
        return self._life.done()

    @cached_property
    def objects(self) -> Objects:
        api = KubeApi(self.settings.connection)
        self._connections.push_async_exit(api)
        return Objects(api, self.settings.namespace, self.chores)

    @cached_property
    def web(self) -> aiohttp.ClientSession:
        """For the lease API and the gateway. It has none of the API server's credentials."""
        web = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_probing_socket),
            headers={"User-Agent": "servicepool"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._connections.push_async_callback(web.close)
        return web

    @cached_property
    def door(self) -> Door:
        if self.settings.url or self.settings.in_pod:
            return ApiDoor(self.settings, self.web, self.discovery, self.chores)
        return ClaimDoor(self.objects, self.clock)

    async def close(self) -> None:
        self._closing.set()
        await asyncio.wait([self._life])

    def close_soon(self) -> None:
        """From any thread."""
        with suppress(RuntimeError):  # the loop is closed, and the session with it
            self.loop.call_soon_threadsafe(self._closing.set)

    async def _live(self) -> None:
        try:
            with suppress(asyncio.CancelledError):
                await self._closing.wait()
            try:
                await self.chores.finish()
            except asyncio.CancelledError:  # the loop began to shut down meanwhile
                await self.chores.finish()
            await self._connections.aclose()
        finally:
            shutdown.open_sessions.pop(self.close, None)
