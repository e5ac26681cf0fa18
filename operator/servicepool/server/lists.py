"""Long lists, built in steps so that no grant waits for one."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TypeVar

import orjson
from aiohttp import web

from servicepool.api.base import Model

M = TypeVar("M", bound=Model)
_STEP = 50


async def list_response(items: Iterable[M], wanted: Callable[[M], bool]) -> web.Response:
    encoded = []
    for index, item in enumerate(items, 1):
        if wanted(item):
            encoded.append(orjson.dumps(item.wire()))
        if index % _STEP == 0:
            await asyncio.sleep(0)
    return web.Response(body=b'{"items":[%b]}' % b",".join(encoded), content_type="application/json")
