"""One lease's connections to its instance's pods. None is ever shared with another lease."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import Any

from aiohttp.client_proto import ResponseHandler

from servicepool.api import kinds, names
from servicepool.api.http import ProblemError
from servicepool.api.instance import InstanceStatus
from servicepool.api.tokens import Grant
from servicepool.gateway.pods import MemberPod, Port, as_member
from servicepool.gateway.settings import BUFFER
from servicepool.kube.api import ApiError, Json, KubeApi
from servicepool.kube.forward import Streams, open_port, splice

Destination = tuple[str, str]
"""A member and a port, as the request spelled them. Empty means the first."""

_POD_FRESHNESS = 1
_POD_FRESHNESS_IN_OUTAGE = 30
_NEVER_READ = (-float("inf"), None)
_READ_TIMEOUT = 2
_CONNECT_TIMEOUT = 10
_IDLE = 4  # less than servers commonly keep an idle connection

# An instance's certificate is its tenant's own affair. Its identity is its pod.
_ANY_CERTIFICATE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_ANY_CERTIFICATE.check_hostname, _ANY_CERTIFICATE.verify_mode = False, ssl.CERT_NONE
_forwards: set[asyncio.Task[None]] = set()


class Members:
    def __init__(self, api: KubeApi, grant: Grant) -> None:
        self._api, self._grant = api, grant
        self._incarnations: tuple[str, ...] = ()
        self._usual_port: int | None = None
        self._pods: dict[int, tuple[float, Json | None]] = {}
        self._readings: dict[int, asyncio.Task[None]] = {}
        self._busy: set[ResponseHandler | asyncio.WriteTransport] = set()
        self._idle: dict[Destination, list[tuple[float, ResponseHandler]]] = {}

    def expect(self, status: InstanceStatus) -> None:
        self._incarnations = status.incarnations
        port = ((status.endpoint and status.endpoint.address) or "").rpartition(":")[2]
        self._usual_port = int(port) if port.isdecimal() else None

    def idle_link(self, destination: Destination) -> ResponseHandler | None:
        waiting = self._idle.get(destination)
        while waiting:
            _, link = waiting.pop()
            if link.is_connected() and not link.should_close:
                self._busy.add(link)
                return link
            link.abort()
        return None

    async def new_link(self, destination: Destination) -> ResponseHandler:
        loop = asyncio.get_running_loop()
        async with self._dialling(destination) as (address, port):
            if port.name.startswith("https"):
                address |= {"ssl": _ANY_CERTIFICATE, "server_hostname": ""}
            _, link = await loop.create_connection(lambda: ResponseHandler(loop), **address)
        self._busy.add(link)
        return link

    def put_back(self, destination: Destination, link: ResponseHandler) -> None:
        self._busy.remove(link)
        if link.is_connected() and not link.should_close:
            self._idle.setdefault(destination, []).append((monotonic(), link))
        else:
            link.abort()

    @asynccontextmanager
    async def stream(self, destination: Destination) -> AsyncIterator[Streams]:
        async with self._dialling(destination) as (address, _):
            reader, writer = await asyncio.open_connection(limit=BUFFER, **address)
        self._busy.add(transport := writer.transport)
        try:
            yield reader, writer
        finally:
            self._busy.remove(transport)
            writer.close()

    def close_idle(self, now: float) -> None:
        for destination, waiting in list(self._idle.items()):
            while waiting and now - waiting[0][0] > _IDLE:
                waiting.pop(0)[1].abort()
            if not waiting:
                del self._idle[destination]

    def disconnect(self) -> None:
        self.close_idle(float("inf"))
        for connection in self._busy:
            connection.abort()

    @asynccontextmanager
    async def _dialling(self, destination: Destination) -> AsyncIterator[tuple[dict[str, Any], Port]]:
        """Gives the arguments that connect to the destination, and explains a failure to."""
        rank = self._rank(destination[0])
        pod = await self._pod(rank)
        port = pod.port(destination[1], None if rank else self._usual_port)
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                if self._api.connection.in_pod:
                    yield {"host": pod.ip, "port": port.number}, port
                else:
                    yield {"sock": await self._forwarded(pod.name, port.number)}, port
        except (OSError, ApiError) as error:
            cause = str(error) or "it timed out"
            raise ProblemError("BadGateway", f"cannot connect to {pod.name}:{port.number}: {cause}") from None

    def _rank(self, member: str) -> int:
        count = len(self._incarnations)
        rank = int(member or 0) if not member or (member.isdecimal() and len(member) < 10) else count
        if rank >= count:
            raise ProblemError("NotFound", f"the member must be a rank from 0 to {count - 1}")
        return rank

    async def _pod(self, rank: int) -> MemberPod:
        """Read afresh for a new connection, since an address passes to another pod when this one ends."""
        name = names.member_name(names.instance_of(self._grant.lease_id), rank)
        if monotonic() - self._pods.get(rank, _NEVER_READ)[0] > _POD_FRESHNESS:
            if rank not in self._readings:
                self._readings[rank] = asyncio.create_task(self._read_pod(rank, name))
            await asyncio.wait([self._readings[rank]])
        read_at, pod = self._pods.get(rank, _NEVER_READ)
        if monotonic() - read_at > _POD_FRESHNESS_IN_OUTAGE:
            raise ProblemError("Unavailable", f"the gateway cannot read pod {name} from the API server")
        if pod and (member := as_member(pod, self._grant.instance_uid, self._incarnations[rank])):
            return member
        raise ProblemError("BadGateway", f"the instance's pod {name} is no longer running")

    async def _read_pod(self, rank: int, name: str) -> None:
        began = monotonic()
        try:
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(_READ_TIMEOUT):
                    self._pods[rank] = began, await self._api.get(kinds.POD, self._grant.namespace, name)
        finally:
            del self._readings[rank]

    async def _forwarded(self, pod: str, port: int) -> socket.socket:
        """Outside the cluster a pod's address means nothing, or something else."""
        remote = await open_port(self._api, self._grant.namespace, pod, port)
        near, far = socket.socketpair()

        async def carry() -> None:
            with suppress(OSError, RuntimeError):  # uvloop raises RuntimeError on a closed transport
                await splice(await asyncio.open_connection(sock=far), remote)

        _forwards.add(task := asyncio.create_task(carry()))
        task.add_done_callback(_forwards.discard)
        return near
