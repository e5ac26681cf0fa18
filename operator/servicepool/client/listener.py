"""A local TCP port whose connections lead to an instance."""

import asyncio
import socket
from collections.abc import Awaitable, Callable

from servicepool.client.chores import Chores
from servicepool.client.errors import InvalidRequest, ServicePoolError
from servicepool.kube.forward import Streams, splice


class Listener:
    """It takes connections from the moment that it is made."""

    def __init__(
        self,
        chores: Chores,
        port: int,
        connect: Callable[[], Awaitable[Streams]],
        on_error: Callable[[Exception], None],
    ) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port), backlog=1024)
        except (OSError, OverflowError) as error:
            raise InvalidRequest(f"cannot listen on local port {port}: {error}") from error
        self.address: tuple[str, int] = self._socket.getsockname()
        self._chores, self._connect, self._on_error = chores, connect, on_error
        self._connections: set[asyncio.Task[None]] = set()
        self._serving = chores.spawn(self._serve())
        self._serving.add_done_callback(lambda _: self._socket.close())

    def close(self) -> None:
        for task in (self._serving, *self._connections):
            task.cancel()

    async def closed(self) -> None:
        await asyncio.wait([self._serving, *self._connections])

    async def _serve(self) -> None:
        server = await asyncio.start_server(self._accept, sock=self._socket, backlog=1024)
        try:
            await asyncio.Future()
        finally:
            server.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        task = self._chores.spawn(self._relay((reader, writer)))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _relay(self, local: Streams) -> None:
        try:
            await splice(local, await self._connect())
        except (ConnectionResetError, BrokenPipeError):
            pass  # one end hung up, as it may
        except (OSError, ServicePoolError) as error:
            self._on_error(error)
