"""TCP connections carried by WebSockets: to a pod through the API server, or through the gateway."""

import asyncio
import socket
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import aiohttp

from servicepool.api.kinds import POD
from servicepool.kube.api import ApiError, KubeApi

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
CHUNK = 64 * 1024
_DATA, _ERROR = 0, 1
_LINGER = 1.0
_PING = 30.0
_running: set[asyncio.Task[None]] = set()


async def open_port(api: KubeApi, namespace: str, pod: str, port: int) -> Streams:
    """One connection to a pod's port. Closing the writer closes it.

    Raises ApiError if the API server refuses. If the pod refuses, the first read raises ConnectionError.
    The protocol has no half-close: after `write_eof`, a second of silence ends the connection.
    """
    url = api.connection.server + POD.path(namespace, pod, "portforward")
    try:
        websocket = await api.session.ws_connect(
            url, params={"ports": port}, protocols=["v4.channel.k8s.io"], heartbeat=_PING
        )
    except aiohttp.WSServerHandshakeError as error:
        causes = {403: "you may not get and create pods/portforward", 404: "the pod is gone"}
        cause = causes.get(error.status, f"the API server answered {error.status}")
        raise ApiError(error.status, "", f"cannot forward to {pod}:{port}: {cause}") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ApiError(0, "Unreachable", f"cannot forward to {pod}:{port}: {error}") from error
    return await _PortForward(websocket).open()


class Tunnel:
    """A WebSocket as a pair of streams. Frames are plain bytes, and an empty one ends its direction."""

    prefix = b""

    def __init__(self, websocket: aiohttp.ClientWebSocketResponse) -> None:
        self._websocket = websocket
        self._received = 0
        self._delivering = False

    async def open(self) -> Streams:
        # A socket pair gives the caller real streams, with flow control both ways.
        near, far = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        task = asyncio.create_task(self._pump(near, far))
        _running.add(task)
        task.add_done_callback(_running.discard)
        return near

    async def _chunks(self) -> AsyncGenerator[bytes]:
        async for message in self._websocket:
            if message.type is aiohttp.WSMsgType.BINARY:
                yield message.data

    async def _finish(self, caller: asyncio.StreamWriter) -> None:
        """The caller has sent all that it will. Returns when the connection is to be closed."""
        await self._websocket.send_bytes(b"")
        await _closed(caller)

    async def _pump(self, near: Streams, far: Streams) -> None:
        directions = [
            asyncio.create_task(self._send(far[0], near[1])),
            asyncio.create_task(self._receive(far[1], near[0])),
        ]
        try:
            await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for direction in directions:
                direction.cancel()
            far[1].close()
            await self._websocket.close()

    async def _send(self, source: asyncio.StreamReader, caller: asyncio.StreamWriter) -> None:
        with suppress(OSError, aiohttp.ClientError):
            while data := await source.read(CHUNK):
                await self._websocket.send_bytes(self.prefix + data)
            await self._finish(caller)

    async def _receive(self, sink: asyncio.StreamWriter, caller: asyncio.StreamReader) -> None:
        try:
            async with aclosing(self._chunks()) as chunks:
                async for data in chunks:
                    if not data:
                        sink.write_eof()
                        continue
                    self._received += len(data)
                    self._delivering = True
                    sink.write(data)
                    await sink.drain()
                    self._delivering = False
        except OSError as error:
            if not self._received:  # an exception would hide what the caller has yet to read
                caller.set_exception(error)


class _PortForward(Tunnel):
    """Each frame starts with the number of its channel, and each channel with the number of the port."""

    prefix = bytes([_DATA])

    async def _chunks(self) -> AsyncGenerator[bytes]:
        opened = set()
        async for frame in super()._chunks():
            if len(frame) < 2:
                continue
            if frame[0] not in opened:
                opened.add(frame[0])
            elif frame[0] == _ERROR:
                raise ConnectionError(frame[1:].decode(errors="replace"))
            else:
                yield frame[1:]

    async def _finish(self, caller: asyncio.StreamWriter) -> None:
        heard = -1
        while not caller.is_closing() and (self._delivering or heard != self._received):
            heard = self._received
            with suppress(TimeoutError):
                await asyncio.wait_for(_closed(caller), _LINGER)


async def _closed(writer: asyncio.StreamWriter) -> None:
    # All who wait for a writer share one future, which a cancellation here must not cancel.
    await asyncio.shield(writer.wait_closed())


async def splice(one: Streams, other: Streams) -> None:
    """Copies both ways until both have ended or one fails, then closes them."""

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        while data := await source.read(CHUNK):
            sink.write(data)
            await sink.drain()
        with suppress(OSError):  # it has closed already, and what it sent may still be on its way
            sink.write_eof()

    directions = [asyncio.create_task(copy(one[0], other[1])), asyncio.create_task(copy(other[0], one[1]))]
    try:
        await asyncio.gather(*directions)
    finally:
        for direction in directions:
            direction.cancel()
        one[1].close()
        other[1].close()
