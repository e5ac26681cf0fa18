"""Carries a TCP connection in a WebSocket: binary frames each way, and an empty one to end a stream."""

import asyncio

from aiohttp import WSCloseCode, WSMsgType, web

from servicepool.api.http import ProblemError
from servicepool.gateway import routes
from servicepool.gateway.lease import Lease
from servicepool.gateway.settings import BUFFER

MAX_FRAME = 1 << 20


async def tunnel(request: web.BaseRequest, route: routes.Route, lease: Lease) -> web.StreamResponse:
    socket = web.WebSocketResponse(compress=False, max_msg_size=MAX_FRAME + 1)
    if request.headers[routes.TUNNEL].lower() != "tcp" or not socket.can_prepare(request):
        raise ProblemError("Malformed", f"a tunnel is a WebSocket with the header `{routes.TUNNEL}: tcp`")
    async with lease.members.stream((route.member, route.port)) as (reader, writer):
        await lease.confirm()
        await socket.prepare(request)
        holder_done, instance_done = asyncio.Event(), asyncio.Event()

        async def send() -> None:
            async for frame in socket:
                if frame.type is not WSMsgType.BINARY or holder_done.is_set():
                    break
                await lease.confirm()
                if frame.data:
                    writer.write(frame.data)
                    await writer.drain()
                    continue
                writer.write_eof()
                holder_done.set()
                if instance_done.is_set():
                    return
            raise _Closed

        async def receive() -> None:
            while not instance_done.is_set():
                chunk = await reader.read(4 * BUFFER)
                await lease.confirm()
                await socket.send_bytes(chunk)
                if not chunk:
                    instance_done.set()
            if holder_done.is_set():
                raise _Closed

        code = WSCloseCode.OK
        try:
            async with asyncio.TaskGroup() as directions:
                directions.create_task(send())
                directions.create_task(receive())
        except* _Closed:
            if not (holder_done.is_set() and instance_done.is_set()):
                code = WSCloseCode.UNSUPPORTED_DATA
        except* (OSError, RuntimeError, ProblemError):  # uvloop raises RuntimeError on a closed transport
            code = WSCloseCode.INTERNAL_ERROR
    await socket.close(code=code)
    return socket


class _Closed(Exception):
    """Stops the other direction."""
