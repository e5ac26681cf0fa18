"""The gateway's metrics. They name no tenant, since the gateway may be public."""

from typing import get_args

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    generate_latest,
)

from servicepool.api.http import Code
from servicepool.gateway.leases import Leases


class Metrics:
    def __init__(self, leases: Leases) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Counter(
            "servicepool_gateway_requests", "Requests, by outcome.", ["outcome"], registry=registry
        )
        self.served = requests.labels("Served")
        self.failed: dict[Code, Counter] = {title: requests.labels(title) for title in get_args(Code)}
        in_use = leases.by_token.values()
        Gauge("servicepool_gateway_leases", "Leases used lately.", registry=registry).set_function(
            lambda: len(in_use)
        )
        Gauge("servicepool_gateway_open", "Open requests and tunnels.", registry=registry).set_function(
            lambda: sum(len(lease.requests) for lease in in_use)
        )

    def page(self) -> web.Response:
        return web.Response(
            body=generate_latest(self._registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )
