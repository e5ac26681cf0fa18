"""Runs in a pod. It takes leases through the operator's Service for as long as /tmp/asking exists."""

import asyncio
import json
import ssl
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import aiohttp

from servicepool import AsyncClient
from servicepool.api import kinds, names
from servicepool.client.errors import ServicePoolError
from servicepool.kube.api import KubeApi
from servicepool.kube.config import connect

ASKING = Path("/tmp/asking")
PAUSE = 0.1


async def main() -> None:
    connection, grants, counts = connect(), defaultdict(list), Counter(failed=0, leases=0)
    async with KubeApi(connection) as api:
        path = kinds.CONFIG_MAP.path(names.SYSTEM_NAMESPACE, names.DISCOVERY_CONFIG_MAP)
        found = (await api.request("GET", path))["data"]
    web = aiohttp.ClientSession(
        f"{found['url'].rstrip('/')}/v1/namespaces/{connection.namespace}/",
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=found["ca.crt"])),
        headers={"Authorization": connection.authorization() or ""},
        timeout=aiohttp.ClientTimeout(sock_connect=0.5, total=5),
        raise_for_status=True,
    )

    async def plain() -> None:
        with suppress(aiohttp.ClientError, TimeoutError):
            async with web.post("pools/pool/leases", json={"duration": "1s"}):
                grants["plain HTTP"].append(time.monotonic())

    async def library() -> None:
        counts["leases"] += 1
        try:
            lease = await client.acquire("pool")
            grants["library"].append(time.monotonic())
            await lease.release()
        except ServicePoolError as error:
            counts["failed"] += 1
            print(error, file=sys.stderr)

    async def repeat(ask: Callable[[], Awaitable[None]]) -> None:
        while ASKING.exists():  # noqa: ASYNC240
            await ask()
            await asyncio.sleep(PAUSE)

    async with web, AsyncClient() as client:
        await asyncio.gather(plain(), library())
        ASKING.touch()  # noqa: ASYNC240
        await asyncio.gather(repeat(plain), repeat(library))
        end = time.monotonic()
    gaps = {name: max(b - a for a, b in pairwise([*times, end])) for name, times in grants.items()}
    print(json.dumps(gaps | counts))


asyncio.run(main())
