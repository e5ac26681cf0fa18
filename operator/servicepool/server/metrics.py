"""Prometheus metrics. Those of pools are read from the broker's views when they are scraped."""

import asyncio
import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from servicepool.api import kinds
from servicepool.api.pool import PoolStatus, shape_name
from servicepool.server.desk import Replica

_LABELS = ("namespace", "pool", "qos_class")
_GAUGES = {
    "idle": "Instances that are ready to be leased.",
    "warming": "Instances that are starting or being reset.",
    "leased": "Instances that have a holder.",
    "reserved": "Ready instances that are kept for a reservation.",
    "waiting": "Requests that have no instance yet.",
    "target": "Spare instances wanted.",
    "forecast": "Requests expected during one warm-up.",
    "attainment": "The percentage of recent requests served within the objective's wait.",
}


API_WRITES = Counter(
    "servicepool_api_writes", "The leader's writes to the API server.", ("method", "resource"), registry=None
)
_LAG = Histogram(
    "servicepool_event_loop_lag_seconds",
    "How late a timer fires, which is how long a request may wait to be read.",
    buckets=(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5),
    registry=None,
)
_LAG_SAMPLE = 0.1


async def sample_lag() -> None:
    while True:
        due = time.monotonic() + _LAG_SAMPLE
        await asyncio.sleep(_LAG_SAMPLE)
        _LAG.observe(max(time.monotonic() - due, 0))


class _Pools(Collector):
    def __init__(self, replica: Replica) -> None:
        self._replica = replica

    def collect(self) -> Iterator[Metric]:
        desk = self._replica.desk
        yield GaugeMetricFamily(
            "servicepool_leader", "1 on the replica that leads.", value=int(desk is not None)
        )
        families = {
            name: GaugeMetricFamily(f"servicepool_{name}", text, labels=_LABELS)
            for name, text in _GAUGES.items()
        }
        for key in desk.pools() if desk else ():
            status = desk.broker.view(kinds.POOL, key) if desk else None
            for shape in status.shapes if isinstance(status, PoolStatus) else ():
                for name, family in families.items():
                    if (value := getattr(shape, name)) is not None:
                        family.add_metric([*key, shape_name(shape.qos_class or "", shape.ladder_step)], value)
        yield from families.values()


def registry(replica: Replica) -> CollectorRegistry:
    collectors = CollectorRegistry()
    ProcessCollector(registry=collectors)
    for collector in (_Pools(replica), API_WRITES, _LAG):
        collectors.register(collector)
    return collectors
