"""The operator's metrics about itself."""

import asyncio
import time
from typing import get_args

import aiohttp
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from servicepool.api import kinds
from servicepool.api.http import Code
from servicepool.api.instance import EndReason

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

LEADER = Gauge("servicepool_leader", "1 on the replica that leads.", registry=REGISTRY)
READY = Gauge(
    "servicepool_ready", "1 while the replica's view of the cluster is up to date.", registry=REGISTRY
)
_API_WRITES = Counter(
    "servicepool_api_writes",
    "The leader's writes to the API server.",
    ("method", "resource"),
    registry=REGISTRY,
)
_API_WRITE_FAILURES = Counter(
    "servicepool_api_write_failures", "Writes that got no answer, 429 or 5xx.", registry=REGISTRY
)
PROBLEMS = Counter("servicepool_problems", "The lease API's error answers.", ("title",), registry=REGISTRY)
LEASES_ENDED = Counter("servicepool_leases_ended", "Leases that ended.", ("reason",), registry=REGISTRY)
# Prometheus sees no increase in the first sample of a series.
for title in get_args(Code):
    PROBLEMS.labels(title)
for reason in get_args(EndReason):
    LEASES_ENDED.labels(reason)

_LAG = Histogram(
    "servicepool_event_loop_lag_seconds",
    "How late a timer fires, which is how long a request may wait to be read.",
    buckets=(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5),
    registry=REGISTRY,
)
_LAG_SAMPLE = 0.1


async def counted_write(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    _API_WRITES.labels(request.method, kinds.resource_in(request.url.path)).inc()
    try:
        response = await send(request)
    except BaseException:  # a timeout comes as a cancellation
        _API_WRITE_FAILURES.inc()
        raise
    if response.status == 429 or response.status >= 500:
        _API_WRITE_FAILURES.inc()
    return response


async def sample_lag() -> None:
    while True:
        due = time.monotonic() + _LAG_SAMPLE
        await asyncio.sleep(_LAG_SAMPLE)
        _LAG.observe(max(time.monotonic() - due, 0))
