"""What client_acquire.py runs in a pod. It prints each client's median, in seconds."""

import asyncio
import http.client
import json
import random
import secrets
import statistics
import sys
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import aiohttp
import httpx

from servicepool import AsyncClient, Client
from servicepool.api import kinds, names
from servicepool.client.discovery import trusting
from servicepool.kube.api import KubeApi
from servicepool.kube.config import connect

PAUSE = 0.1  # for the last lease's writes to end, and an earlier one's reset
WARM_UP = 5


async def main(rounds: int) -> None:
    connection = connect()
    async with KubeApi(connection) as api:
        found = await api.get(kinds.CONFIG_MAP, names.SYSTEM_NAMESPACE, names.DISCOVERY_CONFIG_MAP) or {}
    url, tls = found["data"]["url"], trusting(authority=found["data"]["ca.crt"])
    path = f"/v1/namespaces/{connection.namespace}/pools/calculator/leases"
    authorization = {"Authorization": connection.authorization() or ""}
    bare = http.client.HTTPSConnection(urlsplit(url).netloc, context=tls)
    usual, session = httpx.Client(verify=tls), aiohttp.ClientSession()
    client, async_client = Client(), AsyncClient()

    def headers() -> dict[str, str]:
        return authorization | {"Idempotency-Key": secrets.token_hex(16)}

    def by_http_client() -> str:
        bare.request("POST", path, headers=headers())
        return str(json.load(bare.getresponse())["id"])

    async def by_aiohttp() -> str:
        async with session.post(url + path, headers=headers(), ssl=tls) as response:
            return str((await response.json())["id"])

    async def by_async_client() -> str:
        return (await async_client.acquire("calculator")).id

    ways: dict[str, Callable[[], object]] = {
        "http.client": by_http_client,
        "httpx": lambda: usual.post(url + path, headers=headers()).json()["id"],
        "Client": lambda: client.acquire("calculator").id,
        "aiohttp": by_aiohttp,
        "AsyncClient": by_async_client,
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    order = random.Random(1)
    async with session, async_client:
        for _ in range(WARM_UP + rounds):
            for name in order.sample(list(ways), len(ways)):
                await asyncio.sleep(PAUSE)
                began = time.perf_counter()
                result = ways[name]()
                lease_id = await result if asyncio.iscoroutine(result) else result
                times[name].append(time.perf_counter() - began)
                await async_client.release(str(lease_id))
    print(json.dumps({name: statistics.median(taken[WARM_UP:]) for name, taken in times.items()}))


asyncio.run(main(int(sys.argv[1])))
