"""A replica that does not lead passes requests on to the one that does."""

import asyncio

import aiohttp
from aiohttp import hdrs, web
from yarl import URL

from servicepool.api.http import KEY_HEADER, TOKEN_HEADER, ProblemError
from servicepool.api.names import PEER_HOST
from servicepool.kube.keys import Keys
from servicepool.server import inputs
from servicepool.server.auth import addresses
from servicepool.server.desk import Replica

_RELAYED = "Servicepool-Relayed"
_ASKED = ("Authorization", "Accept", "Content-Type", "Lease-Used", KEY_HEADER, TOKEN_HEADER)
_ANSWERED = ("Content-Type", "Cache-Control", "Location", "Retry-After", "WWW-Authenticate", TOKEN_HEADER)
_LOOK_EVERY = 0.1


class Relay:
    def __init__(self, replica: Replica, keys: Keys, *, loopback: bool) -> None:
        self._replica = replica
        self._open: dict[asyncio.Timeout, tuple[str, str | None]] = {}
        """The leader, and any other shard, that each request is waiting for."""
        self._looking = False
        self._keys, self._scheme = keys, "http://" if loopback else "https://"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=1),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self, _: web.Application) -> None:
        await self._session.close()

    def may_pass_on(self, request: web.Request, leader: str, shard: str | None) -> bool:
        """Once within a shard and then once across, so never in a circle."""
        before = request.headers.get(_RELAYED)
        # A replica on loopback and one in a pod are on different networks.
        return leader.startswith(self._scheme) and (
            before is None or (before == "within" and shard is not None)
        )

    async def pass_on(self, request: web.Request, leader: str, shard: str | None) -> web.Response:
        try:
            async with asyncio.timeout(None) as limit:
                self._open[limit] = leader, shard
                if not self._looking:
                    self._drop_the_stranded()
                try:
                    return await self._send(request, leader, "within" if shard is None else "across")
                finally:
                    self._open.pop(limit, None)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ProblemError("Unavailable", "The leader does not answer. Repeat the request.") from error

    def _drop_the_stranded(self) -> None:
        """A leader that is paused, or whose node has died, closes no connection."""
        loop = asyncio.get_running_loop()
        for limit, (asked, shard) in list(self._open.items()):
            if asked != self._replica.leader_address(shard):
                del self._open[limit]
                limit.reschedule(loop.time())
        self._looking = bool(self._open)
        if self._looking:
            loop.call_later(_LOOK_EVERY, self._drop_the_stranded)

    async def _send(self, request: web.Request, leader: str, hop: str) -> web.Response:
        headers = {name: request.headers[name] for name in _ASKED if name in request.headers}
        headers |= {_RELAYED: hop, hdrs.X_FORWARDED_FOR: ", ".join(reversed(addresses(request)))}
        body = await inputs.raw_body(request)
        try:
            async with self._session.request(
                request.method,
                URL(leader + request.raw_path, encoded=True),
                headers=headers,
                data=body,
                ssl=self._keys.client_tls(),
                server_hostname=PEER_HOST if self._scheme == "https://" else None,
                allow_redirects=False,
            ) as answer:
                headers = {name: answer.headers[name] for name in _ANSWERED if name in answer.headers}
                return web.Response(status=answer.status, body=await answer.read() or None, headers=headers)
        except aiohttp.ClientError:
            raise  # some are ValueErrors too
        except ValueError:
            raise ProblemError("Malformed", "The request's headers cannot be read.") from None
