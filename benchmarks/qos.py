"""Gold's waits with and without a bronze flood, on a real cluster that the flood fills.

The flood comes from two tenants, of which one asks ten times as often. Instances are reset and reused, since
a small machine cannot start pods as fast as these leases turn over.
"""

import asyncio
import secrets
import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from random import Random

import aiohttp
import click
import numpy as np

from harness import running_cluster
from harness.cluster import Cluster
from servicepool.api import kinds
from servicepool.api.base import Json
from tests.e2e.support.kube import Space, shell
from tests.e2e.support.operator import Operator

SLOTS_PER_NODE, BRONZE_SLOTS = 100, 6
GOLD_RATE, GOLD_HOLD = 2.0, (1, 3)
MODEST_RATE, BRONZE_HOLD = 0.5, (60, 120)
_SERVER = (
    "mkdir -p /tmp/cgi-bin && cd /tmp && printf '#!/bin/sh\\necho; echo ok' > cgi-bin/reset"
    " && chmod +x cgi-bin/reset && exec httpd -f -p 8080"
)


@dataclass
class Caller:
    """Asks at random times, holds for a while, and releases."""

    http: aiohttp.ClientSession
    body: Json
    rate: float
    hold: tuple[float, float]
    waits: list[tuple[float, float, bool]] = field(default_factory=list)
    """When each request was made, how long its answer took, and whether it was served warm."""
    leases: list[list[float]] = field(default_factory=list)
    waiting: int = 0

    async def run(self, seed: str, backlog: int = 0) -> None:
        random = Random(seed)
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._lease(random.uniform(*self.hold)))
                await asyncio.sleep(0 if (backlog := backlog - 1) > 0 else random.expovariate(self.rate))

    async def _lease(self, hold: float) -> None:
        asked = time.monotonic()
        self.waiting += 1
        async with self.http.post("pools/pool/leases", json=self.body) as answer:
            lease = await answer.json(content_type=None)
        self.waiting -= 1
        self.waits.append((asked, time.monotonic() - asked, lease.get("warm", False)))
        if lease.get("title") == "TimedOut":
            return
        if answer.status != 201:
            raise click.ClickException(f"a request was refused: {lease}")
        self.leases.append(span := [time.monotonic(), float("inf")])
        await asyncio.sleep(hold)
        span[1] = time.monotonic()
        async with self.http.delete(f"leases/{lease['id']}") as answer:
            answer.raise_for_status()

    def held(self, start: float, end: float) -> float:
        return sum(max(min(until, end) - max(since, start), 0) for since, until in self.leases)

    def p99(self, name: str, start: float, end: float) -> float:
        waits, warm = zip(*(entry[1:] for entry in self.waits if start <= entry[0] < end), strict=True)
        median, p99 = 1000 * np.percentile(waits, [50, 99])
        click.echo(
            f"Gold, {name}: {sum(warm)} of {len(waits)} warm, median {median:.1f} ms, p99 {p99:.1f} ms"
        )
        return float(p99)


@contextmanager
def divided(cluster: Cluster) -> Iterator[Space]:
    """A namespace with a pool of two classes, on nodes that have few of a resource of its own."""
    space = Space(cluster, f"qos-{secrets.token_hex(3)}")
    slot, gold, bronze = f"bench.servicepool.io/{space}", f"gold-{space}", f"bronze-{space}"

    def offer(count: str | None) -> None:
        status = {"capacity": {slot: count}, "allocatable": {slot: count}}
        for node in cluster.workers:
            space.patch(kinds.NODE, node, {"status": status}, "status")

    with ExitStack() as stack:
        stack.callback(offer, None)
        offer(str(SLOTS_PER_NODE))
        for kind, name, spec in (
            (kinds.QOS_CLASS, gold, {"priority": 100, "objective": {"wait": "0s", "percentile": 99.9}}),
            (kinds.QOS_CLASS, bronze, {"priority": 0}),
            (kinds.NAMESPACE, space.name, {}),
        ):
            space.create(kind, name, spec)
            stack.callback(space.delete, kind, name)
        template = shell(_SERVER, resources={slot: 1})
        template["spec"]["containers"][0]["ports"] = [{"name": "http", "containerPort": 8080}]
        classes = [
            {"name": gold},
            {"name": bronze, "maxIdle": 0, "resources": {"limits": {slot: BRONZE_SLOTS}}},
        ]
        reuse = {"recycle": {"policy": "Reuse"}, "hooks": {"reset": {"path": "/cgi-bin/reset"}}}
        space.pool(template=template, classes=classes, maxInstances=200, **reuse)
        yield space


async def measure(space: Space, operators: list[Operator], seconds: float) -> None:
    tls = ssl.create_default_context(cadata=operators[0].authority())

    def session(operator: Operator, user: str) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            f"{operator.url()}/v1/namespaces/{space}/",
            headers={"Authorization": f"Bearer {space.user(user, 'create')}"},
            connector=aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=60),
        )

    async def answer(http: aiohttp.ClientSession, path: str) -> str:
        async with http.get(path) as response:
            return await response.text()

    async def window(settle: float) -> tuple[float, float]:
        await asyncio.wait(tasks, timeout=settle, return_when=asyncio.FIRST_COMPLETED)
        start = time.monotonic()
        done, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
        return start, time.monotonic()

    flood = {"qosClass": f"bronze-{space}", "timeout": "40s"}
    async with (
        session(operators[0], "gold") as own,
        session(operators[1], "eager") as first,
        session(operators[1], "modest") as second,
    ):
        gold = Caller(own, {"duration": "1m"}, GOLD_RATE, GOLD_HOLD)
        eager = Caller(first, flood, 10 * MODEST_RATE, BRONZE_HOLD)
        modest = Caller(second, flood, MODEST_RATE, BRONZE_HOLD)
        # A new port forward takes far longer than a lease does.
        await asyncio.gather(*(answer(own, "leases") for _ in range(8)))
        tasks = [asyncio.create_task(gold.run("gold"))]
        calm = gold.p99("no flood", *await window(45))
        tasks += [asyncio.create_task(modest.run("modest", 20)), asyncio.create_task(eager.run("eager", 20))]
        start, end = await window(BRONZE_HOLD[1])
        click.echo(f"Waiting at the end: {eager.waiting} eager, {modest.waiting} modest, {gold.waiting} gold")
        for shape in space.get(kinds.POOL, "pool")["status"]["shapes"]:
            counts = ", ".join(
                f"{name} {shape.get(name)}" for name in ("leased", "idle", "warming", "warmup")
            )
            click.echo(f"{shape['qosClass']}: {counts}")
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    click.echo(f"Gold's p99 under the flood, against none: {gold.p99('flood', start, end) / calm:.2f}x")
    shares = eager.held(start, end), modest.held(start, end)
    capacity = SLOTS_PER_NODE * len(space.cluster.workers) * (end - start)
    click.echo(f"Capacity under lease: {(gold.held(start, end) + BRONZE_SLOTS * sum(shares)) / capacity:.1%}")
    click.echo(
        f"Instance-seconds: {shares[0]:.0f} and {shares[1]:.0f}, a gap of {max(shares) / min(shares) - 1:.1%}"
    )


@click.command(help=__doc__)
@click.option("--seconds", type=click.IntRange(10), default=150, show_default=True, help="Of each window.")
@click.option("--as-deployed", is_flag=True, help="Use the image that the cluster has already.")
def main(seconds: int, as_deployed: bool) -> None:
    with running_cluster() as cluster, ExitStack() as stack:
        if not as_deployed:
            cluster.deploy()
        operators = [Operator(cluster), Operator(cluster)]  # so that gold has a port forward to itself
        for operator in operators:
            stack.callback(operator.close)
        asyncio.run(measure(stack.enter_context(divided(cluster)), operators, seconds))


if __name__ == "__main__":
    main()
