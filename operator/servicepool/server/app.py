"""The lease API as an aiohttp application."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cache

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from servicepool.api.http import MAX_BODY, ProblemError, problem
from servicepool.kube.api import KubeApi
from servicepool.kube.keys import Keys
from servicepool.kube.serving import problem_response
from servicepool.server import openapi
from servicepool.server.auth import Auth
from servicepool.server.desk import Desk, Replica
from servicepool.server.leases import Leases
from servicepool.server.problems import as_problems
from servicepool.server.relay import Relay
from servicepool.server.scrape import Scrapes

_HANDOVER_CHECKS = 60  # 50 ms apart: a clean change of leader is over by then


def lease_api(replica: Replica, api: KubeApi, keys: Keys, *, loopback: bool) -> web.Application:
    app = web.Application(middlewares=[as_problems], client_max_size=MAX_BODY)
    leases, relay = Leases(Auth(api), keys), Relay(replica, keys, loopback=loopback)
    app.on_cleanup.append(relay.close)

    def at_the_leader(call: Callable[[web.Request, Desk], Awaitable[web.StreamResponse]]) -> Handler:
        async def handler(request: web.Request) -> web.StreamResponse:
            if replica.namespaces and request.match_info["namespace"] not in replica.namespaces:
                raise ProblemError("Forbidden", "This namespace is not among the operator's watchNamespaces.")
            for _ in range(_HANDOVER_CHECKS):
                desk = replica.desk
                shard = desk.other_shard(request.match_info["namespace"]) if desk else None
                if desk and shard is None:
                    return await call(request, desk)
                if leader := replica.leader_address(shard):
                    if not relay.may_pass_on(request, leader, shard):
                        break
                    return await relay.pass_on(request, leader, shard)
                await asyncio.sleep(0.05)
            if shard is not None:
                raise ProblemError(
                    "Unavailable", f"The namespace is in shard {shard!r}, whose operator cannot be reached."
                )
            raise ProblemError("Unavailable", "This replica does not lead, and cannot reach one that does.")

        return handler

    @cache
    def encoded_document() -> bytes:
        return orjson.dumps(openapi.document())

    async def document(_: web.Request) -> web.Response:
        return web.Response(body=encoded_document(), content_type="application/json")

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        if not replica.ready:
            # Not counted: a probe is no caller.
            return problem_response(problem("Unavailable", "Its view of the cluster is not up to date."))
        return await alive(request)

    for operation in openapi.OPERATIONS:
        handler = at_the_leader(getattr(leases, operation.name))
        app.router.add_route(operation.method, openapi.PREFIX + operation.path, handler)
    for path, page in (
        ("/openapi.json", document),
        ("/metrics", Scrapes(replica).answer),
        ("/healthz", alive),
        ("/readyz", ready),
    ):
        app.router.add_get(path, page)
    return app
