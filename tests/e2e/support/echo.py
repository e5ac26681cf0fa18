"""The service behind the gateway's tests. It runs in the operator's image, which has aiohttp."""

import asyncio
import gzip
import hashlib
import os
import signal
import ssl
import time

from aiohttp import web

from servicepool.kube import certificates

routes = web.RouteTableDef()
BLOCK = bytes(range(256)) * 256
state = {"sent": 0}


@routes.post("/reset")
@routes.get("/state")
async def report_state(request):
    return web.json_response(state)


@routes.post("/duplex")
async def duplex(request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    async for chunk in request.content.iter_any():
        await response.write(chunk.upper())
    return response


@routes.get("/events")
async def events(request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(b"data: first\n\n")
    await asyncio.Event().wait()


@routes.get("/hang")
async def hang(request):
    await asyncio.Event().wait()


@routes.get("/blocks/{count}")
async def blocks(request):
    response = web.StreamResponse()
    await response.prepare(request)
    state["sent"] = 0
    for _ in range(int(request.match_info["count"])):
        await response.write(BLOCK)
        state["sent"] += len(BLOCK)
    if "cut" in request.query:
        request.transport.close()
    return response


@routes.get("/gzip")
async def compressed(request):
    return web.Response(body=gzip.compress(BLOCK, mtime=0), headers={"Content-Encoding": "gzip"})


@routes.get("/moved")
async def moved(request):
    cookies = [("Set-Cookie", "own=1; Domain=example.com; Path=/"), ("Set-Cookie", "__Host-lease=mine")]
    return web.Response(status=302, headers=[("Location", "/there"), *cookies])


@routes.get("/socket")
async def socket(request):
    websocket = web.WebSocketResponse(protocols=["echo"], max_msg_size=0)
    await websocket.prepare(request)
    async for message in websocket:
        if message.data == "close":
            await websocket.close(code=4000, message=b"as asked")
        else:
            await websocket.send_frame(
                message.data.encode() if isinstance(message.data, str) else message.data, message.type
            )
    return websocket


@routes.route("*", "/{rest:.*}")
async def describe(request):
    digest = hashlib.sha256()
    async for chunk in request.content.iter_any():
        digest.update(chunk)
    seen = {"method": request.method, "target": request.raw_path, "body": digest.hexdigest()}
    seen["peer"] = request.transport.get_extra_info("peername")
    headers = {name.lower(): value for name, value in request.headers.items()}
    return web.json_response(seen | {"headers": headers, "pod": os.uname().nodename, "tls": request.secure})


async def echo_then_count(reader, writer):
    size = 0
    while chunk := await reader.read(1 << 16):
        size += len(chunk)
        writer.write(chunk)
        await writer.drain()
    writer.write(b"%d" % size)
    writer.close()


async def main():
    app = web.Application()
    app.add_routes(routes)
    runner = web.AppRunner(app, handler_cancellation=True, auto_decompress=False)
    await runner.setup()
    tls, now = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), time.time()
    certificates.present(
        tls, certificates.new_server(certificates.new_authority(now, 9999), {"a"}, now, 9999)
    )
    await asyncio.start_server(echo_then_count, port=9000)
    await web.TCPSite(runner, port=8443, ssl_context=tls).start()
    await web.TCPSite(runner, port=8081).start()  # listening, but not declared
    await web.TCPSite(runner, port=8080).start()
    await asyncio.Event().wait()


signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
asyncio.run(main())
