"""Reads how pools, classes and queues stand, from their statuses."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from typing import Self

from servicepool.api import kinds
from servicepool.api.base import Json, Model, Time
from servicepool.api.claim import ClaimStatus
from servicepool.api.pool import PoolStatus
from servicepool.api.qos import QoSClassStatus
from servicepool.api.spelling import parse_time
from servicepool.client.errors import Forbidden
from servicepool.client.objects import Objects


class Pool(PoolStatus):
    namespace: str
    name: str


class QoSClass(QoSClassStatus):
    name: str
    priority: int
    share: dict[str, str]


class Queue(Model):
    """The requests that wait for one class of one pool."""

    namespace: str
    pool: str
    qos_class: str | None
    waiting: int
    oldest_claim: str | None = None
    """Requests at the lease API are no objects, so only their number is known."""
    since: Time | None = None
    estimated_start: Time | None = None
    reason: str | None = None


class Snapshot(Model):
    pools: list[Pool]
    """The longest queue first, and then the most leases."""
    classes: list[QoSClass] | None
    """None for a caller who may not list them."""
    queues: list[Queue]

    @classmethod
    async def read(cls, objects: Objects, namespace: str | None) -> Self:
        async def listed(kind: kinds.Kind, within: str | None) -> list[Json]:
            return await objects.call(lambda: objects.api.items(kind, within))

        async def if_allowed(kind: kinds.Kind, within: str | None) -> list[Json] | None:
            try:
                return await listed(kind, within)
            except Forbidden:
                return None

        pools = [_pool(body) for body in await listed(kinds.POOL, namespace)]
        pools.sort(key=lambda pool: (-pool.waiting, -pool.leased, pool.namespace, pool.name))
        # Claims are many, so they are read only where some request waits.
        crowded = {pool.namespace for pool in pools if pool.waiting}
        classes, *listings = await asyncio.gather(
            if_allowed(kinds.QOS_CLASS, None), *(if_allowed(kinds.CLAIM, name) for name in crowded)
        )
        pending = defaultdict(list)
        for claim in (claim for listing in listings for claim in listing or ()):
            if claim.get("status", {}).get("phase", "Pending") == "Pending":
                pending[claim["metadata"]["namespace"], claim["spec"]["pool"]].append(claim)
        return cls(
            pools=pools,
            classes=None if classes is None else sorted(map(_class, classes), key=lambda c: -c.priority),
            queues=[queue for pool in pools for queue in _queues(pool, pending[pool.namespace, pool.name])],
        )


def _pool(body: Json) -> Pool:
    identity = {key: body["metadata"][key] for key in ("namespace", "name")}
    return Pool.model_validate(body.get("status", {}) | identity)


def _class(body: Json) -> QoSClass:
    terms = {"priority": body["spec"]["priority"], "share": body["spec"].get("share", {})}
    return QoSClass.model_validate(body.get("status", {}) | terms | {"name": body["metadata"]["name"]})


def _queues(pool: Pool, pending: list[Json]) -> Iterator[Queue]:
    usual = pool.shapes[0].qos_class if pool.shapes else None
    obstacle = next((entry.reason for entry in pool.conditions if entry.status == "False"), None)
    for name in dict.fromkeys(shape.qos_class for shape in pool.shapes if shape.waiting):
        waiting = sum(shape.waiting for shape in pool.shapes if shape.qos_class == name)
        queue = Queue(
            namespace=pool.namespace, pool=pool.name, qos_class=name, waiting=waiting, reason=obstacle
        )
        if claims := [claim for claim in pending if claim["spec"].get("qosClass", usual) == name]:
            oldest = min(claims, key=lambda claim: claim["metadata"]["creationTimestamp"])
            status = ClaimStatus.model_validate(oldest.get("status", {}))
            queue = queue.but(
                oldest_claim=oldest["metadata"]["name"],
                since=parse_time(oldest["metadata"]["creationTimestamp"]),
                estimated_start=status.estimated_start,
                reason=next((c.reason for c in status.conditions if c.type == "Ready"), obstacle),
            )
        yield queue
