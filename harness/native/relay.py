"""Carries connections from the host's loopback to the API server.

This runs in the control plane's network namespace, with a listening socket that was opened in the host's.
"""

import asyncio
import socket
import sys
from contextlib import suppress


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()
    sink.close()


async def serve(listener: socket.socket, port: int) -> None:
    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        except OSError:
            to_client.close()
        else:
            await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))

    server = await asyncio.start_server(connect, sock=listener, backlog=socket.SOMAXCONN)
    await server.serve_forever()


if __name__ == "__main__":
    import uvloop

    uvloop.run(serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])))
