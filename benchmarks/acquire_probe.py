"""Runs in a pod, beside the operator and the API server, and times them as a holder's program would."""

import asyncio
import json
import ssl
import sys
import time
from pathlib import Path
from typing import Any

import aiohttp
import orjson
import uvloop

Json = dict[str, Any]
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
API_SERVER = "https://kubernetes.default.svc"
OPERATOR = "servicepool-operator.servicepool-system.svc"


class Probe:
    def __init__(self, session: aiohttp.ClientSession, settings: Json) -> None:
        self.session, self.settings = session, settings
        namespace = (ACCOUNT / "namespace").read_text()
        self.objects = f"{API_SERVER}/apis/servicepool.io/v1alpha1/namespaces/{namespace}"
        self.units = f"{API_SERVER}/apis/benchmark.servicepool.io/v1/namespaces/{namespace}/units"
        self.pods = f"{API_SERVER}/api/v1/namespaces/{namespace}/pods"
        self.leases = f"https://{settings['leader']}:8443/v1/namespaces/{namespace}"
        self.kube_tls: Json = {"ssl": ssl.create_default_context(cafile=ACCOUNT / "ca.crt")}
        self.lease_tls: Json = {
            "ssl": ssl.create_default_context(cadata=settings["authority"]),
            "server_hostname": OPERATOR,
        }
        self.held: list[str] = []

    async def call(self, method: str, url: str, body: Json | None = None) -> Json:
        tls = self.kube_tls if url.startswith(API_SERVER) else self.lease_tls
        async with self.session.request(method, url, data=orjson.dumps(body or {}), **tls) as response:
            content = await response.read()
            if response.status >= 300:
                raise RuntimeError(f"{method} {url}: {content!r}")
            answer: Json = orjson.loads(content or b"{}")
            return answer

    async def new_unit(self) -> Json:
        unit = {
            "apiVersion": "benchmark.servicepool.io/v1",
            "kind": "Unit",
            "metadata": {"generateName": "u-"},
        }
        return await self.call("POST", self.units, unit)

    async def bare_write(self, unit: Json) -> None:
        """The unit of all figures: a small status, written on condition of its resourceVersion."""
        unit["metadata"].pop("managedFields", None)
        unit["status"] = {"phase": "Leased", "lease": {"id": str(time.time_ns())}}
        unit |= await self.call("PUT", f"{self.units}/{unit['metadata']['name']}/status", unit)

    async def acquire(self, pool: str, *, warm: bool = True) -> None:
        lease = await self.call("POST", f"{self.leases}/pools/{pool}/leases")
        if lease["warm"] != warm:
            raise RuntimeError(f"a lease of pool {pool} was {'not ' * warm}warm")
        self.held.append(lease["id"])

    async def release_all(self) -> None:
        while self.held:
            await self.call("DELETE", f"{self.leases}/leases/{self.held.pop()}")

    async def until(self, watch: aiohttp.ClientResponse, name: str) -> None:
        async for line in watch.content:
            obj = orjson.loads(line)["object"]
            conditions = obj.get("status", {}).get("conditions", ())
            if obj["metadata"]["name"] == name and any(
                c["type"] == "Ready" and c["status"] == "True" for c in conditions
            ):
                return
        raise RuntimeError("the watch ended")

    async def latency(self, pool: str, count: int, pause: float) -> Json:
        """In turns, so that both meet the same refill. The pause lets the machine keep up with it."""
        unit, times = await self.new_unit(), Stopwatch()
        for index in range(-5, count):
            for name in sorted(("bare", "acquire"), reverse=index % 2 == 0):
                await times.take(
                    name, self.bare_write(unit) if name == "bare" else self.acquire(pool), index >= 0
                )
                await asyncio.sleep(pause)
        return times.seconds

    async def claims(self, pool: str, count: int, pause: float) -> Json:
        unit, times = await self.new_unit(), Stopwatch()
        claim = {"apiVersion": "servicepool.io/v1alpha1", "kind": "ServiceClaim", "spec": {"pool": pool}}

        async def bind(watch: aiohttp.ClientResponse, name: str) -> None:
            await self.call("POST", f"{self.objects}/serviceclaims", claim | {"metadata": {"name": name}})
            await self.until(watch, name)

        async with self.session.get(
            f"{self.objects}/serviceclaims?watch=true&resourceVersion=0", **self.kube_tls
        ) as watch:
            for index in range(-5, count):
                for name in sorted(("bare", "claim"), reverse=index % 2 == 0):
                    work = self.bare_write(unit) if name == "bare" else bind(watch, f"claim-{time.time_ns()}")
                    await times.take(name, work, index >= 0)
                    await asyncio.sleep(pause)
        return times.seconds

    async def burst(self, pool: str, count: int, clients: int) -> Json:
        units, times = [await self.new_unit() for _ in range(clients)], Stopwatch()

        async def run(name: str) -> None:
            turns = iter(range(count))

            async def client(unit: Json) -> None:
                for _ in turns:
                    await (self.bare_write(unit) if name == "bare" else self.acquire(pool))

            await asyncio.gather(*map(client, units))

        # Both start with their connections open.
        await asyncio.gather(*(self.call("GET", f"{self.leases}/leases?pool=none") for _ in units))
        await run("bare")
        await times.take("bare", run("bare"))
        await times.take("acquire", run("acquire"))
        return times.seconds

    async def cold(self, pool: str, count: int, pod: Json) -> Json:
        times = Stopwatch()

        async def start(watch: aiohttp.ClientResponse, name: str) -> None:
            await self.call("POST", self.pods, pod | {"metadata": {"name": name}})
            await self.until(watch, name)

        async with self.session.get(f"{self.pods}?watch=true&resourceVersion=0", **self.kube_tls) as watch:
            for index in range(count):
                await times.take("direct", start(watch, f"direct-{index}"))
                await asyncio.sleep(0.5 + index % 7 / 7)  # out of step with the kubelets' one-second clocks
                await times.take("acquire", self.acquire(pool, warm=False))
                await asyncio.sleep(0.5 + index % 7 / 7)
        return times.seconds


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = {}

    async def take(self, name: str, work: Any, counts: bool = True) -> None:
        began = time.perf_counter()
        await work
        if counts:
            self.seconds.setdefault(name, []).append(time.perf_counter() - began)


async def main(settings: Json) -> None:
    headers = {
        "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
        "Content-Type": "application/json",
    }
    async with aiohttp.ClientSession(
        headers=headers, connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()
    ) as session:
        probe = Probe(session, settings)
        result = await getattr(probe, settings["measure"])(**settings["arguments"])
        await probe.release_all()
    print(json.dumps(result))


if __name__ == "__main__":
    uvloop.run(main(json.loads(sys.argv[1])))
