"""Prometheus metrics, read from the broker's views when they are scraped."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from servicepool.api import kinds
from servicepool.api.pool import PoolStatus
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
                        family.add_metric([*key, shape.qos_class or ""], value)
        yield from families.values()


def registry(replica: Replica) -> CollectorRegistry:
    collectors = CollectorRegistry()
    ProcessCollector(registry=collectors)
    collectors.register(_Pools(replica))
    return collectors
