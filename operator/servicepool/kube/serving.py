"""What the operator and the gateway share as servers."""

import asyncio
import ipaddress
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import orjson
import uvloop
from aiohttp import web
from prometheus_client import disable_created_metrics

from servicepool.api.http import Problem
from servicepool.kube import logs
from servicepool.kube.config import ConfigError
from servicepool.kube.keys import Keys

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
_LISTENERS = 32
log = logging.getLogger(__name__)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@asynccontextmanager
async def serve(
    target: web.Application | Handler, host: str, port: int, keys: Keys, grace: float = 2, **options: Any
) -> AsyncIterator[int]:
    """Gives the port. On exit, requests in hand get `grace` seconds. `options` are aiohttp's."""
    options |= {"handler_cancellation": True, "access_log": None}
    runner: web.AppRunner | web.ServerRunner
    if isinstance(target, web.Application):
        runner = web.AppRunner(target, shutdown_timeout=grace / 2, **options)
    else:
        runner = web.ServerRunner(web.Server(target, **options), shutdown_timeout=grace / 2)
    tls = None if is_loopback(host) else keys.server_tls()
    await runner.setup()
    try:
        try:
            for listener in await _listeners(host, port):
                await web.SockSite(runner, listener, ssl_context=tls, backlog=4096).start()
        except OSError as error:
            raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}") from error
        port = runner.addresses[0][1]
        log.info("listening on %s://%s:%d", "https" if tls else "http", host, port)
        yield port
    finally:
        await runner.cleanup()


async def _listeners(host: str, port: int) -> list[socket.socket]:
    """libuv accepts one connection a turn on each, so a busy loop with one would leave a flood unheard."""
    loop = asyncio.get_running_loop()
    async with await loop.create_server(asyncio.Protocol, host or None, port, start_serving=False) as bound:
        return [
            socket.socket(fileno=os.dup(each.fileno())) for each in bound.sockets for _ in range(_LISTENERS)
        ]


def problem_response(problem: Problem) -> web.Response:
    headers = {}
    if problem.status in (429, 503):
        headers["Retry-After"] = "1"
    elif problem.status == 401:
        headers["WWW-Authenticate"] = 'Bearer realm="servicepool"'
    return web.Response(
        status=problem.status,
        body=orjson.dumps(problem.wire()),
        content_type="application/problem+json",
        headers=headers,
    )


def run(main: Callable[[], Coroutine[Any, Any, object]]) -> None:
    """Runs a server until SIGTERM or SIGINT, which cancel it."""
    logs.configure()
    disable_created_metrics()  # type: ignore[no-untyped-call]

    async def until_signalled() -> None:
        task = asyncio.create_task(main())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    uvloop.run(until_signalled())
