"""The page at /metrics, built in steps so that no grant waits for it."""

import asyncio
import time
from collections.abc import Iterable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.registry import Collector

from servicepool.core.leasing.census import Count
from servicepool.server import metrics
from servicepool.server.desk import Replica
from servicepool.server.pace import Pace
from servicepool.server.pool_metrics import FAMILIES, Reading, readings

_SAMPLES_A_PART = 25


class Scrapes:
    def __init__(self, replica: Replica) -> None:
        self._replica, self._one_at_a_time = replica, asyncio.Lock()  # the page needs no token

    async def answer(self, _: web.Request) -> web.Response:
        async with self._one_at_a_time:
            desk = self._replica.desk
            metrics.LEADER.set(desk is not None)
            metrics.READY.set(self._replica.ready)
            page = generate_latest(metrics.REGISTRY)
            if desk:
                page += await exposition(desk.broker.take_census(time.time()))
        return web.Response(body=page, headers={"Content-Type": CONTENT_TYPE_LATEST})


async def exposition(counts: Iterable[Count]) -> bytes:
    families, pace = {name: _Family(name) for name in FAMILIES}, Pace()
    for count in counts:
        for reading in readings(count):
            families[reading.family].add(reading)
            await pace.rest_if_due()
    return b"".join(family.text() for family in families.values())


class _Family(Collector):
    """Encodes its samples a few at a time. Keeping them all would also set off the garbage collector."""

    def __init__(self, name: str) -> None:
        type_, help_ = FAMILIES[name]
        self._metric = Metric(f"servicepool_{name}", help_, type_)
        self._parts: list[bytes] = []

    def collect(self) -> list[Metric]:
        return [self._metric]

    def add(self, reading: Reading) -> None:
        if reading.value is not None:
            self._metric.add_sample(self._metric.name + reading.suffix, reading.labels, reading.value)
            if len(self._metric.samples) == _SAMPLES_A_PART:
                self._encode()

    def text(self) -> bytes:
        self._encode()
        return b"".join(self._parts)

    def _encode(self) -> None:
        part = generate_latest(self)
        self._parts.append(part.split(b"\n", 2)[2] if self._parts else part)  # HELP and TYPE stand only once
        self._metric.samples.clear()
