"""The page at /metrics, built in steps so that no grant waits for it."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.registry import Collector

from servicepool.core.leasing.census import Count
from servicepool.server import metrics
from servicepool.server.desk import Replica
from servicepool.server.pace import Pace
from servicepool.server.pool_metrics import FAMILIES, readings

_SAMPLES_A_PART = 50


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
    parts: dict[str, list[Metric]] = {family: [] for family in FAMILIES}
    pace = Pace()
    for count in counts:
        for family, labels, value, suffix in readings(count):
            if value is not None:
                own = parts[family]
                if not own or len(own[-1].samples) >= _SAMPLES_A_PART:
                    type_, help_ = FAMILIES[family]
                    own.append(Metric(f"servicepool_{family}", help_, type_))
                own[-1].add_sample(own[-1].name + suffix, labels, value)
        await pace.rest_if_due()
    lines = []
    for own in parts.values():
        for index, part in enumerate(own):
            text = generate_latest(_Only(part))
            lines.append(text.split(b"\n", 2)[2] if index else text)  # HELP and TYPE may stand only once
            await pace.rest_if_due()
    return b"".join(lines)


@dataclass
class _Only(Collector):
    metric: Metric

    def collect(self) -> list[Metric]:
        return [self.metric]
