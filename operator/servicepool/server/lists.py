"""Long lists, built in steps so that no grant waits for one."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import orjson
from aiohttp import web

from servicepool.api.base import Model
from servicepool.server.pace import Pace

M = TypeVar("M", bound=Model)


async def list_response(items: Iterable[M], wanted: Callable[[M], bool]) -> web.Response:
    encoded, pace = [], Pace()
    for item in items:
        if wanted(item):
            encoded.append(orjson.dumps(item.wire()))
        await pace.rest_if_due()
    return web.Response(body=b'{"items":[%b]}' % b",".join(encoded), content_type="application/json")
