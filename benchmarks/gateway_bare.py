"""The baseline of benchmarks.gateway: the least that a forwarding proxy on aiohttp can do."""

import asyncio
import json
import ssl
import sys

import aiohttp
import uvloop
from aiohttp import web


async def main(backends: dict[str, str]) -> None:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        auto_decompress=False,
    )

    async def forward(request: web.BaseRequest) -> web.Response:
        body = await request.read() if request.body_exists else None
        url = f"http://{backends[request.headers['Service-Instance-Id']]}{request.raw_path}"
        async with session.request(request.method, url, headers=request.headers, data=body) as answer:
            return web.Response(status=answer.status, headers=answer.headers, body=await answer.read())

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain("/files/tls.pem")
    runner = web.ServerRunner(web.Server(forward, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, port=8443, ssl_context=tls).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(json.loads(sys.argv[1])))
